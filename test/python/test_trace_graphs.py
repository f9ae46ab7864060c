"""XLA's kernels in CUDA graphs get their instructions, as XLA's own list of launches has them."""

import json
import os
import re
import subprocess
import sys

import pytest

from harness import ROOT, run_tool
from mlir_prof.xla import compiling
from trace_builder import XProf, ask

pytestmark = pytest.mark.skipif(not compiling.has_plugin(), reason="needs XLA's GPU plugin")

TRIPS = 4
COMPILE = f"""
import pathlib, sys
import jax, jax.numpy as jnp
from jax.experimental import topologies
from mlir_prof.gpus import find_gpu
from mlir_prof.xla.targets import describe_target

def loss(weights, x):
    for i in range(3):
        with jax.named_scope(f"layer{{i}}"):
            x = jax.nn.softmax(jnp.tanh(x @ weights[i]))
    return jax.lax.scan(lambda x, w: (jnp.sin(x @ w), None), x, weights)[0].sum()

jax.devices()
target = describe_target(find_gpu("h100", {{}}, "xla"))
gpu = topologies.get_topology_desc("a", "cuda", target_config=target, topology="1x1x1").devices[0]
shapes, sharding = (({TRIPS}, 256, 256), (512, 256)), jax.sharding.SingleDeviceSharding(gpu)
args = [jax.ShapeDtypeStruct(each, "float32", sharding=sharding) for each in shapes]
options = {{"xla_dump_to": sys.argv[1], "xla_gpu_enable_triton_gemm": False}}
lowered = jax.jit(jax.grad(loss)).lower(*args)
(module,) = lowered.compile(options).runtime_executable().hlo_modules()
pathlib.Path(sys.argv[1], "source.mlir").write_text(lowered.as_text(debug_info=True))
pathlib.Path(sys.argv[1], "module.pb").write_bytes(module.as_serialized_hlo_module_proto())
"""


def field(number, value):
    """Of a protocol buffer."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def make_xplane(module):
    """It has the module, and the one event that a trace must have."""
    stat = field(1, 1) + field(6, field(1, module))
    event_kind = field(1, 1) + field(2, field(2, b"jit_loss(1)") + field(5, stat))
    stat_kind = field(1, 1) + field(2, field(2, b"Hlo Proto"))
    line = field(4, field(1, 1))
    return field(
        1, field(2, b"/host:metadata") + field(3, line) + field(4, event_kind) + field(5, stat_kind)
    )


def list_launches(folder):
    """Each kernel's name and its instruction's, for one run."""
    metadata = next(folder.glob("*thunk_metadata.txt")).read_text()
    owners = {
        int(n): name for name, n in re.findall(r'annotation: "(.*)"\s+thunk_id: (\d+)', metadata)
    }
    launches, body, part = [], [], None
    for line in [*next(folder.glob("*thunk_sequence.txt")).read_text().splitlines(), "0: kEnd []"]:
        if line.strip() in ("condition:", "body:"):
            part = line.strip()
        if not (thunk := re.match(r"( *)(\d+): (\w+) *\[.*?\] *(\S*)", line)):
            continue
        indent, number, kind, name = thunk.groups()
        if not indent:
            launches, body, part = launches + TRIPS * body, [], None
        if kind.endswith(("Kernel", "Matmul")) and part != "condition:":
            own = "nvjet_gemm" if kind.endswith("Matmul") else name, owners[int(number)]
            (body if part else launches).append(own)
    return launches


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dump")
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    subprocess.run(
        [sys.executable, "-c", COMPILE, folder], cwd=ROOT / "python", env=environment, check=True
    )
    xplane = make_xplane((folder / "module.pb").read_bytes())
    return xplane, list_launches(folder), folder / "source.mlir"


def record(folder, xplane, launches, graph):
    """Each instruction has a time of its own, so a kernel in the wrong place shows."""
    times = {owner: 10 + number for number, (_, owner) in enumerate(launches)}
    trace, clock = XProf(), 0
    for step in range(2):
        start = clock
        for name, owner in launches:
            hlo_op = owner if graph is None else graph
            trace.kernel(
                name, clock, clock := clock + times[owner], hlo_op=hlo_op, hlo_module="jit_loss"
            )
        trace.step(step, start, clock)
    (folder / "host.xplane.pb").write_bytes(xplane)
    return trace.save(folder / "host.trace.json.gz")


def read_ops(*arguments, graph):
    ops = ask("ops", record(*arguments, graph))["ops"]
    return {(op["name"], op["op"]): op["step_ms"] for op in ops}


@pytest.mark.parametrize("graph", ["command_buffer_1", ""])
def test_every_kernel_gets_the_op_that_it_has_outside_a_graph(tmp_path, compiled, graph):
    xplane, launches, _ = compiled
    assert len({name for name, _ in launches}) < len({owner for _, owner in launches}) - 10
    ops = read_ops(tmp_path, xplane, launches, graph=graph)
    assert ops == read_ops(tmp_path, xplane, launches, graph=None)
    assert ("wrapped_tanh", "jit(loss)/jvp(layer2)/tanh") in ops


def test_a_module_gets_the_times_of_kernels_in_graphs(tmp_path, compiled):
    xplane, launches, source = compiled

    def import_times(graph):
        flags = f"--import-trace=files={record(tmp_path, xplane, launches, graph)}"
        export = "--export-op-costs=format=json", "-o", os.devnull
        ops = json.loads(run_tool("prof-opt", source, flags, *export).stdout)["ops"]
        return [(op["scope"], op["run_time_us"]) for op in ops if op["source"] == "traced"]

    times = import_times("command_buffer_1")
    assert times == import_times(None)
    assert "jit(loss)/jvp(layer1)/dot_general" in dict(times)


def test_kernels_whose_count_does_not_fit_are_left_without_an_op(tmp_path, compiled):
    xplane, launches, _ = compiled
    lost = next(launch for launch in launches if launch[0] == "wrapped_tanh")
    ops = read_ops(
        tmp_path, xplane, [each for each in launches if each != lost], graph="command_buffer_1"
    )
    assert [op for name, op in ops if name == "wrapped_tanh"] == [""]
