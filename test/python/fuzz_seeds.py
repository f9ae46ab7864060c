"""`fuzz_seeds.py FOLDER` writes each fuzz target's first inputs into a folder of its name."""

import gzip
import io
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from harness import BIN, ROOT, run_tool
from hlo_samples import FUNCTIONS, GATHER
from log_builder import SIZES, linear, make_log
from mlir_prof.exporters import Request
from mlir_prof.xla.compiling import has_plugin
from mlir_prof.xla.runtime import schedule
from samples import make_samples
from test_trace_nsight import export
from test_trace_replay import overlapped_step, run_program
from trace_builder import XProf

RULE_SETS = ROOT / "lib/Trace/RuleSets.cpp"
KERNEL_TABLES = (
    "phase,dtype,causal,batch,q_len,kv_len,heads,kv_heads,head_dim,window,fwd_us,bwd_us\n"
    "train,bf16,1,2,512,512,8,2,64,128,20,50\ndecode,bf16,1,2,1,512,8,2,64,0,12,\n",
    "num_tokens,hidden_size,inter_size,topk,num_experts,moe_ep_size,distribution,gated,time_us\n"
    "64,1024,512,2,8,2,power_law_1.2,1,40\n",
    "norm_type,data_type,n,c,fwd_time_ms,bwd_time_ms\nrms_norm,bf16,64,512,0.004,0.009\n",
    "opname,b,m,n,k,h,latency\nbmm,2,64,64,64,,0.03\nsoftmax,64,,,,512,0.03\n",
)
PHRASES = (
    "jit(step)/transpose(jvp(a))/b/jvp(a)/b/checkpoint/rematted_computation/ij,jk->ik/dot_general",
    "jit(f)/while/body/cond/branch_1_fun/vmap(jit(_where))/Block.attend/add;jit(f)/mul",
    "backward/recompute/model.layers.3/aten::mm",
    "nccl.*=0.5",
    "gpu-units64-group256-local32-f64",
    "data=2,model=4",
    '<["data"=2, "model"=4], device_ids=[7, 6, 5, 4, 3, 2, 1, 0]>',
    "device=h100 cluster='a b.json' slow-ranks={0=1.5,3=2} pipeline-stages=2 overlap=none",
)


def list_modules():
    for folder in ("Frontend", "Conversion", "Conversion/StableHLO", "Transforms"):
        for path in sorted((ROOT / "test" / folder).glob("*.mlir")):
            for part in re.split(r"(?m)^// ?---.*", path.read_text()):
                text = re.sub(r"(?m)^ *//.*\n", "", part)
                # Fuzzing goes further from small inputs.
                yield from re.findall(r"(?ms)^func\.func .*?^}\n", text)
                yield text


def list_costed_modules(folder):
    def loss(weights, x):
        for number, weight in enumerate(weights):
            with jax.named_scope(f"layer{number}"):
                x = jnp.tanh(x @ weight)
        return x.sum()

    matrix = jax.ShapeDtypeStruct((8, 8), "float32")
    lowered = jax.jit(jax.value_and_grad(loss)).lower([matrix] * 2, matrix)
    # Without the names of files, which are most of the text.
    text = re.sub(r'"[^"]*":\d+:\d+( to \d*:\d+)?', "unknown", lowered.as_text(debug_info=True))
    (layers := folder / "layers.mlir").write_text(text)
    flag = "--prof-predict=device=h100 cluster=dgx-h100 "
    for path, options in (
        ("Inputs/step.mlir", ""),
        ("Inputs/scheduled.hlo", ""),
        ("Conversion/aten.mlir", ""),
        ("Transforms/estimate-step-relay-loop.mlir", ""),
        (layers, "pipeline-stages=2 microbatches=4"),
    ):
        arguments = ROOT / "test" / path, flag + options, "--mlir-print-debuginfo"
        yield run_tool("prof-opt", *arguments).stdout


def list_arrays():
    matrix = np.arange(6, dtype="f4").reshape(2, 3)
    for array in matrix, np.asfortranarray(matrix), matrix.astype(">f4"):
        np.save(file := io.BytesIO(), array)
        yield file.getvalue()


def list_hlo():
    yield (scheduled := (ROOT / "test/Inputs/scheduled.hlo").read_text())
    yield scheduled.replace("(%product)", "(%gemm#0)")
    for groups in "{{0,3},{1,2}}", "[2,2]<=[2,2]T(1,0)", "mesh['x'=4], device_ids=([4]) {'x':(1)2}":
        yield GATHER.format(count=4, size=2, groups=groups)
    for function, *shapes in FUNCTIONS.values():
        lowered = jax.jit(function).lower(*(jax.ShapeDtypeStruct(x, "float32") for x in shapes))
        yield lowered.as_text("hlo")
        yield re.sub(r", metadata=\{.*?\}", "", lowered.compile().as_text())
    # For the calls of cuDNN.
    if has_plugin():
        function, *shapes = FUNCTIONS["strided"]
        args = tuple(jax.ShapeDtypeStruct(each, "float32") for each in shapes)
        yield schedule(function, Request(args, {}, "h100"), {})


def record_jax(folder):
    step = jax.jit(lambda x: jnp.tanh(x @ x).sum())
    step(matrix := jnp.ones((8, 8)))
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(folder, profiler_options=options):
        for number in range(2):
            with jax.profiler.StepTraceAnnotation("train", step_num=number):
                step(matrix).block_until_ready()
    return next(folder.rglob("*.xplane.pb")), next(folder.rglob("*.trace.json.gz"))


def make_xprof_trace(device):
    trace = XProf(device)
    for number, start in enumerate((0, 100)):
        trace.step(number, start, start + 100)
        trace.kernel("fusion", start + 5, start + 50, hlo_op="fusion.1", hlo_module="jit_step")
        trace.lane("XLA Ops", "all-reduce.1", start + 50, start + 90, tf_op="a/b:MatMul")
        trace.lane("Steps", str(number), start, start + 100)
    return trace.text()


def list_logs():
    yield make_log(hosts=("a", "b"), sizes=SIZES[::4])
    results = [{"size": size, "out_of_place": {"time": linear(size)}} for size in SIZES[::4]]
    config = {"ngpus": 2, "devices": [{"hostname": "a", "pid": 1}]}
    yield json.dumps({"args": ["all_gather_perf"], "config": config, "results": results})
    shape = {"name": "AllReduce", "nodes": 2, "ranksPerNode": 8, "inPlace": 0}
    yield json.dumps([shape | {"size": size, "time": linear(size)} for size in SIZES[::4]])
    header = {"format": "prof-sweep", "version": 1, "kind": "gpu", "device": "X"}
    group = {"collective": "all_reduce", "ranks": 4, "hosts": ["a", "b"], "ranks_per_host": 2}
    lines = [group | {"bytes": size, "times_us": [linear(size)] * 2} for size in SIZES[::4]]
    yield "\n".join(map(json.dumps, [header, *lines, {"finished": True}]))


def make_seeds(folder):
    samples = make_samples(folder)
    xplane, chrome = record_jax(folder)
    job = json.loads(samples["jobs"].splitlines()[1])["attempts"][0]["job"]
    request = json.dumps({"protocol": 1, "job": job}) + "\n"
    replies = subprocess.check_output([BIN / "prof-worker-cpu"], input=request, text=True)
    run_tool("prof-worker-cpu", "--jobs", folder / "sample.jobs", "--results", folder / "results")
    (folder / "sample.log").write_text(samples["sweep"])
    run_tool("prof-comm", "fit", folder / "sample.log", "-o", folder / "cluster")
    (database := folder / "sample.db").touch()
    predicted = f"--measure-op-cost=device=h100 db={database}", "--export-timeline"
    device = json.loads((ROOT / "share/prof/devices/a100-pcie.json").read_text())
    for model in device["models"].values():
        del model["trees"][2:]
    eager = run_tool("prof-opt", ROOT / "test/Conversion/aten.mlir", "--convert-to-prof").stdout
    keys = [key.replace(r"\22", '"') for key in re.findall(r'key = "(.*?)"', eager)]
    modules = [samples["module"], *list_modules()]
    return {
        "syntax": modules,
        "lowering": modules,
        "views": list(list_costed_modules(folder)),
        "phrases": [*PHRASES, *device["models"], *keys],
        "npy": list(list_arrays()),
        "hlo": list(list_hlo()),
        "trace": [
            samples["trace"],
            gzip.compress(samples["trace"].encode()),
            gzip.decompress(chrome.read_bytes()),
            overlapped_step(records=True).text(),
            run_program(0, 1, actions=8).text(),
            *map(make_xprof_trace, ("GPU", "TPU")),
            run_tool("prof-opt", folder / "sample.mlir", *predicted).stdout,
        ],
        "xplane": [xplane.read_bytes()],
        "nsight": [export(folder / "nsight.sqlite", page_size=512).read_bytes()],
        "rules": [
            samples["rules"],
            *re.findall(r'(?s)R"json\((.*?)\)json"', RULE_SETS.read_text()),
        ],
        "sweep": [samples["sweep"], *list_logs()],
        "cluster": [samples["cluster"], (folder / "cluster").read_text()],
        # The code is only text to the reader.
        "jobs": [re.sub(r'"code":"(\\.|[^"])*"', '"code":""', samples["jobs"])],
        "replies": [re.sub(r'.*"heartbeat".*\n', "", replies)],
        "costs": [samples["costs"], (folder / "results").read_text()],
        "table": [samples["table"]],
        "device": [json.dumps(device)],
        "kernels": [samples["table"], *KERNEL_TABLES],
    }


def write_seeds(root):
    with tempfile.TemporaryDirectory() as folder:
        for target, seeds in make_seeds(Path(folder)).items():
            (root / target).mkdir(parents=True)
            for number, seed in enumerate(seeds):
                content = seed.encode() if isinstance(seed, str) else seed
                (root / target / f"seed-{number}").write_bytes(content)


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    write_seeds(Path(sys.argv[1]))
