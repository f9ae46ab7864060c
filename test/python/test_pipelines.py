"""Cutting a step into stages. test/unit has the schedules' own formulas."""

import itertools
import json
from collections import Counter

import jax
import jax.numpy as jnp
import pytest

from decoder import Decoder
from harness import run_tool, shared_file
from stepping import cost, estimate, query, refuse

TENSOR_BYTES = 1024 * 4


def write_by_hand(times, scopes=True, update_us=7):
    """Each layer is a matmul, with two as long in its backward pass."""
    x, w, lines = "tensor<1x1024xf32>", "tensor<1024x1024xf32>", []

    def add(result, text, time_us, types, scope):
        place = f' loc("jit(step)/{scope}/op")' * scopes
        lines.append(f"{result} = {text} {{prof.given_us = {time_us}.0}} : {types}{place}")

    def multiply(result, a, b, dims, time_us, types, scope):
        text = f"stablehlo.dot_general {a}, {b}, contracting_dims = [{dims[0]}] x [{dims[1]}]"
        add(result, text, time_us, types, scope)

    count = len(times)
    for i, time in enumerate(times):
        types = f"({x}, {w}) -> {x}"
        multiply(f"%x{i + 1}", f"%x{i}", f"%w{i}", "10", time, types, f"jvp(layer{i})")
    add(f"%g{count}", f"stablehlo.tanh %x{count}", 0, x, "transpose(jvp(loss))")
    for i, time in reversed(list(enumerate(times))):
        scope = f"transpose(jvp(layer{i}))"
        multiply(f"%g{i}", f"%g{i + 1}", f"%w{i}", "11", time, f"({x}, {w}) -> {x}", scope)
        multiply(f"%d{i}", f"%x{i}", f"%g{i + 1}", "00", time, f"({x}, {x}) -> {w}", scope)
    for i in range(count):
        add(f"%n{i}", f"stablehlo.subtract %w{i}, %d{i}", update_us, w, "optimizer")
    arguments = ", ".join([f"%x0: {x}", *(f"%w{i}: {w}" for i in range(count))])
    results, types = ", ".join(f"%n{i}" for i in range(count)), ", ".join([w] * count)
    body = "\n".join(lines)
    return (
        f"func.func @main({arguments}) -> ({x}, {types}) {{\n{body}\n"
        f"return %g0, {results} : {x}, {types}\n}}"
    )


def get_stages(step, field):
    return [stage[field] for stage in step["pipeline"]["stages"]]


@pytest.mark.parametrize("scopes", [True, False])
@pytest.mark.parametrize(
    ("schedule", "bubble_us"),
    [("gpipe", 3 * 60), ("1f1b", 3 * 60), ("interleaved", 3 * 60 / 2), ("zero-bubble", 3 * 20)],
)
def test_equal_stages_have_the_textbooks_bubble(prof, scopes, schedule, bubble_us):
    module = prof.write("step.mlir", write_by_hand([10] * 8, scopes))
    step = estimate(module, f"pipeline-stages=4 microbatches=16 schedule={schedule}")
    assert step["step_time_us"] == 16 * 60 + bubble_us + 2 * 7
    assert get_stages(step, "forward_us") == [20] * 4
    assert get_stages(step, "backward_us") == [40] * 4
    assert get_stages(step, "update_us") == [14] * 4
    assert get_stages(step, "bubble_us") == [bubble_us] * 4
    # With no cluster, the sends are not known.
    assert step["lower_bound"]


def test_gpipe_holds_every_microbatch_and_1f1b_one_for_each_later_stage(prof):
    module = cost(prof, Decoder(layers=8, vocabulary=128).export())

    def get_peaks(schedule, microbatches):
        options = f"pipeline-stages=4 microbatches={microbatches} schedule={schedule}"
        return get_stages(estimate(module, options), "peak_memory_bytes")

    four, eight = get_peaks("gpipe", 4), get_peaks("gpipe", 8)
    each = (eight[1] - four[1]) / 4
    # Two layers keep at least their attention's f32 scores.
    assert each > 2 * 16 * 2048 * 2048 * 4
    peaks = get_peaks("1f1b", 8)
    assert peaks == get_peaks("1f1b", 64)
    for stage in 1, 2:
        assert peaks[stage] == pytest.approx(four[stage] - stage * each, rel=0.02)


def test_cuts_go_by_cost_or_as_given(prof):
    module = prof.write("step.mlir", write_by_hand([40, 10, 10, 10, 10, 20, 20]))
    assert get_stages(estimate(module, "pipeline-stages=3"), "forward_us") == [40, 40, 40]
    for cuts in "2,6", "layer2,layer6":
        step = estimate(module, f"pipeline-stages=3 pipeline-cuts={cuts}")
        assert get_stages(step, "forward_us") == [50, 50, 20]
        assert get_stages(step, "layers")[1] == [["layer2", "layer5"]]
    for options, message in (
        ("pipeline-stages=8", "needs 8 layers, and the step has 7"),
        ("pipeline-stages=3 pipeline-cuts=2", "need 2"),
        ("pipeline-stages=3 pipeline-cuts=4,2", "must ascend"),
        ("pipeline-stages=2 pipeline-cuts=head", "no layer; there are layer0, layer1"),
        ("pipeline-stages=0", "at least 1"),
        ("microbatches=0", "at least 1"),
        ("pipeline-stages=2 microbatches=1000000", "past the limit"),
        ("pipeline-stages=2 virtual-stages=2", "schedule=interleaved"),
        ("schedule=dualpipe", "is not one of gpipe"),
    ):
        assert message in refuse(module, options)


def test_gradients_are_accumulated_on_one_stage(prof):
    module = prof.write("step.mlir", write_by_hand([10] * 4))
    step = estimate(module, "microbatches=5")
    assert (step["step_time_us"], step["lower_bound"]) == (5 * 120 + 4 * 7, False)


def test_sends_take_the_clusters_time(prof):
    passes = ["--fit-comm-cost=cluster=dgx-a100 ranks-per-host=2"]
    module = cost(prof, write_by_hand([100] * 4, update_us=0), passes=passes)
    inside, across = (
        query("dgx-a100", "send_recv", TENSOR_BYTES, hosts, per_host)["time_us"]
        for hosts, per_host in ((1, 2), (2, 1))
    )
    step = estimate(module, "pipeline-stages=4 microbatches=1")
    assert step["step_time_us"] == pytest.approx(4 * 300 + 2 * (2 * inside + across))


@pytest.mark.parametrize("schedule", ["1f1b", "interleaved", "zero-bubble"])
@pytest.mark.parametrize(("scan", "locations"), list(itertools.product([False, True], repeat=2)))
def test_a_decoder_loses_no_work_and_its_state_is_divided(prof, schedule, scan, locations):
    model = Decoder(layers=16, length=1024, vocabulary=128, data=4, model=2, scan=scan)
    located, module = (
        cost(prof, model.export(), "located.mlir"),
        cost(prof, model.export(locations)),
    )
    whole = estimate(module, "overlap=none")
    step = estimate(module, f"overlap=none pipeline-stages=4 microbatches=8 schedule={schedule}")
    forward, backward, update = (
        get_stages(step, f"{name}_us") for name in ("forward", "backward", "update")
    )
    assert sum(forward + backward + update) == pytest.approx(whole["step_time_us"], rel=0.01)
    for times in forward, backward:
        assert max(times) < 1.25 * min(times)
    named = json.loads(run_tool("prof-opt", located, "--export-op-costs=format=json").stdout)
    forward_us = sum(
        row["run_time_us"] * row["executions"]
        for row in named["ops"]
        if "jvp(" in row["scope"] and "transpose(jvp(" not in row["scope"]
    )
    assert sum(forward) == pytest.approx(forward_us, rel=0.05)
    state, own = (each["peak_memory"]["bytes_by_role"]["optimizer_state"] for each in (whole, step))
    assert own == pytest.approx(state / 4, rel=0.02)


def test_gradient_collectives_run_once(prof):
    module = cost(prof, shared_file("models/gpt_data_parallel_8.mlir").read_text())
    one, many = (estimate(module, f"overlap=none microbatches={count}") for count in (1, 8))
    assert many["communication_us"] == pytest.approx(one["communication_us"])
    assert many["compute_us"] > 6 * one["compute_us"]


def test_the_timeline_has_every_stage_and_arrows(prof):
    module = cost(prof, Decoder(layers=4, model=2).export())
    flag, path = "--estimate-step=pipeline-stages=2 microbatches=3", prof.folder / "timeline.json"
    run_tool("prof-opt", module, flag, "-o", saved := prof.folder / "saved.mlir")
    run_tool("prof-opt", saved, f"--export-timeline=file={path}", "--export-report=file=/dev/null")
    events = json.loads(path.read_text())["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    ends = {phase: {e["id"]: e for e in events if e["ph"] == phase} for phase in "sf"}
    routes = Counter((names[e["pid"]], names[ends["f"][n]["pid"]]) for n, e in ends["s"].items())
    first, second = "/device:GPU:0", "/device:GPU:2"
    assert routes == {(first, second): 3, (second, first): 3}
    starts = {
        (e["pid"], e["tid"], e["ts"])
        for e in events
        if e["name"] in ("send", "receive") and e["ph"] == "X"
    }
    assert all(
        (e["pid"], e["tid"], e["ts"]) in starts for own in ends.values() for e in own.values()
    )
    run_tool("prof-trace", "steps", path)


def run_layers(x, weights):
    for number, weight in enumerate(weights):
        with jax.named_scope(f"layer{number}"):
            x = jnp.tanh(x @ weight)
    return x


def scan_layers(x, stack):
    return jax.lax.scan(lambda y, weight: (jnp.tanh(y @ weight), None), x, stack)[0]


WIDTH = 2048
MATRIX = jax.ShapeDtypeStruct((WIDTH, WIDTH), jnp.float32)
STACKS = [jax.ShapeDtypeStruct((4, WIDTH, WIDTH), jnp.float32)] * 2
# Each has eight layers, and every tensor is square. Then come its weights.
MODELS = {
    "plain": (run_layers, [MATRIX] * 8),
    "two scans": (lambda x, w: scan_layers(scan_layers(x, w[0]), w[1]), STACKS),
    "penalty": (lambda x, w: run_layers(x, w) + sum(jnp.sum(v * v) for v in w), [MATRIX] * 8),
    "shared": (lambda x, w: run_layers(x, w * 4), [MATRIX] * 2),
}


@pytest.mark.parametrize("locations", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_equal_layers_make_equal_stages(prof, name, locations):
    model, weights = MODELS[name]
    gradient = jax.grad(lambda w, x, y: jnp.mean((model(x, w) - y) ** 2))
    text = jax.jit(gradient).lower(weights, MATRIX, MATRIX).as_text(debug_info=locations)
    module = cost(prof, text)
    options = "overlap=none pipeline-stages=4 schedule=gpipe microbatches="
    few, many = estimate(module, options + "8"), estimate(module, options + "16")
    times = [
        sum(own)
        for own in zip(*(get_stages(few, f"{n}ward_us") for n in ("for", "back")), strict=True)
    ]
    # The first stage has five matmuls and the last the loss, where others have six.
    assert max(times) < 1.4 * min(times)
    tensor_bytes = 4 * WIDTH**2
    for before, after in zip(
        *(get_stages(own, "peak_memory_bytes") for own in (few, many)), strict=True
    ):
        # A microbatch saves up to three tensors in each of two layers, and its input.
        assert 1 <= (after - before) / 8 / tensor_bytes <= 7.01
    assert few["peak_memory"]["bytes_by_role"]["parameters"] // tensor_bytes == 2
    # A middle stage sends and receives one tensor in each direction.
    send_us = query("dgx-h100", "send_recv", tensor_bytes, 1, 2)["time_us"]
    sends = [
        step["time_us"]
        for step in estimate(module, options + "1")["critical_path"]
        if step["op"] == "send"
    ]
    assert sends[:6] == pytest.approx([send_us] * 6, rel=0.01)


def test_a_bubble_is_not_blamed_on_the_input(prof):
    module = cost(prof, Decoder(layers=4).export())
    flags = "--estimate-step=pipeline-stages=4 quiet=true", "--export-step-breakdown"
    assert "no event" not in run_tool("prof-opt", module, *flags).stdout
