"""The device and the cluster that a row names. docs/accuracy.md lists what is assumed."""

import json
import re

import mlir_prof

from .notes import UnknownRun
from .run import Run

# As between the hosts of a DGX cluster.
HOP_US = 4.88
# The first that matches the name, in lower case and with spaces between its words.
_DEVICES = {
    r"h100 96gb": "h100-96gb",
    r"h100.*pcie": None,
    r"a100.*pcie.*40gb|a100.*40gb.*pcie": "a100-pcie-40gb",
    r"a100.*pcie": "a100-pcie",
    r"a100.*40gb": "a100-40gb",
    r"([vp]100).*pcie": r"\1-pcie",
    r"\b(a100|h100|h200|b200|v100|p4|t4|l4)\b": r"\1",
}


def find_device(run: Run) -> str:
    name = re.sub(r"[-_]", " ", run.gpu.lower())
    for pattern, device in _DEVICES.items():
        if found := re.search(pattern, name):
            if device:
                return found.expand(device)
            break
    raise UnknownRun(f"no description is built in for '{run.gpu}'")


def describe_one_shot(run: Run) -> mlir_prof.Cluster:
    """gpt-fast's all-reduce is one kernel, in which each GPU reads all of the others' tensors."""
    latency_us, bytes_per_us = 7, 200e3
    points = [[size, latency_us + size * (run.gpus - 1) / bytes_per_us] for size in (1024, 1 << 20)]
    curve = {"collective": "all_reduce", "hosts": 1, "ranks_per_host": run.gpus, "points": points}
    fields = {"format": "prof-cluster", "version": 1, "kind": "gpu", "device": run.gpu}
    fields |= {"ranks_per_host": run.gpus, "curves": [curve | {"method": "assumed"}]}
    return mlir_prof.Cluster(json.dumps(fields))


def find_cluster(run: Run) -> tuple[mlir_prof.Cluster | str | None, dict[str, object]]:
    """With the options of `--fit-comm-cost`. A network that is not stated is the DGX's."""
    if "gpt-fast" in run.framework and 1 < run.gpus <= run.gpus_per_host:
        return describe_one_shot(run), {}
    if run.gpus == 1:
        return None, {}
    chip, _, variant = find_device(run).partition("-")
    if chip not in ("a100", "h100", "h200", "b200") or "pcie" in variant:
        raise UnknownRun(f"no cluster is built in for '{run.gpu}'")
    options: dict[str, object] = {}
    if run.gpus_per_host < min(run.gpus, 8):
        options["ranks_per_host"] = run.gpus_per_host
    pattern = r"(?:(\d+) ?x ?)?(\d+(?:\.\d+)?) ?([GT])(b|B)(?:/s|ps)( (?:a|per) GPU)?"
    if found := re.search(pattern, run.network):
        rate = int(found[1] or 1) * float(found[2]) * (1000 if found[3] == "T" else 1)
        rate *= (run.gpus_per_host if found[5] else 1) / (8 if found[4] == "b" else 1)
        options |= {"link_latency_us": HOP_US, "link_gbytes_per_s": rate}
    elif re.search(r"\d", run.network) and run.gpus > run.gpus_per_host:
        raise UnknownRun("its network's rate is not given as `400 Gb/s a GPU` or `a host`")
    return f"dgx-{chip}", options
