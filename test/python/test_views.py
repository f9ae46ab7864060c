"""The graph, the timeline, prof-diff and the back-end comparison."""

import json
import os
import re
import subprocess
from xml.etree import ElementTree

import pytest

from harness import BIN, ROOT, SHARED_DATA, run_tool, shared_file

SVG = "{http://www.w3.org/2000/svg}"
EXAMPLE = ROOT / "examples/transformer_block.mlir"
MODELS = sorted(
    str(path.relative_to(SHARED_DATA))
    for path in SHARED_DATA.glob("*models/*.mlir")
    if "_old" not in path.name
)


def chain(*ops, size=8):
    """Each op is a name, a location and its attributes."""
    t = f"tensor<{size}xf32>"
    lines = [
        f'%{i + 1} = stablehlo.{op} %{i} {{{attributes}}} : {t} loc("{name}")'
        for i, (op, name, attributes) in enumerate(ops)
    ]
    return (
        f"func.func @main(%0: {t}) -> {t} {{\n"
        + "\n".join(lines)
        + f"\nreturn %{len(ops)} : {t} }}"
    )


def given(time_us):
    return f"prof.given_us = {time_us:.1f}"


def draw(prof, module, options=""):
    file = prof.folder / "graph.svg"
    run_tool("prof-opt", module, f"--export-workflow-graph=file={file} {options}", "-o", os.devnull)
    return ElementTree.parse(file).getroot()


def find(svg, kind):
    return [group for group in svg.iter(SVG + "g") if group.get("class") == kind]


def texts(element):
    return [text.text for text in element.iter(SVG + "text")]


def times_us(svg):
    links = (node.find(f".//{SVG}a") for node in find(svg, "node"))
    return [float(a.get("{http://www.w3.org/1999/xlink}title").split()[-2]) for a in links]


@pytest.mark.parametrize("model", MODELS)
def test_a_models_nodes_are_few_and_add_up(prof, model):
    total = prof.measure(shared_file(model), device="h100", batch_size=4)["total_us"]
    times = times_us(draw(prof, prof.annotated))
    assert 0 < len(times) <= 40
    assert sum(times) == pytest.approx(total, abs=1e-3)


@pytest.mark.parametrize("budget", [1, 2, 7, 500])
def test_any_budget_is_kept(prof, budget):
    total = prof.measure(EXAMPLE, device="h100")["total_us"]
    times = times_us(draw(prof, prof.annotated, f"max-nodes={budget}"))
    assert min(budget, 8) // 2 <= len(times) <= budget
    assert sum(times) == pytest.approx(total, abs=1e-3)


def test_repeated_layers_fold_and_focus_opens_one(prof):
    ops = [(op, f"f/layer{i}/{op}", given(10 + i)) for i in range(12) for op in ("tanh", "abs")]
    module = prof.write("m.mlir", chain(*ops, ("negate", "f/head/neg", given(5))))
    svg = draw(prof, module, "max-nodes=2")
    assert texts(find(svg, "node")[0])[0] == "layer* \u00d7 12"
    assert times_us(svg) == [372, 5]
    assert times_us(draw(prof, module, "focus=layer1")) == [11, 11]
    error = run_tool("prof-opt", module, "--export-workflow-graph=focus=nope", status=1).stderr
    assert "no scope is called 'nope'" in error


def test_layers_fold_without_scopes_and_fit_a_screen(prof):
    prof.measure(shared_file("models/gpt2_train.mlir"), device="h100")
    bare = prof.write("bare.mlir", run_tool("prof-opt", prof.annotated, "--strip-debuginfo").stdout)
    svg = draw(prof, bare)
    assert sum("layer \N{MULTIPLICATION SIGN} 12" in text for text in texts(svg)) >= 2
    assert not any("unnamed" in text for text in texts(svg))
    width, height = map(float, svg.get("viewBox").split()[2:])
    assert width < 1440
    assert height < 810


def test_a_costly_box_is_larger(prof):
    ops = ("tanh", "a", given(37)), ("sine", "b", given(0.1)), ("cosine", "c", given(63))
    prof.measure(prof.write("m.mlir", chain(*ops)), device="h100")
    outlines = (
        node.find(f".//{SVG}path").get("d") for node in find(draw(prof, prof.annotated), "node")
    )
    rows = [[float(y) for y in re.findall(r",(-?[\d.]+)", each)] for each in outlines]
    middle, least, most = (max(ys) - min(ys) for ys in rows)
    assert 2 * least < middle < most


def test_a_loop_is_a_cycle_with_its_trip_count(prof):
    prof.measure(shared_file("models/gpt2_scan_remat_train.mlir"), device="h100")
    dot = run_tool("prof-opt", prof.annotated, "--export-workflow-graph").stdout
    cycles = re.findall(r"n(\d+) -> n(\d+) .*12 trips", dot)
    assert dot.startswith("digraph")
    assert len(cycles) == 2
    assert all(int(last) >= int(first) for last, first in cycles)


def test_data_links_leave_the_nodes_where_they_are(prof):
    def places(svg):
        labels = (node.find(f".//{SVG}text") for node in find(svg, "node"))
        return [float(label.get(axis)) for label in labels for axis in "xy"]

    prof.measure(EXAMPLE, device="h100")
    plain, linked = draw(prof, prof.annotated), draw(prof, prof.annotated, "data-links=true")
    assert places(linked) == pytest.approx(places(plain), abs=0.6)
    labels = [text for edge in find(linked, "edge") for text in texts(edge)]
    assert any(re.fullmatch(r"[\dx]+xf32, [\d.]+ [KM]iB", label) for label in labels)
    assert any(label.startswith("shared ") for label in labels)


def test_names_stay_text(prof):
    names = ['a"b', "<b>&amp;", "x\\N]", "=1+1", "层é🙂"]
    quoted = (name.replace("\\", "\\\\").replace('"', '\\"') for name in names)
    ops = [("tanh", name, given(1)) for name in quoted] + [("tanh", "\\FF\\01", "")]
    module = prof.write("m.mlir", chain(*ops))
    nodes = find(draw(prof, module, "data-links=true color=heat"), "node")
    assert [texts(node)[0] for node in nodes[:-1]] == names
    assert texts(nodes[-1])[-1] == "unknown"
    assert ",'=1+1," in run_tool("prof-opt", module, "--export-op-costs=format=csv").stdout


@pytest.mark.parametrize(("ending", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_a_bare_module_draws_in_any_format(prof, ending, start):
    module = prof.write(
        "m.mlir", re.sub(r' loc\(".*', "", chain(("tanh", "", ""), ("abs", "", "")))
    )
    file = prof.folder / f"g.{ending}"
    run_tool("prof-opt", module, f"--export-workflow-graph=file={file} engine=circo")
    assert file.read_bytes().startswith(start)


def test_without_graphviz_only_pictures_fail_and_the_file_stays(prof):
    def export(file):
        command = [BIN / "prof-opt", EXAMPLE, f"--export-workflow-graph=file={file}"]
        return subprocess.run(
            command, env=os.environ | {"PATH": str(prof.folder)}, capture_output=True, text=True
        )

    kept = prof.write("g.svg", "old")
    assert "install the package graphviz" in export(kept).stderr
    assert kept.read_text() == "old"
    assert export(prof.folder / "g.dot").returncode == 0


def compare_with_timeline(prof, module, *flags):
    file = prof.folder / "timeline.json"
    exports = f"--export-timeline=file={file}", "--export-step-breakdown=format=json"
    direct = json.loads(run_tool("prof-opt", module, *flags, *exports).stdout)
    again = json.loads(run_tool("prof-trace", "steps", file, "--format", "json").stdout)
    assert [step | {"run": ""} for step in again["steps"]] == [
        step | {"run": ""} for step in direct["steps"]
    ]
    assert again["summary"] == direct["summary"]
    # A recording's advice needs the launches, which an exported timeline lacks.
    if direct["advice"]:
        assert "no advice" in again["bottlenecks"]["next_step"]
        again["bottlenecks"] |= {key: direct["bottlenecks"][key] for key in ("advice", "next_step")}
    assert again["bottlenecks"] == direct["bottlenecks"]
    # Perfetto needs the events of a thread to nest.
    ends = {}
    for event in json.loads(file.read_text())["traceEvents"]:
        if event["ph"] == "X" and event["dur"] > 0:
            start = round(event["ts"] * 1000)
            stack = ends[event["pid"], event["tid"]] = [
                e for e in ends.get((event["pid"], event["tid"]), []) if e > start
            ]
            stack.append(start + round(event["dur"] * 1000))
            assert stack[-1] == min(stack)
    return direct, file


def test_a_predicted_timeline_reads_back(prof):
    model, log = (
        shared_file("models/gpt_data_parallel_8.mlir"),
        shared_file("nccl/h100_five_collectives_n001.log"),
    )
    flags = "--measure-op-cost=device=h100", f"--fit-comm-cost=sweeps={log}"
    direct, file = compare_with_timeline(
        prof, model, *flags, "--estimate-step=overlap=latency-hiding launch-us=2"
    )
    assert direct["summary"]["overlap_percent"] > 0
    # A module's phases are sums of its ops, with no contention and no rewrites.
    _, file = compare_with_timeline(prof, model, *flags, "--estimate-step=overlap=none")
    phases = json.loads(
        run_tool("prof-opt", model, *flags, "--export-phase-breakdown=format=json").stdout
    )
    again = json.loads(run_tool("prof-trace", "phases", file, "--format", "json").stdout)
    assert again["phases"] == pytest.approx(phases["phases"], abs=1e-3)


@pytest.mark.parametrize(
    "name", ["kineto_mi300x_resnet_ddp8_rank0.json.gz", "jax_tpu_v6e_x4.xplane.pb"]
)
def test_a_recorded_timeline_reads_back(prof, name):
    flag = f"--import-trace=files={shared_file('traces/' + name)}"
    assert compare_with_timeline(prof, prof.write("empty.mlir", ""), flag)[0]["steps"]


def measured(time_us, spread):
    fields = f'source = "measured", executions = 1, samples = 8, spread = {spread:.2f}'
    return f"prof.run_time_us = {time_us:.1f}, prof.cost = {{{fields}}}"


@pytest.mark.parametrize(
    ("after", "changes", "status"),
    [
        ((measured(103, 0.01), measured(130, 0.2)), [], 0),
        ((measured(120, 0.01), measured(100, 0.2)), [("a", "slower")], 1),
        ((measured(100, 0.01), measured(40, 0.2)), [("b", "faster")], 0),
        (("", measured(100, 0.2)), [("a", "unknown")], 1),
    ],
)
def test_diff_reports_what_exceeds_the_noise(prof, after, changes, status):
    old, new = (
        prof.write(name, chain(("tanh", "a", costs[0]), ("abs", "b", costs[1])))
        for name, costs in (
            ("old.mlir", (measured(100, 0.01), measured(100, 0.2))),
            ("new.mlir", after),
        )
    )
    report = json.loads(run_tool("prof-diff", old, new, "--format", "json", status=status).stdout)
    assert [(row["scope"], row["verdict"]) for row in report["changes"]] == changes
    run_tool("prof-diff", old, new, "--fail-on", "never")
    assert "has no costs" in run_tool("prof-diff", old, EXAMPLE, status=2).stderr


def test_diff_tells_an_error_from_a_regression(prof):
    prof.measure(EXAMPLE, device="h100")
    for other in (prof.folder / "absent.mlir",), (EXAMPLE,), (), (prof.annotated, "--nonsense"):
        assert run_tool("prof-diff", prof.annotated, *other, status=2).stderr


def test_a_page_is_no_gate(prof):
    prof.measure(EXAMPLE, device="h100")
    flags = prof.annotated, prof.annotated, "--format=html", "--fail-on=regression"
    assert "gates nothing" in run_tool("prof-diff", *flags, status=2).stderr


def test_an_element_type_costs_what_the_retyped_module_does(prof):
    def kernels(module, **options):
        ops = prof.measure(module, device="h100", **options)["ops"]
        return [(op["flops"], op["bytes"], op["run_time_us"]) for op in ops]

    retyped = prof.write(
        "m.mlir", re.sub(r"0x[0-9A-F]{8}", "0.0", EXAMPLE.read_text()).replace("f32", "f64")
    )
    assert kernels(EXAMPLE, element_type="f64") == kernels(retyped) != kernels(EXAMPLE)


@pytest.mark.parametrize("model", ["dpsgd_train", "gpt2_bf16_large_batch_train", "alexnet_train"])
@pytest.mark.parametrize("element", ["bf16", "f64"])
def test_models_with_casts_and_random_bits_take_another_type(prof, model, element):
    assert (
        prof.measure(shared_file(f"models/{model}.mlir"), device="h100", element_type=element)[
            "unknown_ops"
        ]
        == 0
    )


def test_back_ends_are_compared_and_a_missing_one_is_skipped(prof):
    t = "tensor<64x64xf32>"
    dot = f"stablehlo.dot_general %{{}}, %0, contracting_dims = [1] x [0] : ({t}, {t}) -> {t}"
    module = prof.write(
        "m.mlir",
        f"""func.func @main(%0: {t}) -> {t} {{
          %1 = {dot.format(0)} loc("f/jvp(a)/dot_general")
          %2 = {dot.format(1)} loc("f/transpose(jvp(a))/dot_general")
          return %2 : {t} }}""",
    )
    flag = f"--compare-backends=devices=cpu,cuda:99 format=json db={prof.db}"
    rows = json.loads(run_tool("prof-opt", module, flag).stdout)["backends"]
    assert [(row["type"], row["libraries"]) for row in rows[:6]] == [
        (element, libraries) for element in ("f32", "f64", "bf16") for libraries in (True, False)
    ]
    assert all(row["forward_ms"] > 0 and row["backward_ms"] > 0 for row in rows[:6])
    assert all(row["total_ms"] is None and "not available" in row["note"] for row in rows[6:])
    assert run_tool("prof-db", "list", prof.db).stdout.count("libraries off") == 3


def test_an_op_that_becomes_known_hides_no_regression(prof):
    old = prof.write("old.mlir", chain(("tanh", "a", given(10)), ("tanh", "a", "")))
    new = prof.write("new.mlir", chain(("tanh", "a", given(1000)), ("tanh", "a", given(1))))
    assert "slower" in run_tool("prof-diff", old, new, status=1).stdout


def test_a_long_chain_with_no_scopes_or_costs_is_cut_evenly(prof):
    nodes = find(draw(prof, prof.write("m.mlir", chain(*[("tanh", "op", "")] * 1000))), "node")
    assert [texts(node)[1].split()[-2] for node in nodes] == ["50"] * 20
