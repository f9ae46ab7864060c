"""`measure` and `measure_torch` on one device. Each recording takes seconds, so each shows much."""

import json
import random
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import mlir_prof
from harness import run_tool
from pytorch_rows import count_flops, find_rows

pytestmark = pytest.mark.filterwarnings("ignore::mlir_prof.ProfWarning")


class Blocks(nn.Module):
    def __init__(self, *, checkpoints=False, autocast=False):
        super().__init__()
        self.checkpoints, self.autocast = checkpoints, autocast
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Linear(1024, 4096, bias=False), nn.GELU(), nn.Linear(4096, 1024, bias=False)
            )
            for _ in range(8)
        )

    def forward(self, x):
        with torch.autocast("cuda", torch.bfloat16, self.autocast):
            for block in self.blocks:
                x = checkpoint(block, x, use_reentrant=False) if self.checkpoints else block(x)
        return x.float().sum()


def measure_blocks(**options):
    with torch.device("meta"):
        model, inputs = Blocks(**options), torch.empty(32768, 1024)
    return mlir_prof.measure(model, inputs, optimizer="adamw", device="h100", strict=True)


def test_autocast_and_checkpointing_are_honoured(tmp_path):
    plain, lean = measure_blocks(), measure_blocks(checkpoints=True, autocast=True)
    product = 2 * 32768 * 1024 * 4096
    # The first layer's input needs no gradient, and a block's last matmul is not run again.
    assert count_flops(plain, "^mm$") == (3 * 16 - 1) * product
    assert count_flops(lean, "^mm$") == (3 * 16 - 1 + 8) * product
    assert len([row for row in find_rows(lean, "^mm$") if "recompute/blocks" in row["scope"]]) == 8
    assert lean.step_time_us < plain.step_time_us / 5
    assert lean.peak_memory_bytes < plain.peak_memory_bytes / 3
    assert find_rows(plain, "_foreach_addcdiv_")[0]["scope"].startswith("optimizer")
    assert all(row["run_time_us"] == 0 for row in find_rows(plain, "^(t|detach|expand)$"))
    assert {row["source"] for row in find_rows(plain, "^mm$")} == {"modelled"}

    phases = lean.phase_breakdown()["phases"]
    assert phases["backward"] > phases["forward"] > phases["optimizer"] > 0
    assert lean.layers(2) is not None
    assert "->" in lean.graph()
    lean.report(path := tmp_path / "step.html")
    assert "blocks.7" in path.read_text()
    lean.timeline(path := tmp_path / "step.json")
    assert (
        sum(
            each.get("name", "").endswith("mm")
            for each in json.loads(path.read_text())["traceEvents"]
        )
        >= 55
    )
    lean.save(path := tmp_path / "step.mlir")
    assert mlir_prof.Result.load(path).step_time_us == lean.step_time_us


def make_random_network(seed):
    draw = random.Random(seed)
    layers, channels = [], 4
    for _ in range(10):
        outputs, window = 4 * draw.randint(1, 6), draw.choice([1, 3])
        kind = draw.choice([nn.Conv2d, nn.Conv2d, nn.ConvTranspose2d])
        layers.append(
            kind(
                channels,
                outputs,
                window,
                draw.choice([1, 1, 2]),
                window // 2,
                bias=draw.random() < 0.5,
            )
        )
        layers.append(
            draw.choice(
                [
                    nn.ReLU(True),
                    nn.BatchNorm2d(outputs),
                    nn.GroupNorm(2, outputs),
                    nn.SiLU(),
                    nn.Dropout(),
                    nn.MaxPool2d(3, 1, 1),
                ]
            )
        )
        channels = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 5))


@pytest.mark.parametrize("seed", range(2))
def test_flops_are_pytorchs_own(seed):
    model, images, labels = (
        make_random_network(seed),
        torch.randn(3, 4, 24, 24),
        torch.tensor([0, 4, 2]),
    )
    with FlopCounterMode(display=False) as counter:
        functional.cross_entropy(model(images), labels).backward()
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
    before = [each.clone() for each in model.parameters()]
    result = mlir_prof.measure(
        model,
        images,
        labels,
        loss=functional.cross_entropy,
        optimizer=optimizer,
        device="a100",
        strict=True,
    )
    assert count_flops(result, "convolution|mm$") == counter.get_total_flops()
    assert {row["compute_type"] for row in find_rows(result, "^convolution$")} == {"tf32"}
    assert find_rows(result, "_foreach_mul_")
    assert all(map(torch.equal, before, model.parameters()))


def test_the_callers_settings_are_honoured(request):
    layer, inputs = nn.Linear(64, 64), torch.empty(64, 64)
    torch.set_float32_matmul_precision("high")
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    (row,) = find_rows(mlir_prof.measure(layer, inputs, device="h100"), "addmm")
    assert row["compute_type"] == "tf32"
    with torch.autocast("cpu", torch.bfloat16):
        (row,) = find_rows(mlir_prof.measure(layer, inputs, device="h100"), "addmm")
    assert row["bytes"] == 2 * (3 * 64 * 64 + 64)
    with (
        torch.autocast("cpu", enabled=False),
        pytest.raises(mlir_prof.ExportError, match="autocast that is off"),
    ):
        mlir_prof.measure(layer, inputs, device="h100")


def test_grouped_convolution_trains():
    model, images = (
        nn.Conv2d(32, 32, 3, padding=1, groups=32, bias=False),
        torch.empty(2, 32, 16, 16),
    )
    result = mlir_prof.measure(
        model, images, images.clone(), loss=functional.mse_loss, device="h100", fusion="none"
    )
    assert count_flops(result, "conv") == 2 * (2 * images.numel() * 9)


def test_recurrent_and_parametrized_layers():
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.cell = nn.LSTM(32, 64, 2, batch_first=True), nn.GRUCell(64, 16)
            self.head = nn.utils.parametrizations.weight_norm(nn.Linear(16, 1))

        def forward(self, x):
            return self.head(self.cell(self.lstm(x)[0][:, -1])).sum()

    result = mlir_prof.measure(
        Reader(), torch.zeros(8, 10, 32), train=True, device="h100", strict=True
    )
    rows = [row for row in find_rows(result, "^mm$") if row["scope"].startswith("forward/lstm")]
    assert len(rows) == 2 * (1 + 10)
    assert sum(row["flops"] for row in rows) == 2 * 8 * 10 * 4 * 64 * (32 + 3 * 64)


def set_up_lifetimes():
    kept = torch.empty(1000, device="cuda")

    def step():
        whole = torch.zeros(1 << 20, device="cuda")
        # A view keeps all of its storage alive.
        part = whole[:1]
        del whole
        (torch.ones(1 << 21, device="cuda") + part).sum().item()
        kept.zero_()

    return step


def test_peak_follows_storages_and_rounding():
    result = mlir_prof.measure_torch(set_up_lifetimes, device="h100")
    assert result.peak_memory_bytes == 4096 + 4 * ((1 << 20) + 2 * (1 << 21))
    assert any("taken to be 1" in note for note in result.costs["notes"])


def set_up_attention():
    from torch.nn.attention import varlen

    q = torch.randn(2, 8, 512, 64, device="cuda", dtype=torch.bfloat16)
    packed = torch.randn(300, 8, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    starts = torch.tensor([0, 100, 300], dtype=torch.int32, device="cuda")
    square = torch.empty(4096, 4096, device="cuda")

    def step():
        functional.scaled_dot_product_attention(q, q, q, is_causal=True)
        varlen.varlen_attn(packed, packed, packed, starts, starts, 200, 200).sum().backward()
        square + square
        square + square.T

    return step


@pytest.mark.parametrize(("device", "kernel"), [("h100", "cudnn"), ("a100", "flash")])
def test_kernels_follow_the_gpu_and_the_strides(device, kernel):
    result = mlir_prof.measure_torch(set_up_attention, device=device, strict=True)
    dense, packed, gradients = find_rows(result, "attention")
    assert kernel in dense["op"]
    assert dense["flops"] == 4 * 2 * 8 * 64 * (512 * 513 // 2)
    assert packed["flops"] == 4 * 8 * 64 * (100**2 + 200**2)
    assert gradients["flops"] == 2.5 * packed["flops"]
    same, turned = find_rows(result, "^add$")[-2:]
    assert turned["run_time_us"] > 1.5 * same["run_time_us"]


def set_up_custom_ops():
    def define(name, **options):
        op = torch.library.custom_op(
            f"mine::{name}",
            lambda x: x.clone(),
            mutates_args=(),
            schema="(Tensor x) -> Tensor",
            **options,
        )
        op.register_fake(torch.empty_like)
        return op

    ops = [
        define("counted"),
        define("timed"),
        define("plain"),
        define("streamed", tags=[torch.Tag.pointwise]),
    ]
    x = torch.empty(1024, 1024, device="cuda")
    return lambda: [op(x) for op in ops]


def test_custom_ops(monkeypatch):
    for name in ("mine::counted", "mine::timed"):
        monkeypatch.setitem(mlir_prof.pytorch.op_costs.REGISTERED, name, None)
    mlir_prof.register_op_cost("mine::counted", lambda x: mlir_prof.OpCost(flops=x.numel() * 10**6))
    mlir_prof.register_op_cost("mine::timed", lambda _: mlir_prof.OpCost(time_us=123))
    result = mlir_prof.measure_torch(set_up_custom_ops, device="h100")
    counted, timed, plain, streamed = find_rows(result, "counted|timed|plain|streamed")
    assert 1 < counted["run_time_us"] / (1024**2 * 10**6 / 67e6) < 2
    assert (timed["run_time_us"], timed["source"]) == (123, "given")
    assert plain["source"] == "unknown"
    assert (streamed["source"], streamed["bytes"]) == ("modelled", 8 << 20)
    assert result.lower_bound


def test_each_distinct_op_is_timed_once_on_the_cpu(prof, tmp_path):
    model = nn.Sequential(
        nn.Embedding(50, 64), *(nn.TransformerEncoderLayer(64, 4, 128) for _ in range(2))
    )
    options = {"device": "cpu", "db": tmp_path / "times.db", "ceilings": False, "strict": True}
    result = mlir_prof.measure(
        model,
        torch.zeros(16, 2, dtype=torch.int64),
        torch.zeros(16, 2, 64),
        loss=functional.mse_loss,
        optimizer="adam",
        run_iters=3,
        **options,
    )
    assert {row["source"] for row in result.rows if row["run_time_us"]} == {"measured"}
    first, second = (row["run_time_us"] for row in find_rows(result, "^threshold_backward$"))
    assert first == second
    again = mlir_prof.measure(result.module, execute="never", run_iters=3, **options)
    assert again.total_us == result.total_us
    with pytest.raises(mlir_prof.ProfError, match="recorded for device=cpu"):
        mlir_prof.measure(result.module, device="h100")


def test_page_faults_are_the_steps_and_not_the_ops(tmp_path):
    def measure(rows):
        options = {"device": "cpu", "db": tmp_path / "times.db", "ceilings": False}
        result = mlir_prof.measure(nn.ReLU(), torch.zeros(rows, 1024), **options)
        [row] = find_rows(result, "^relu$")
        return result, row["launch_us"]

    # 16 MiB can come from the heap. glibc maps 64 MiB anew, so the op has those faults itself.
    (result, faults_us), (_, further_us) = measure(4096), measure(16384)
    assert (further_us or 0) < faults_us / 4
    assert result.step["host_us"] == pytest.approx(0.13 * faults_us, abs=30)
    assert result.step_time_range_us[1] > result.total_us + 0.59 * faults_us

    text = tmp_path / "times.txt"
    run_tool("prof-db", "export", tmp_path / "times.db", "-o", text)
    again = mlir_prof.measure(result.module, device="cpu", db=text, execute="never")
    assert again.step_time_us == result.step_time_us


def test_exported_programs_and_functions():
    class Shifted(nn.Linear):
        def forward(self, inputs, *, scale):
            return super().forward(inputs) * scale + torch.ones(16, device=inputs.device)

    inputs, kwargs = torch.empty(8, 32), {"scale": torch.ones(16)}
    program = torch.export.export(Shifted(32, 16), (inputs,), kwargs)
    options = {"loss": functional.mse_loss, "optimizer": torch.optim.AdamW(program.parameters())}
    result = mlir_prof.measure(
        program, inputs, torch.empty(8, 16), kwargs=kwargs, device="h100", **options
    )
    assert count_flops(result, "mm") == 2 * 2 * 8 * 32 * 16
    assert not any(each.is_meta for each in program.parameters())
    gradient = torch.func.grad(lambda weights, inputs: (inputs @ weights).tanh().sum())
    result = mlir_prof.measure(gradient, torch.zeros(32, 16), torch.zeros(8, 32), device="h100")
    assert count_flops(result, "mm") == 2 * 2 * 8 * 32 * 16


def test_errors_name_their_cause():
    model = nn.Linear(32, 4)
    with pytest.raises(mlir_prof.ExportError, match="no scalar loss"):
        mlir_prof.measure(model, torch.zeros(8, 32), train=True, device="h100")
    with pytest.raises(mlir_prof.ExportError, match="no optimizer 'adamant'"):
        mlir_prof.measure(model, torch.zeros(8, 32), optimizer="adamant", device="h100")
    with pytest.raises(mlir_prof.ProfError, match="needs a PyTorch model"):
        mlir_prof.measure(lambda: 0, runtime="pytorch")
    assert "StandIn" not in Path("/proc/self/maps").read_text()


class Rotate(nn.Module):
    def forward(self, x):
        return x.roll(1)


class CallsAnOutsider(nn.Module):
    def __init__(self, outsider):
        super().__init__()
        # A list hides it from PyTorch.
        self.outsiders, self.linear = [outsider], nn.Linear(64, 64)

    def forward(self, x):
        return self.outsiders[0](self.linear(x))


def test_a_module_of_no_model_counts_for_each_layer_that_calls_it():
    outsider = Rotate()
    model = nn.Sequential(CallsAnOutsider(outsider), CallsAnOutsider(outsider))
    result = mlir_prof.measure(model, torch.empty(8, 64), device="h100")
    scopes = [row["scope"] for row in find_rows(result, "roll")]
    assert scopes == ["0/Rotate/roll", "1/Rotate/roll"]
