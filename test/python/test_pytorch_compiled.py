"""`torch.compile`, Triton and CUDA graphs."""

import pytest
import torch
from torch import nn

import mlir_prof
from pytorch_rows import count_flops, find_rows

pytestmark = pytest.mark.filterwarnings("ignore::mlir_prof.ProfWarning")


def set_up_compiled():
    from torch.nn.attention import flex_attention as flex

    @torch.compile(mode="max-autotune")
    def run(x, q, mask):
        return (x * 2 + x[0]).tanh().softmax(-1), flex.flex_attention(q, q, q, block_mask=mask)

    x = torch.randn(4096, 1024, device="cuda")
    q = torch.randn(1, 4, 16384, 64, device="cuda", dtype=torch.bfloat16)
    mask = flex.create_block_mask(lambda _, __, i, j: i >= j, None, None, 16384, 16384)
    return lambda: run(x, q, mask)


def test_inductors_own_fusions():
    result = mlir_prof.measure_torch(set_up_compiled, device="h100", strict=True)
    (fused,) = find_rows(result, "triton_")
    assert fused["bytes"] == 2 * 4096 * 1024 * 4
    # Of 128 by 128 blocks, those on the diagonal and below it.
    assert count_flops(result, "flex_attention") == 4 * 4 * 64 * 128**2 * (128 * 129 // 2)
    assert any("Inductor's own fusions" in note for note in result.costs["notes"])


TRITON = """
import triton
import triton.language as tl

@triton.autotune([triton.Config({}, num_warps=n) for n in (2, 4)], key=[])
@triton.jit
def scale(x, size):
    tl.store(x, tl.load(x) * 2)
"""


def set_up_triton():
    import my_kernels

    x = torch.randn(1 << 20, device="cuda")
    return lambda: my_kernels.scale[(1,)](x, 1000)


def test_a_triton_kernel_takes_its_registered_cost(tmp_path, monkeypatch):
    (tmp_path / "my_kernels.py").write_text(TRITON)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(mlir_prof.pytorch.op_costs.REGISTERED, "triton::scale", None)
    mlir_prof.register_op_cost("triton::scale", lambda _, size: mlir_prof.OpCost(bytes=8 * size))
    (row,) = find_rows(mlir_prof.measure_torch(set_up_triton, device="h100", strict=True), "scale")
    assert row["bytes"] == 8000


def set_up_small_steps():
    model = nn.Sequential(*(nn.Linear(64, 64, device="cuda") for _ in range(20)))
    optimizer, inputs = torch.optim.SGD(model.parameters()), torch.randn(8, 64, device="cuda")

    def step():
        model(inputs).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def set_up_graph():
    step, graph = set_up_small_steps(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda: [graph.replay() for _ in range(2)]


def test_a_graph_replays_its_kernels_without_the_host():
    eager, graphed = (
        mlir_prof.measure_torch(each, device="h100") for each in (set_up_small_steps, set_up_graph)
    )
    assert graphed.total_us == pytest.approx(2 * eager.total_us, rel=0.02)
    assert graphed.peak_memory_bytes == eager.peak_memory_bytes
    assert graphed.step["host_us"] < eager.step["host_us"] / 20
    assert graphed.step_time_us < 2 * eager.step_time_us
