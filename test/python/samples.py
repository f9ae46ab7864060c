"""A small valid file of each format, and a command whose output shows all that it read."""

import json

from harness import ROOT, run_tool
from log_builder import make_log
from trace_builder import ALL_REDUCE, LOADER, TO_DEVICE, Kineto

MODULE = """func.func @main(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0]
      : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32> loc("entrée/层")
  %1 = stablehlo.tanh %0 : tensor<64x64xf32> loc("sortie")
  return %1 : tensor<64x64xf32>
}
"""
RULES = '{"version": 1, "rules": [\n  {"phase": "entrée", "name": "gemm.*", "kind": "compute"}]}\n'
TABLE = "lhs_type,m,n,k,time_us\nbf16,256,256,256,3.5\nbf16,4096,4096,4096,181.25\n"
COSTS = (
    '{"format":"prof-costs","version":1}\n'
    '{"environment":{"device":"cpu-é","kind":"cpu","libraries":{},"model":"É","threads":2}}\n'
    '{"kernel":"c8","settings":"in-graph","summary":"add","time_us":0.5,"spread":0.25,'
    '"samples":19,"noisy":false,"fraction":1.0,"compute_type":"","flops":1,"bytes":4}\n'
)


def make_trace():
    trace = Kineto(0, 2, deviceProperties=[{"name": "NVIDIA A100"}])
    shapes = {"Input Dims": [[64, 32], [32, 16]], "Input type": ["float", "float"]}
    for start in range(0, 300, 100):
        trace.step(start, start + 100).annotation(LOADER, start, start + 20)
        trace.kernel(TO_DEVICE, start + 22, start + 30, launch=start + 21)
        trace.op("aten::mm", start + 30, start + 50, args=shapes)
        trace.kernel("gemm_é层", start + 50, start + 80.5, launch=start + 40, launch_us=5)
        trace.kernel(ALL_REDUCE, start + 70, start + 95, launch=start + 55, stream=9)
    return json.dumps(json.loads(trace.text()), ensure_ascii=False).replace("}, ", "},\n")


def make_samples(folder):
    """Returns the text of each format."""
    (module := folder / "sample.mlir").write_text(MODULE)
    jobs = folder / "sample.jobs"
    flag = f"--measure-op-cost=device=cpu job-file={jobs} ceilings=false db={folder}/sample.db"
    run_tool("prof-opt", module, flag)
    return {
        "module": MODULE,
        "hlo": (ROOT / "test/Inputs/scheduled.hlo").read_text(),
        "trace": make_trace(),
        "rules": RULES,
        "sweep": make_log(),
        "cluster": (ROOT / "examples/auto-parallel/fast.json").read_text(),
        "jobs": jobs.read_text(),
        "costs": COSTS,
        "table": TABLE,
    }


def get_command(kind, path):
    """Other files that it needs are put beside `path`."""
    db, results, trace = (path.with_name(name) for name in ("read.db", "read.results", "read.json"))
    if kind == "rules":
        trace.write_text(make_trace())
    question = "--collective", "all_reduce", "--bytes", "1M", "--hosts", "1"
    return {
        "module": ("prof-opt", path, "--measure-op-cost=device=h100", "--export-op-costs"),
        "hlo": ("prof-opt", path, "--measure-op-cost=device=h100", "--export-op-costs"),
        "trace": ("prof-trace", "ops", path, "--format", "csv"),
        "rules": ("prof-trace", "phases", trace, "--rules", path, "--format", "csv"),
        "sweep": ("prof-comm", "fit", path),
        "cluster": ("prof-comm", "query", path, *question, "--ranks-per-host", "8"),
        "jobs": ("prof-worker-cpu", "--jobs", path, "--results", results),
        "costs": ("prof-db", "export", path),
        "table": ("prof-db", "import", path, "--device", "h100", "--db", db),
    }[kind]


def read(kind, path):
    output = run_tool(*get_command(kind, path)).stdout
    if kind == "table":
        output = run_tool("prof-db", "export", path.with_name("read.db")).stdout
    if kind == "jobs":
        lines = path.with_name("read.results").read_text().splitlines()[1:]
        output = str([json.loads(line)["label"] for line in lines])
    return output.replace(str(path.parent), "")
