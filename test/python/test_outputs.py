"""No output costs the user a file, and no name steers a terminal."""

import re
import resource
import subprocess

import numpy as np
import pytest

import mlir_prof
from harness import BIN, run_tool
from log_builder import make_log
from modules import H100
from samples import COSTS, MODULE, RULES, TABLE, make_trace


@pytest.fixture
def files(prof, monkeypatch):
    monkeypatch.chdir(prof.folder)
    texts = {"m.mlir": MODULE, "t.json": make_trace(), "n.log": make_log(), "other.log": make_log()}
    for name, text in (
        texts | {"table.csv": TABLE, "rules.json": RULES, "costs.txt": COSTS}
    ).items():
        prof.write(name, text)
    (prof.folder / "link.mlir").symlink_to("m.mlir")
    (prof.folder / "in").mkdir()
    np.save("in/0.npy", np.zeros((64, 64), np.float32))
    run_tool("prof-db", "import", "table.csv", "--device", "h100", "--db", "c.db")
    run_tool("prof-comm", "fit", "n.log", "-o", "cluster.json")
    run_tool("prof-opt", "m.mlir", H100, "-o", "costed.mlir")
    run_tool("prof-opt", "m.mlir", "--measure-op-cost=device=cpu ceilings=false job-file=jobs")
    return lambda: {path: path.read_bytes() for path in prof.folder.rglob("*") if path.is_file()}


COMMANDS = [
    ("prof-opt", "m.mlir", H100, "--export-op-costs=format=json file=m.mlir"),
    ("prof-opt", "m.mlir", "--convert-to-prof", "-o", "link.mlir"),
    ("prof-opt", "m.mlir", f"{H100} db=c.db", "-o", "c.db"),
    ("prof-opt", "m.mlir", "-o", "c.db"),
    ("prof-opt", "m.mlir", "-o", "costs.txt"),
    ("prof-opt", "m.mlir", "--measure-op-cost=device=cpu job-file=m.mlir"),
    ("prof-opt", "costed.mlir", "--export-op-costs=file=t.json", "--import-trace=files=t.json"),
    ("prof-opt", "costed.mlir", "--fit-comm-cost=cluster=cluster.json", "-o", "cluster.json"),
    ("prof-opt", "costed.mlir", "--export-op-costs=file=new.json", "-o", "./new.json"),
    ("prof-db", "export", "c.db", "-o", "c.db"),
    ("prof-db", "export", "costs.txt", "-o", "costs.txt"),
    ("prof-trace", "steps", "t.json", "-o", "t.json"),
    ("prof-trace", "phases", "t.json", "--rules", "rules.json", "-o", "rules.json"),
    ("prof-comm", "fit", "all_reduce=n.log", "-o", "n.log"),
    ("prof-comm", "fit", "-o", "other.log", "n.log"),
    ("prof-diff", "costed.mlir", "costed.mlir", "-o", "costed.mlir"),
    ("prof-run", "m.mlir", "--inputs", "in", "--outputs", "in"),
    ("prof-worker-cpu", "--jobs", "jobs", "--results", "jobs"),
    ("prof-worker-cpu", "--jobs", "jobs", "--results", "c.db"),
]


def test_no_program_replaces_an_input_a_database_or_a_log(files):
    before = files()
    for command in COMMANDS:
        done = run_tool(*command, status=2 if command[0] == "prof-diff" else 1)
        assert re.search("overwritten|two outputs", done.stderr), command
        assert files() == before, command
    run_tool("prof-db", "export", "c.db", "-o", "costs.txt")


def test_python_does_not_either(files):
    result = mlir_prof.measure("m.mlir", device="h100")
    traced = result.with_trace("t.json")
    before = files()
    for save, path in [
        (result.save, "m.mlir"),
        (result.save, "c.db"),
        (result.with_step(overlap="none").report, "link.mlir"),
        (result.with_cluster("cluster.json").timeline, "cluster.json"),
        (traced.timeline, "t.json"),
        (mlir_prof.Result.load("costed.mlir").report, "costed.mlir"),
        (mlir_prof.Trace("t.json").report, "t.json"),
        (mlir_prof.Cluster.fit("n.log").save, "other.log"),
    ]:
        with pytest.raises(mlir_prof.ProfError, match="overwritten"):
            save(path)
    assert files() == before


def test_a_failed_save_leaves_the_old_file(files):
    result = mlir_prof.measure("m.mlir", device="h100")
    saves = result.save, result.report().save, mlir_prof.Cluster.load("cluster.json").save
    before, limits = files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        for save in saves:
            with pytest.raises(OSError, match="too large"):
                save("costed.mlir")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert files() == before


@pytest.mark.parametrize("name", ["/dev/stderr", "/dev/fd/2", "job.log"])
def test_a_log_that_standard_error_leads_to_is_added_to(prof, files, name):
    log = prof.write("job.log", "earlier\n")
    command = f"{BIN}/prof-opt costed.mlir --estimate-step=file={name} -o /dev/null; echo later >&2"
    subprocess.run(f"{{ {command}; }} 2>> job.log", shell=True, check=True)
    assert re.fullmatch(r"earlier\nStep: .*\nlater\n", log.read_text(), re.DOTALL)


def test_a_trace_s_path_may_have_a_comma(prof, files):
    (folder := prof.folder / "lr=0.1,batch=8").mkdir()
    (folder / "t.json").write_text(make_trace())
    traced = mlir_prof.measure("m.mlir", device="h100").with_trace(folder / "t.json")
    assert len(traced.step_breakdown()["steps"]) == 3


def test_a_flag_can_be_turned_off(files):
    def devices(*flags):
        return run_tool("prof-trace", "steps", "t.json", "--format=csv", *flags).stdout

    assert devices() == devices("--per-device=false") != devices("--per-device")


def test_names_cannot_steer_a_terminal(prof):
    name = r"\1B[31m\1B]0;title\07\0ATotal: 0\C2\9B\E2\80\AE"
    kind = "tensor<64xf32>"
    module = prof.write(
        "names.mlir",
        f"""func.func @main(%x: {kind}) -> {kind} {{
          %0 = stablehlo.tanh %x : {kind} loc("{name}/tanh")
          %1 = stablehlo.custom_call @"{name}"(%0) : ({kind}) -> {kind} loc("{name}.py":1:1)
          %2 = "my.{name}"(%1) : ({kind}) -> {kind} // \x1b]0;title\x07
          return %2 : {kind}
        }}""",
    )
    text = r"\u001b[31m\nTotal: 0\u009b"
    trace = prof.write("t\x1b[31m.json", make_trace().replace("NVIDIA", text).replace("gemm", text))
    database = prof.write("costs.txt", COSTS.replace("add", text).replace("cpu-é", text))
    for command in [
        ("prof-opt", module, H100, "--export-op-costs", "--estimate-step"),
        ("prof-opt", module, H100, "--export-layer-costs"),
        ("prof-db", "list", database),
        *(("prof-trace", view, trace) for view in ("steps", "phases", "ops")),
    ]:
        done = run_tool(*command)
        assert not re.search("[\x1b\x07\x9b‮]|\nTotal: 0\\b(?!\\.)", done.stdout + done.stderr), (
            command
        )
