"""The HTML report, used in headless Chromium."""

import json
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from decoder import Decoder
from harness import ROOT, run_tool, shared_file
from report import export_report, make_module
from trace_builder import ALL_REDUCE, LOADER, Kineto, ask

BLOCK = ROOT / "examples/transformer_block.mlir"
DATA = re.compile(r'(?<=<script id="data" type="application/json">).*?(?=</script>)', re.DOTALL)
HOSTILE_NAMES = (
    "</script><script>document.title='broken'</script>",
    "<img src=x onerror=\"document.title='broken'\">",
    "<!--<script>",
    "=SUM(A1) &amp; 'single' \"double\"",
    "/*DATA*/ /*SCRIPT*/ /*STYLE*/",
    "注意 שלום 🙂 \u2028end",
)


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium")
    if not executable:
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def show(browser):
    """Opens a report. The test fails if the page logs, throws, or requests anything else."""
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    problems = []

    def open_report(path):
        page = context.new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("request", lambda sent: sent.url == path.as_uri() or problems.append(sent.url))
        page.goto(path.as_uri())
        return page

    yield open_report
    context.close()
    assert problems == []


def report_trace(trace, folder):
    run_tool("prof-trace", "report", trace, "-o", folder / "report.html")
    return folder / "report.html"


def report_module(module, folder, *passes):
    path = folder / "report.html"
    measure = "--measure-op-cost=device=h100"
    flags = measure, *passes, "--estimate-step", f"--export-report=file={path}"
    run_tool("prof-opt", module, *flags, "-o", folder / "annotated.mlir")
    return path


@pytest.fixture(scope="module")
def block_report(tmp_path_factory):
    return report_module(BLOCK, tmp_path_factory.mktemp("block"))


def starved_trace(steps=3):
    """Steps of 1 ms, of which 400 µs wait for input."""
    trace = Kineto()
    for start in range(0, 1000 * steps, 1000):
        trace.step(start, start + 1000).annotation(LOADER, start, start + 400)
        trace.kernel("relu", start + 400, start + 490, launch=start + 400)
        trace.kernel("sgemm", start + 490, start + 790, launch=start + 400)
        trace.kernel("add_bias", start + 790, start + 1000, launch=start + 400)
    return trace


@pytest.fixture
def starved_report(tmp_path):
    return report_trace(starved_trace().save(tmp_path / "starved.json"), tmp_path)


def read_data(path):
    return json.loads(DATA.search(path.read_text())[0])


def sections(page):
    return [section.get_attribute("id") for section in page.locator("section:visible").all()]


def names(page):
    return page.locator("#ops td:first-child")


def header(page, title):
    return page.locator("#ops th").filter(has_text=re.compile(f"^{title}$"))


def figure(page, name):
    return page.locator(".figure").filter(has=page.get_by_text(name, exact=True)).locator(".value")


def hover(page, target):
    # A scroll that arrives late would hide the tooltip.
    target.scroll_into_view_if_needed()
    page.evaluate("new Promise(requestAnimationFrame)")
    target.hover(force=True)
    return page.get_by_role("tooltip")


def chart(page, name):
    return page.get_by_role("img", name=name, exact=True)


def marks(canvas, dataset=0):
    """What Chart.js has drawn for each point of a data set, in the canvas's pixels."""
    return canvas.evaluate(
        """(canvas, dataset) => Chart.getChart(canvas).getDatasetMeta(dataset).data.map(
             (mark) => ({ ...mark.getCenterPoint(), width: mark.width, height: mark.height }))""",
        dataset,
    )


def points(canvas, dataset=0):
    read = "(canvas, dataset) => Chart.getChart(canvas).data.datasets[dataset].data"
    return canvas.evaluate(read, dataset)


def hover_mark(page, canvas, mark):
    canvas.scroll_into_view_if_needed()
    page.evaluate("new Promise(requestAnimationFrame)")
    canvas.hover(position={"x": mark["x"], "y": mark["y"]})
    return page.get_by_role("tooltip")


def cells(page, table):
    rows = page.get_by_role("region", name=table, exact=True).locator("tbody tr").all()
    return [row.locator("td").all_text_contents() for row in rows]


def assert_no_broken_numbers(page):
    assert not re.search(r"NaN|undefined|Infinity|\bnull\b", page.locator("main").inner_html())


def test_verdict_comes_first(show, starved_report):
    page = show(starved_report)
    assert sections(page)[:2] == ["verdict", "timeline"]
    expect(page.locator(".next-step")).to_contain_text("40.0% of the critical path waits for input")
    expect(page.locator(".verdicts li").first).to_contain_text("highInput")
    expect(page.locator(".changes li").first).to_contain_text("400 µs")
    expect(figure(page, "Step time")).to_have_text("1 ms")
    expect(figure(page, "Measured")).to_have_text("100.0%")


def test_step_bars_have_tooltips(show, starved_report):
    page = show(starved_report)
    steps = chart(page, "Steps")
    compute, waiting = marks(steps, 0), marks(steps, 5)
    assert len(compute) == 3
    assert compute[0]["width"] / waiting[0]["width"] == pytest.approx(600 / 400, rel=0.01)
    tooltip = hover_mark(page, steps, compute[1])
    expect(tooltip).to_contain_text("ProfilerStep#1")
    expect(tooltip).to_contain_text("Input400 µs (40.0%)")
    page.mouse.move(0, 0)
    expect(tooltip).to_be_hidden()


def test_a_stall_shows_among_thousands_of_steps(show, tmp_path):
    trace, start = Kineto(), 0
    for number in range(3000):
        end = start + (900 if number == 1234 else 100)
        trace.step(start, end).kernel("sgemm", start, end, launch=start)
        start = end
    page = show(report_trace(trace.save(tmp_path / "long.json"), tmp_path))
    steps = chart(page, "Steps")
    bars = marks(steps)
    assert len(bars) < 400
    tallest = max(bars, key=lambda bar: bar["height"])
    expect(hover_mark(page, steps, tallest)).to_contain_text("ProfilerStep#1234")


def test_flagged_steps_look_different(show, tmp_path):
    trace = starved_trace().step(3000, 3010).save(tmp_path / "flagged.json")
    flag = ask("steps", trace)["steps"][-1]["flag"]
    page = show(report_trace(trace, tmp_path))
    steps = chart(page, "Steps")
    *usual, pale = steps.evaluate("own => Chart.getChart(own).data.datasets[0].backgroundColor")
    assert len(set(usual)) == 1
    assert pale not in usual
    expect(hover_mark(page, steps, marks(steps)[-1])).to_contain_text(flag)
    expect(page.locator("#steps .legend")).to_contain_text("1 step, left out")


def test_each_run_has_its_own_verdict(show, tmp_path):
    starved_trace().save(tmp_path / "runs/a.json")
    for rank, work in enumerate((200, 1800)):
        trace = Kineto(rank, 2).step(0, 2000).kernel("sgemm", 0, work, launch=0)
        trace.kernel(ALL_REDUCE, work, 2000, launch=0).save(tmp_path / f"runs/b_rank{rank}.json")
    page = show(report_trace(tmp_path / "runs", tmp_path))
    expect(figure(page, "Step time")).to_have_text("1 ms")
    page.get_by_role("combobox").select_option(index=1)
    expect(figure(page, "Step time")).to_have_text("2 ms")
    expect(figure(page, "Straggler")).to_have_text("rank 1")
    assert len(marks(chart(page, "Steps"))) == 2


def test_sorting_by_mouse_and_keyboard(show, starved_report):
    page = show(starved_report)
    expect(names(page)).to_have_text(["sgemm", "add_bias", "relu"])
    header(page, "Op").click()
    expect(names(page)).to_have_text(["add_bias", "relu", "sgemm"])
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text(["sgemm", "relu", "add_bias"])
    expect(header(page, "Op")).to_have_attribute("aria-sort", "descending")
    # As text, 90 would come after 300.
    header(page, "Time").get_by_role("button").press("Space")
    page.keyboard.press("Space")
    expect(names(page)).to_have_text(["relu", "add_bias", "sgemm"])
    expect(page.locator("th[aria-sort]")).to_have_text("Time")


def test_search(show, starved_report):
    page = show(starved_report)
    search = page.get_by_role("searchbox")
    search.fill("BIAS add")
    expect(names(page)).to_have_text(["add_bias"])
    expect(page.get_by_role("status")).to_have_text("1 of 3 ops, 210 µs a step (35.0%)")
    search.fill(".*")
    expect(names(page)).to_have_count(0)
    search.fill("")
    expect(names(page)).to_have_count(3)


@pytest.mark.parametrize(
    "name",
    [
        "kineto2021_v100_resnet50_workers0.pt.trace.json.gz",
        "kineto_cpu_only_rank34.json.gz",
        "jax_tpu_v6e_x4.xplane.pb",
    ],
)
def test_shared_trace(show, name, tmp_path):
    trace = shared_file(f"traces/{name}")
    steps = ask("steps", trace)
    page = show(report_trace(trace, tmp_path))
    advice = steps["bottlenecks"]["next_step"].replace("`", "")
    expect(page.locator(".next-step")).to_have_text(advice)
    assert len(marks(chart(page, "Steps"))) == len(steps["steps"])
    assert_no_broken_numbers(page)


def test_predicted_step(show, block_report):
    page = show(block_report)
    expected = "verdict time timeline memory steps phases roofline graph ops certainty"
    assert sections(page) == expected.split()
    expect(figure(page, "Predicted step")).to_have_text(re.compile(r"^[\d.]+ [µm]s$"))
    expect(figure(page, "Estimated")).to_have_text("100.0%")
    peak = figure(page, "Predicted peak memory").inner_text()
    expect(page.locator("#memory")).to_contain_text(f"peak: {peak}")
    expect(hover(page, chart(page, "Memory over the step"))).to_contain_text("From")
    expect(page.locator("#memory")).to_contain_text("What is in the peak")
    expect(page.locator("#roofline")).to_contain_text("memory: 3.35 TB/s")
    roofline = chart(page, "Roofline")
    expect(hover_mark(page, roofline, marks(roofline)[0])).to_contain_text("Intensity")
    assert_no_broken_numbers(page)


def test_communication_fits(show, tmp_path):
    sweeps = f"--fit-comm-cost=sweeps={shared_file('nccl/h100_five_collectives_n001.log')}"
    page = show(report_module(shared_file("models/gpt_data_parallel_8.mlir"), tmp_path, sweeps))
    # The sweep has five collectives, and the step has one.
    curve = page.locator("#communication canvas")
    expect(curve).to_have_attribute("aria-label", re.compile("^all_reduce"))
    swept = marks(curve, 1)
    assert len(swept) > 5
    expect(hover_mark(page, curve, swept[-1])).to_contain_text("Swept")
    assert {point["name"] for point in points(curve)} == {"In this step"}
    expect(figure(page, "Exposed communication")).to_be_visible()
    assert_no_broken_numbers(page)


def read_track(page, row):
    spans = [span for span in points(chart(page, "Timeline")) if span["y"] == str(row)]
    return [(*span["x"], span["kind"]["name"]) for span in spans]


def test_a_long_steps_phases_and_host_ops_count_every_pass(tmp_path):
    def read_figures(microbatches):
        flag = f"--prof-predict=device=h100 launch-us=3 microbatches={microbatches}"
        path = tmp_path / "report.html"
        run_tool(
            "prof-opt", shared_file("models/gpt2_train.mlir"), flag, f"--export-report=file={path}"
        )
        data = read_data(path)
        view = data["views"][0]
        calls = sum(op["calls"] for op in view["timelines"][0]["host_ops"])
        assert data["estimate"]["host_us"] == 3 * calls
        return view["phases"]["per_step_ms"] | {"calls": calls}

    # The first two are short enough to be drawn whole.
    two, three, many = map(read_figures, (2, 3, 2048))
    assert many == pytest.approx(
        {key: two[key] + 2046 * (three[key] - two[key]) for key in two}, rel=5e-3
    )


def test_a_recordings_critical_path_and_host_ops(show, starved_report):
    page = show(starved_report)
    path = read_track(page, 0)
    assert sum(end - start for start, end, kind in path if kind == "Input") == pytest.approx(
        400, 0.01
    )
    assert sum(end - start for start, end, _ in path) == pytest.approx(1000, 0.01)
    page.get_by_role("button", name="Stretch").click()
    read_axis = "own => { const { min, max } = Chart.getChart(own).scales.x; return [min, max]; }"
    assert chart(page, "Timeline").evaluate(read_axis) == [250, 750]
    assert cells(page, "Host ops")[0][1:] == ["1", "400 µs", "400 µs"]


def test_a_predicted_critical_path_has_no_holes(show, tmp_path):
    module = shared_file("models/gpt_data_parallel_8.mlir")
    report = report_module(module, tmp_path, "--fit-comm-cost=cluster=dgx-h100")
    path, step = read_track(show(report), 0), read_data(report)["estimate"]
    assert sum(end - start for start, end, _ in path) == pytest.approx(step["step_time_us"], 0.01)
    waits = sum(end - start for start, end, kind in path if kind == "Communication")
    assert waits >= 0.99 * step["exposed_communication_us"]


def test_a_pipelines_stages(show, tmp_path):
    (module := tmp_path / "decoder.mlir").write_text(Decoder(layers=4).export())
    step = "--prof-predict=device=h100 cluster=dgx-h100 pipeline-stages=2 microbatches=2"
    run_tool("prof-opt", module, step, f"--export-report=file={tmp_path}/r.html", "-o", os.devnull)
    page = show(tmp_path / "r.html")
    assert [row[0] for row in cells(page, "Stages")] == ["0", "1"]
    expect(figure(page, "Bubble")).to_be_visible()
    assert_no_broken_numbers(page)


def test_plans_side_by_side(show, tmp_path):
    for device in "a100", "h100":
        run_tool("prof-opt", BLOCK, f"--prof-predict=device={device}", "-o", tmp_path / device)
    names = "--name", HOSTILE_NAMES[0], "--name", HOSTILE_NAMES[1]
    run_tool("prof-diff", tmp_path / "a100", tmp_path / "h100", *names, "-o", tmp_path / "p.html")
    page = show(tmp_path / "p.html")
    expect(page.locator(".next-step")).to_contain_text(f"is that of {HOSTILE_NAMES[1]}")
    assert ["Device", "a100", "h100"] in cells(page, "Plans")
    older, newer = marks(chart(page, "Steps"))
    assert older["width"] > newer["width"]
    assert_no_broken_numbers(page)
    assert_nothing_was_injected(page)


def test_graph_pans_and_zooms(show, block_report):
    page = show(block_report)
    frame, node = page.locator("#graph .canvas"), page.locator("#graph .node").first
    page.get_by_role("button", name="Fit").click()
    frame.hover()
    fitted, area = node.bounding_box(), frame.bounding_box()
    x, y = area["x"] + area["width"] / 2, area["y"] + area["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 60, y - 40)
    page.mouse.up()
    page.mouse.move(x, y)
    dragged = node.bounding_box()
    assert (dragged["x"] - fitted["x"], dragged["y"] - fitted["y"]) == pytest.approx(
        (60, -40), 0.02
    )

    drawing = frame.locator("svg")
    before = drawing.get_attribute("viewBox")
    page.mouse.wheel(0, -300)
    expect(drawing).not_to_have_attribute("viewBox", before)
    assert node.bounding_box()["width"] > 1.5 * fitted["width"]

    for button, scale in ("Fit", 1), ("Zoom in", 1.5), ("Zoom out", 1), ("Zoom out", 1 / 1.5):
        page.get_by_role("button", name=button).click()
        assert node.bounding_box()["width"] == pytest.approx(scale * fitted["width"], rel=0.05)


def test_narrow_window_does_not_scroll_sideways(show, block_report):
    page = show(block_report)
    page.set_viewport_size({"width": 400, "height": 800})
    expect(chart(page, "Roofline")).to_have_attribute("width", re.compile(r"^3\d\d$"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def assert_nothing_was_injected(page):
    assert page.title() != "broken"
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator("script")).to_have_count(3)


def test_names_from_a_trace_stay_text(show, tmp_path):
    trace = Kineto().step(0, 1000)
    for index, name in enumerate(HOSTILE_NAMES):
        trace.kernel(name, 100 * index, 100 * index + 90 - index, launch=0)
    page = show(report_trace(trace.save(tmp_path / "<img src=x>&'.json"), tmp_path))
    expect(page.locator("h1")).to_contain_text("<img src=x>&'")
    assert names(page).all_text_contents() == list(HOSTILE_NAMES)
    for index, name in enumerate(HOSTILE_NAMES):
        expect(hover(page, names(page).nth(index))).to_contain_text(name)
    assert_nothing_was_injected(page)


def test_names_from_a_module_stay_text(show, tmp_path):
    module = tmp_path / "hostile.mlir"
    module.write_text(make_module(HOSTILE_NAMES))
    page = show(report_module(module, tmp_path))
    scopes = page.locator("#ops td:nth-child(2)").all_text_contents()
    # A scope is a path, whose empty parts are dropped.
    assert {name.strip("/") for name in HOSTILE_NAMES} <= set(scopes)
    expect(page.locator("#graph svg")).to_contain_text("<!--<script>")
    assert_nothing_was_injected(page)


def zeroed(value):
    if isinstance(value, dict):
        return {key: zeroed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [zeroed(item) for item in value]
    return 0 if isinstance(value, int | float) else value


def test_any_part_may_be_missing_empty_or_zero(show, block_report, tmp_path):
    data = read_data(block_report)
    variants = [data | {key: None} for key in data if key != "title"]
    empty = {"views": [], "ops": {"rows": []}, "ceilings": {}, "memory": [], "graph": ""}
    for variant in *variants, data | empty, zeroed(data), {"title": data["title"]}:
        text = json.dumps(variant).replace("<", "\\u003c")
        path = tmp_path / "variant.html"
        path.write_text(text.join(DATA.split(block_report.read_text())))
        page = show(path)
        expect(page.locator("h1")).to_have_text(data["title"])
        assert ("graph" in sections(page)) == bool(variant.get("graph"))
        assert_no_broken_numbers(page)
        page.close()


def test_table_of_100000_ops(show, tmp_path):
    page = show(export_report(100_000, tmp_path))
    search, scopes = page.get_by_role("searchbox"), page.locator("#ops td:nth-child(2)")
    search.fill("layer_")
    expect(page.get_by_role("status")).to_contain_text(re.compile("^100,000 "))
    assert scopes.count() < 100
    header(page, "Scope").click()
    expect(scopes.first).to_have_text("layer_000/op_000000")
    page.get_by_role("region", name="Ops").press("End")
    expect(scopes.last).to_have_text("layer_099/op_099999")
    search.fill("op_054321")
    expect(scopes).to_have_text(["layer_054/op_054321"])
