"""`prof-torch`, on scripts that know nothing of it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import mlir_prof
from harness import BIN
from pytorch_rows import count_collectives, count_flops, list_collectives

pytestmark = pytest.mark.filterwarnings("ignore::mlir_prof.ProfWarning")
LLAMA = Path(__file__).parents[2] / "examples/train_llama.py"


@pytest.fixture
def run(tmp_path):
    def run(*arguments, script=None, status=0):
        if script:
            (tmp_path / "train.py").write_text(script)
        done = subprocess.run(
            [BIN / "prof-torch", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PROF_PYTHON": sys.executable},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


def test_fsdp_with_tensor_sequence_and_pipeline_parallelism(run, tmp_path):
    options = "--device", "h100", "--format", "json", "-o", "step.mlir", "--report", "step.html"
    plan = "--tensor", 2, "--pipeline", 2, "--microbatches", 2, "--length", 256
    step = json.loads(run("--world-size", 16, *options, LLAMA, *plan).splitlines()[-1])
    result = mlir_prof.Result.load(tmp_path / "step.mlir")
    assert step["step_time_us"] == result.step_time_us
    assert step["fits"]
    assert not result.lower_bound
    assert [(rank["rank"], rank["count"]) for rank in step["ranks"]] == [(0, 8), (8, 8)]
    weights = 4 * 256 * (2 * 256 + 2 * 128 + 3 * 512) + 256 * 1024
    assert count_flops(result, "^mm$") == 6 * 2 * 256 * weights // 2
    # Half a sequence passes between the stages, each way for each microbatch.
    assert list_collectives(result.module).count(("send", 128 * 256 * 2)) == 4
    assert "layers.3" in (tmp_path / "step.html").read_text()


SAVING = """
import os, pathlib, shutil, torch, torch.distributed.checkpoint
model = torch.nn.Linear(512, 512).cuda()
optimizer = torch.optim.Adam(model.parameters())
scaler = torch.amp.GradScaler()
data = torch.utils.data.TensorDataset(torch.randn(640, 512))
with open("snapshots/log.txt", "a+") as log:
    assert (log.seek(0), log.read()) == (0, "real")
shutil.rmtree("old")
os.makedirs("old")
os.makedirs("new/inner")
os.symlink(os.path.abspath("weights.pt"), "latest.pt")
torch.save(model.state_dict(), "latest.pt")
assert {"new", "latest.pt", "log.txt"} <= set(os.listdir()) and not os.listdir("old")
torch.distributed.checkpoint.save(model.state_dict(), checkpoint_id="old")
try:
    loader = torch.utils.data.DataLoader(data, 8, num_workers=1, pin_memory=True)
    for number, (batch,) in enumerate(loader):
        with torch.autocast("cuda"):
            loss = model(batch.cuda(non_blocking=True)).square().mean()
        scaler.scale(loss).backward()
        if number % 3 == 2:
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        if number == 0:
            torch.save(model.state_dict(), "new/inner/draft.pt")
            os.replace("new/inner/draft.pt", "weights.pt")
            torch.save(model.state_dict(), "weights.pt")
            with open("log.txt", "a") as log:
                log.write("fake")
            print(pathlib.Path("log.txt").read_text(), loss.item())
finally:
    pathlib.Path("log.txt").unlink()
"""


def test_a_script_changes_no_file(run, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "snapshots").mkdir()
    (tmp_path / "snapshots/log.txt").write_text("real")
    for name in ("weights.pt", "log.txt", "old/weights.pt"):
        (tmp_path / name).write_text("real")
    output = run("--device", "h100", "-o", "step.mlir", "train.py", script=SAVING)
    for part in (
        "realfake 1.0",
        "Step: ",
        "Likely range: ",
        "MFU: ",
        "Peak memory: ",
        "It fits.",
        "aten.addmm",
    ):
        assert part in output
    for name in ("weights.pt", "log.txt", "old/weights.pt"):
        assert (tmp_path / name).read_text() == "real"
    assert not (tmp_path / "new").exists()
    result = mlir_prof.Result.load(tmp_path / "step.mlir")
    assert count_flops(result, "mm$") == 3 * 2 * (2 * 8 * 512**2)
    assert count_flops(result, "_foreach_sqrt") == 512 * 513


ADVERSARIAL = """
import numpy, torch, torch.distributed as dist
from torch import nn
dist.init_process_group("nccl")
assert dist.get_backend() == "nccl"
rows = int(torch.from_numpy(numpy.ones((600, 512))).float().sum(1).max())
torch.empty(100 << 30, dtype=torch.uint8, device="cuda")
critic = nn.Linear(64, 1).cuda()
maker = nn.Sequential(nn.Linear(64, 64), nn.SyncBatchNorm(64)).cuda()
noise = torch.randn(rows, 64, device="cuda")
for _ in range(5):
    critic(noise)
optimizers = [torch.optim.SGD(each.parameters()) for each in (critic, maker)]
for number in range(1000):
    critic(noise).sum().backward()
    optimizers[0].step()
    if number % 5 == 4:
        maker(noise).sum().backward()
        optimizers[1].step()
"""


def test_the_step_has_every_optimizer_and_the_start_must_fit(run, tmp_path):
    output = run(
        "--world-size", 2, "--device", "h100", "-o", "step.mlir", "train.py", script=ADVERSARIAL
    )
    result = mlir_prof.Result.load(tmp_path / "step.mlir")
    assert count_flops(result, "mm$") == 2 * 2 * 512 * 64 * (5 + 64)
    assert count_collectives(result.module) == {"all_gather": 1, "all_reduce": 1}
    assert not result.lower_bound
    assert "before the step, 100.00 GiB. It does NOT fit." in output


def test_a_rare_optimizer_that_starts_first_is_in_the_step(run, tmp_path):
    script = ADVERSARIAL.replace("100 << 30", "40 << 30").replace(
        "    critic(noise).sum().backward()\n    optimizers[0].step()\n", ""
    )
    script = script.replace("== 4", "== 0") + "    critic(noise).sum().backward()\n"
    script += "    optimizers[0].step()\n"
    output = run("--device", "h100", "-o", "step.mlir", "train.py", script=script)
    result = mlir_prof.Result.load(tmp_path / "step.mlir")
    assert count_flops(result, "mm$") == 2 * 2 * 512 * 64 * (5 + 64)
    assert "before the step, 40.00 GiB. It fits." in output
    assert result.peak_memory_bytes < 2**20
    assert result.step["startup_bytes"] == pytest.approx(40 * 2**30, abs=2**20)
    with pytest.warns(mlir_prof.ProfWarning, match="exceeds device memory before its step"):
        assert result.with_step(device_memory_gib=24).fits is False


INFERENCE = """
import torch
with torch.device("cuda"):
    model = torch.nn.Linear(200_000, 200_000)
    for _ in range(10):
        model(torch.randn(1, 200_000))
"""


def test_inference_that_does_not_fit(run):
    assert "It does NOT fit." in run("--device", "h100", "train.py", script=INFERENCE)


GLOO = """
import json, torch, torch.distributed as dist
dist.init_process_group("gloo")
layers = torch.nn.Sequential(*(torch.nn.Linear(size, size + 200) for size in (200, 400, 600)))
model = torch.nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=1)
optimizer = torch.optim.SGD(model.parameters())
def step():
    model(torch.randn(4, 200)).sum().backward()
    optimizer.step()
for _ in range(4):
    step()
with torch.profiler.profile(record_shapes=True) as profile:
    step()
events = [each for each in profile.events() if each.name.startswith("gloo:")]
if dist.get_rank() == 0:
    print(json.dumps([[each.name[5:], 4 * each.input_shapes[0][0]] for each in events]))
"""


def test_collectives_are_those_of_a_real_job(run, tmp_path):
    options = "--world-size", 2, "--device", "cpu", "-o", "step.mlir"
    run(*options, "train.py", script=GLOO)
    shared = {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    start = f'"gloo", "file://{tmp_path}/store", world_size=2, rank=int(__import__("sys").argv[1])'
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", GLOO.replace('"gloo")', f"{start})"), rank],
            env=os.environ | shared,
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    outputs = [rank.communicate()[0] for rank in ranks]
    module = (tmp_path / "step.mlir").read_text()
    assert count_collectives(module)["all_reduce"] > 1
    assert sorted(list_collectives(module)) == sorted(map(tuple, json.loads(outputs[0])))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (
            "import torch\ntorch.ones(2, 3, device='cuda') @ torch.ones(2, 3, device='cuda')",
            'train.py", line 2',
        ),
        ("import torch\ntorch.multiprocessing.spawn(print)", "starts its own ranks"),
        ("print('nothing')", "without an optimizer step or a call of a model"),
    ],
)
def test_a_script_that_fails(run, script, message):
    assert message in run("--device", "h100", "train.py", script=script, status=1)


def test_bad_options_are_refused_before_the_script_runs(run):
    assert "no file 'train.py'" in run("train.py", status=1)
    assert "world size" in run("--world-size", 0, "train.py", script="1 / 0", status=1)
    assert "h1000" in run("--device", "h1000", "train.py", status=1)
    assert "train.py" in run("-o", "train.py", "train.py", status=1)


@pytest.mark.parametrize("is_broken", [False, True])
def test_a_newer_pytorch_runs_after_a_self_test(run, tmp_path, monkeypatch, is_broken):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "def patch(event, arguments):\n"
        "    if event == 'import' and arguments[0].endswith('recording.self_test'):\n"
        "        torch = sys.modules['torch']\n"
        "        torch.__version__ = type(torch.__version__)('2.99.0')\n"
        + "        del torch._C._current_autograd_node\n" * is_broken
        + "sys.addaudithook(patch)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    output = run("--device", "h100", "train.py", script=INFERENCE, status=int(is_broken))
    assert ("PyTorch 2.99.0 fails prof's self-test" if is_broken else "Step: ") in output
