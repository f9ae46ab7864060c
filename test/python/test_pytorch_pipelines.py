"""A recorded microbatch that prof repeats and cuts, against recordings of the whole job."""

import json
from functools import partial

import pytest

import mlir_prof
from harness import ROOT, run_tool
from stepping import query

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402

WIDTH, ROWS, LAYERS = 4096, 8192, 4
WEIGHT_BYTES = 2 * WIDTH * WIDTH


def make_model(layers):
    blocks = (nn.Sequential(nn.Linear(WIDTH, WIDTH, False), nn.Tanh()) for _ in range(layers))
    return nn.Sequential(*blocks).cuda().bfloat16()


def make_inputs(count=1):
    return torch.empty(count * ROWS, WIDTH, device="cuda", dtype=torch.bfloat16)


def accumulate(microbatches, clips=False):
    model, inputs = make_model(LAYERS), make_inputs()
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        for _ in range(microbatches):
            model(inputs).sum().backward()
        if clips:
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)

    return step


def flow(microbatches):
    from torch.distributed import pipelining

    rank, model = torch.distributed.get_rank(), make_model(LAYERS // 2)
    optimizer, inputs = torch.optim.AdamW(model.parameters()), make_inputs(microbatches)
    stage = pipelining.PipelineStage(model, rank, 2, torch.device("cuda"))
    schedule = pipelining.Schedule1F1B(stage, microbatches, lambda x, _: x.sum(), scale_grads=False)

    def step():
        schedule.step(*[inputs] * (rank == 0), target=inputs, return_outputs=False)
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)

    return step


def record(setup, count, **options):
    options |= {"device": "h100", "cluster": "dgx-h100"}
    return mlir_prof.measure_torch(partial(setup, count), **options)


@pytest.fixture(scope="module")
def microbatch():
    return record(accumulate, 1)


def test_repeats_are_those_of_a_loop(microbatch):
    whole, repeated = record(accumulate, 6), microbatch.with_step(microbatches=6)
    assert repeated.step_time_us == pytest.approx(whole.step_time_us, rel=0.01)
    assert repeated.peak_memory_bytes == pytest.approx(whole.peak_memory_bytes, rel=0.01)
    assert repeated.mfu == pytest.approx(whole.mfu, rel=0.01)
    with pytest.raises(mlir_prof.ProfError, match="has its microbatches already"):
        whole.with_step(microbatches=2).describe_step()


SCRIPT = """
import sys, torch
from torch import nn

blocks = (nn.Sequential(nn.Linear(4096, 4096, False), nn.Tanh()) for _ in range(4))
model = nn.Sequential(*blocks).cuda().bfloat16()
weights = [each.detach() for each in model.parameters()]
means, batch = [each.clone() for each in weights], torch.empty(1024, 4096)
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
while True:
    for microbatch in range(int(sys.argv[1])):
        inputs = batch.cuda().bfloat16()
        if microbatch == 0:
            {first}
        model(inputs).sum().backward()
    optimizer.step()
    {last}
"""
IN_PLACE = "[mean.copy_(0.99 * mean + 0.01 * own) for mean, own in zip(means, weights)]"
ANEW = "means = [0.99 * mean + 0.01 * own for mean, own in zip(means, weights)]"


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("pass", f"optimizer.zero_grad(); {IN_PLACE}"),
        ("optimizer.zero_grad(set_to_none=False)", ANEW),
    ],
    ids=["in place", "anew"],
)
def test_a_scripts_repeats_add_to_its_gradients_and_update_once(tmp_path, first, last):
    def record_script(microbatches):
        options = "--device=h100", "-o", tmp_path / f"{microbatches}.mlir"
        run_tool("prof-torch", *options, tmp_path / "train.py", microbatches)
        return mlir_prof.Result.load(tmp_path / f"{microbatches}.mlir")

    (tmp_path / "train.py").write_text(SCRIPT.format(first=first, last=last))
    whole, repeated = record_script(8), record_script(1).with_step(microbatches=8)
    assert repeated.step_time_us == pytest.approx(whole.step_time_us, rel=0.02)
    assert repeated.peak_memory_bytes == pytest.approx(whole.peak_memory_bytes, rel=0.04)
    cut = repeated.with_cluster("dgx-h100").with_step(pipeline_stages=4)
    assert cut.step["peak_memory"]["bytes_by_role"]["parameters"] == WEIGHT_BYTES
    scopes = {row["scope"] for row in whole.rows}
    assert {"optimizer/mul", "optimizer/add", "forward/_to_copy"} <= scopes
    assert not {"forward/mul", "optimizer/_to_copy"} & scopes


def shard(layers):
    from torch.distributed.fsdp import fully_shard

    # The last block stays with the root, whose weights are gathered before the first layer.
    model, inputs = make_model(layers), make_inputs()[:256]
    for block in *model[:-1], model:
        fully_shard(block)
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        model(inputs).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def test_fsdps_stages_send_activations_and_not_weights(tmp_path):
    cut = record(shard, LAYERS, world_size=8).with_step(pipeline_stages=2, microbatches=1)
    cut.timeline(tmp_path / "timeline.json")
    events = json.loads((tmp_path / "timeline.json").read_text())["traceEvents"]
    sends_us = [each["dur"] for each in events if each["name"] == "send" and "dur" in each]
    one = query("dgx-h100", "send_recv", 2 * 256 * WIDTH, hosts=2)["time_us"]
    assert sends_us == [pytest.approx(one, rel=0.3)] * 2


def test_gradients_are_clipped_once_a_step(microbatch):
    clipped = record(partial(accumulate, clips=True), 1)
    once_us = clipped.step_time_us - microbatch.step_time_us
    many, plain = (each.with_step(microbatches=16).step_time_us for each in (clipped, microbatch))
    assert once_us > 50
    assert many - plain == pytest.approx(once_us, rel=0.2)


def test_stages_are_those_of_pytorchs_pipeline(microbatch):
    whole = record(flow, 8, world_size=2)
    cut = microbatch.with_step(pipeline_stages=2, microbatches=8, pipeline_cuts=[2])
    assert cut.step_time_us == pytest.approx(whole.step_time_us, rel=0.1)
    with pytest.raises(mlir_prof.ProfError, match="as they were recorded"):
        whole.with_step(microbatches=2).describe_step()


def test_each_stage_has_its_own_layers_and_activations(microbatch):
    def list_peaks(schedule, microbatches):
        options = {"pipeline_stages": LAYERS, "schedule": schedule, "microbatches": microbatches}
        stages = microbatch.with_step(**options).step["pipeline"]["stages"]
        return [each["peak_memory_bytes"] for each in stages]

    # A layer in the middle keeps its input and its result, for each microbatch in flight.
    saved = 2 * 2 * ROWS * WIDTH
    assert list_peaks("gpipe", 9)[1] - list_peaks("gpipe", 8)[1] == saved
    peaks = list_peaks("1f1b", 8)
    assert peaks[1] - peaks[2] == saved
    options = {"pipeline_stages": LAYERS, "microbatches": 8}
    roles = microbatch.with_step(**options).step["peak_memory"]["bytes_by_role"]
    assert (roles["parameters"], roles["gradients"]) == (WEIGHT_BYTES, WEIGHT_BYTES)
    assert roles["optimizer_state"] == pytest.approx(2 * WEIGHT_BYTES, rel=1e-3)


def test_views_and_refusals(microbatch, tmp_path):
    cut = microbatch.with_step(pipeline_stages=2, microbatches=4, schedule="interleaved")
    cut.timeline(tmp_path / "timeline.json")
    cut.report(tmp_path / "report.html")
    assert "receive" in (tmp_path / "timeline.json").read_text()
    for options, cause in (
        ({"schedule": "zero-bubble"}, "cannot be split"),
        ({"pipeline_stages": 5}, "needs 5 layers"),
    ):
        with pytest.raises(mlir_prof.ProfError, match=cause):
            microbatch.with_step(**{"pipeline_stages": 2} | options).describe_step()


def infer(layers):
    model, inputs = make_model(layers), make_inputs()
    return torch.no_grad()(lambda: model(inputs))


def test_inference_is_pipelined():
    whole = record(infer, LAYERS)
    cut = whole.with_step(pipeline_stages=2, microbatches=16)
    passes = [(each["forward_us"], each["backward_us"]) for each in cut.step["pipeline"]["stages"]]
    assert passes == [(pytest.approx(whole.step_time_us / 2, rel=0.05), 0)] * 2
    assert cut.step_time_us > 17 * passes[0][0]


def test_megatron_takes_its_hosts_time(microbatch):
    launch_us = json.loads((ROOT / "share/prof/runtimes/megatron.json").read_text())["launch_us"]
    named, given = (
        microbatch.with_step(**each).step["host_us"]
        for each in ({"framework": "megatron"}, {"launch_us": launch_us["value"]})
    )
    assert named == given > 2 * microbatch.step["host_us"]


def test_a_jobs_own_bubble_is_not_called_communication():
    result = record(flow, 2, world_size=2)
    step = result.step
    assert step["advice"][0]["topic"] == "bubble"
    # The last stage waits for one microbatch on the first: five matmuls, and lesser ops.
    matmul = next(row["run_time_us"] for row in result.rows if row["op"].endswith(".mm"))
    assert 5 * matmul < step["parts_us"]["bubble"] < 8 * matmul
    assert step["parts_us"]["communication"] <= step["communication_us"]
