"""Each kind of parallelism, against collectives that are worked out by hand."""

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional

import mlir_prof
from pytorch_rows import count_collectives, count_flops, find_rows, list_collectives

pytestmark = pytest.mark.filterwarnings("ignore::mlir_prof.ProfWarning")
WIDTH, TOKENS = 2048, 4096
WEIGHT_BYTES, PRODUCT = 4 * WIDTH**2, 2 * TOKENS * WIDTH**2


def measure(setup, world_size):
    options = {"device": "h100", "cluster": "dgx-h100", "strict": True}
    return mlir_prof.measure_torch(setup, world_size=world_size, **options)


def make_layers(count):
    return nn.Sequential(
        *(nn.Linear(WIDTH, WIDTH, bias=False, device="cuda") for _ in range(count))
    )


def make_inputs(*shape):
    return torch.randn(*shape or (TOKENS, WIDTH), device="cuda")


def make_step(model, run=None):
    optimizer = torch.optim.SGD(model.parameters())

    def step():
        run() if run else model(make_inputs()).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def set_up_ddp():
    model = nn.parallel.DistributedDataParallel(make_layers(5))

    def accumulate():
        with model.no_sync():
            model(make_inputs()).sum().backward()
        model(make_inputs()).sum().backward()

    return make_step(model, accumulate)


def test_ddp_with_accumulation():
    result = measure(set_up_ddp, 16)
    # The first bucket closes at 1 MiB, and the others at 25 MiB.
    assert list_collectives(result.module) == [("all_reduce", n * WEIGHT_BYTES) for n in (1, 2, 2)]
    assert count_flops(result, "^mm$") == 2 * (3 * 5 - 1) * PRODUCT
    times = [row["run_time_us"] for row in find_rows(result, "allreduce")]
    # The last has no matmul beside it, but only the copies out of the other buckets.
    assert times[-1] / 2 < result.exposed_communication_us <= times[-1]


def set_up_fsdp():
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    model = make_layers(4)
    for module in (*model, model):
        fully_shard(module, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32))
    return make_step(model)


def test_fsdp():
    result = measure(set_up_fsdp, 64)
    gathers, scatters = (
        [("all_gather", WEIGHT_BYTES // 2 // 64)] * 8,
        [("reduce_scatter", WEIGHT_BYTES)] * 4,
    )
    assert sorted(list_collectives(result.module)) == gathers + scatters
    assert 0 < result.exposed_communication_us < result.step["communication_us"]


def set_up_context_parallelism():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor.experimental import context_parallel

    mesh = init_device_mesh("cuda", (4,))

    def step():
        qkv = [make_inputs(1, 8, 4096, 64).bfloat16() for _ in range(3)]
        with context_parallel(
            mesh, buffers=qkv, buffer_seq_dims=[2] * 3, no_restore_buffers=set(qkv)
        ):
            functional.scaled_dot_product_attention(*qkv, is_causal=True)

    return step


def test_context_parallelism():
    result = measure(set_up_context_parallelism, 4)
    # The load is balanced, so each rank has a quarter of the pairs.
    assert count_flops(result, "attention") == 4 * 8 * 64 * (4096 * 4097 // 2) // 4
    assert list_collectives(result.module) == [("all_gather", 2 * 8 * 1024 * 64 * 2)]


def set_up_expert_parallelism():
    """Sixteen experts, two on each rank. The sizes that are exchanged come from the routing."""
    router = nn.Linear(WIDTH, 16, device="cuda", dtype=torch.bfloat16)
    experts = make_inputs(2, WIDTH, WIDTH).bfloat16()

    @torch.no_grad()
    def step():
        x = make_inputs().bfloat16()
        chosen = router(x).topk(2).indices.flatten()
        counts = torch.bincount(chosen, minlength=16)
        dist.all_to_all_single(arriving := torch.empty_like(counts), counts)
        sizes = [each.view(8, 2).sum(1).tolist() for each in (arriving, counts)]
        own = x.new_empty(sum(sizes[0]), WIDTH)
        dist.all_to_all_single(own, x[chosen.argsort() // 2], *sizes)
        functional.grouped_mm(own, experts.mT, offs=arriving.view(8, 2).sum(0).cumsum(0).int())

    return step


def test_expert_parallelism():
    result = measure(set_up_expert_parallelism, 8)
    assert list_collectives(result.module) == [
        ("all_to_all", 16 * 8),
        ("all_to_all", 2 * TOKENS * WIDTH * 2),
    ]
    assert count_flops(result, "grouped_mm") == 2 * PRODUCT
    assert any("routing is taken to be even" in note for note in result.costs["notes"])


def set_up_pipeline():
    from torch.distributed import pipelining

    model, rank = make_layers(2), dist.get_rank()
    stage = pipelining.PipelineStage(model, rank, 4, torch.device("cuda"))
    schedule = pipelining.ScheduleGPipe(stage, 8, lambda outputs, _: outputs.sum())
    inputs = make_inputs(8 * TOKENS, WIDTH)
    return make_step(
        model, lambda: schedule.step(*[inputs] * (rank == 0), target=inputs, return_outputs=False)
    )


def test_pipeline_has_its_bubble():
    result = measure(set_up_pipeline, 4)
    assert [rank["rank"] for rank in result.step["ranks"]] == [0, 1, 2, 3]
    assert count_collectives(result.module) == {"send": 2 * 3 * 8, "recv": 2 * 3 * 8}
    busiest = max(rank["compute_us"] for rank in result.step["ranks"])
    # A receive is queued behind the microbatch before it.
    microbatch = busiest / 8 + 2 * max(row["run_time_us"] for row in find_rows(result, "send"))
    assert result.step_time_us == pytest.approx((8 + 3) * microbatch, rel=0.05)


def accumulate_under_fsdp():
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    model = nn.Sequential(*(nn.Linear(2048, 2048, False) for _ in range(4))).cuda()
    for module in *model[1:], model:
        fully_shard(module, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32))
    optimizer = torch.optim.SGD(model.parameters())

    def step():
        for is_last in False, True:
            model.set_requires_gradient_sync(is_last)
            model(torch.randn(8, 2048, device="cuda")).sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()

    return step


def test_what_follows_the_last_node_is_backward_and_what_outlives_it_is_gradients():
    result = measure(accumulate_under_fsdp, 8)
    late = [row for row in result.rows if "reduce_scatter" in row["op"] or "norm" in row["op"]]
    assert {row["scope"].split("/")[0] for row in late} == {"backward"}
    assert result.step["peak_memory"]["bytes_by_role"]["gradients"] >= 3 * 4 * 2048**2
    # Its gathers and scatters run at once, and their time counts once.
    collectives = find_rows(result, "all_?gather|reduce_scatter|all_?reduce")
    assert result.step["communication_us"] == pytest.approx(
        sum(row["run_time_us"] * row["executions"] for row in collectives), rel=1e-3
    )


def train_under_autocast():
    model = make_layers(4)
    optimizer = torch.optim.SGD(model.parameters())

    def step():
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(make_inputs(8 * TOKENS, WIDTH)).sum()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def test_a_weights_cast_is_a_parameter():
    roles = measure(train_under_autocast, 1).step["peak_memory"]["bytes_by_role"]
    assert roles["parameters"] == 4 * (WEIGHT_BYTES + WEIGHT_BYTES // 2)
