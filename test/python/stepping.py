"""Estimates steps, for the tests of the simulation."""

import json

from harness import run_tool

ON_H100S = "--measure-op-cost=device=h100", "--fit-comm-cost=cluster=dgx-h100"


def cost(prof, text, name="costed.mlir", passes=ON_H100S):
    run_tool("prof-opt", prof.write("plain.mlir", text), *passes, "-o", prof.folder / name)
    return prof.folder / name


def estimate(module, options=""):
    flag = f"--estimate-step=format=json file=- {options}"
    return json.loads(run_tool("prof-opt", module, flag).stdout)


def refuse(module, options):
    return run_tool("prof-opt", module, f"--estimate-step={options}", status=1).stderr


def query(cluster, collective, size, hosts=1, per_host=8):
    question = "--collective", collective, "--bytes", size
    shape = "--hosts", hosts, "--ranks-per-host", per_host
    output = run_tool("prof-comm", "query", cluster, *question, *shape, "--format", "json").stdout
    return json.loads(output)
