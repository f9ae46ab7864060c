// The sections. Each gives its content, or nothing if it has no data.

const data = JSON.parse(document.getElementById("data").textContent);
const estimate = data.estimate;
const ops = (data.ops?.rows ?? []).map(readOp);
const views = (data.views ?? []).map((view) => ({ ...view, runs: view.steps?.runs ?? [], run: 0 }));

// Paul Tol's colours, which stay apart with colour blindness.
const STEP_COLUMNS = [
  ["device_compute_ms", "Device compute", "#4477aa"],
  ["device_to_device_ms", "Device to device", "#88ccee"],
  ["device_collectives_ms", "Exposed collectives", "#aa4499"],
  ["host_compute_ms", "Host compute", "#ddcc77"],
  ["kernel_launch_ms", "Kernel launch", "#117733"],
  ["input_ms", "Input", "#ee7733"],
  ["output_ms", "Output", "#44aa99"],
  ["compile_ms", "Compile", "#332288"],
  ["other_ms", "Other", "#c4c8cd"],
];
const TOPICS = {
  input: "Input", output: "Output", kernel_launch: "Kernel launch",
  device_collectives: "Collectives", compile: "Compilation", all_other: "Other time",
};
const LEVELS = { host: "high", high: "high", both: "moderate", moderate: "moderate" };

const isPredicted = (view) => view.kind === "predicted";
const currentRun = (view) => view.runs[view.run] ?? view.steps ?? {};
const atLeast = (text) => (estimate?.lower_bound ? `at least ${text}` : text);
const prose = (text) => text.split("`").map((part, i) => (i % 2 ? html("code", {}, part) : part));
const rankName = ({ rank, device }) => `rank ${rank}${device == null ? "" : `, device ${device}`}`;

function eachView(draw) {
  return views.map((view) => {
    const content = draw(view)?.flat().filter(Boolean);
    const title = [views.length > 1 && (isPredicted(view) ? "Predicted" : "Recorded"),
      view.runs.length > 1 && currentRun(view).name].filter(Boolean).join(": ");
    return content?.length && html("div", { class: "view" }, title && html("h3", {}, title), content);
  });
}

function figure(name, value, detail, isAlarming) {
  return html("div", { class: isAlarming ? "figure alarm" : "figure" }, html("dt", {}, name),
    html("dd", { class: "value" }, value), detail && html("dd", { class: "hint" }, detail));
}

function estimateFigures() {
  const { step_time_us: step, peak_memory_bytes: peak, device_memory_bytes: capacity } = estimate;
  const { communication_us: communication, exposed_communication_us: exposed } = estimate;
  const overflows = capacity > 0 && peak > capacity;
  return html("dl", { class: "figures" },
    figure("Predicted step", atLeast(time(step)), `${time(estimate.serial_us)} with no overlap`),
    figure("Compute", time(estimate.compute_us), `${percent(estimate.compute_us, step)} of the step`),
    communication > 0 && figure("Exposed communication", time(exposed),
      `of ${time(communication)}; ${percent(communication - exposed, communication)} is hidden`),
    figure("Critical path", time(estimate.critical_path_us), "the longest chain of ops"),
    peak != null && figure("Predicted peak memory", bytes(peak), capacity > 0 && (overflows
      ? `does not fit in ${bytes(capacity)}` : `${percent(peak, capacity)} of ${bytes(capacity)}`),
    overflows));
}

function summaryFigures(view, summary) {
  const { step_ms: step, straggler } = summary;
  return html("dl", { class: "figures" },
    step && figure(isPredicted(view) ? "Predicted step" : "Step time", time(1e3 * step.mean),
      summary.steps > 1 ? `± ${time(1e3 * step.stddev)} over ${count(summary.steps)} steps` : "1 step"),
    step && summary.device_span_ms > 0 && figure("Device compute",
      percent(summary.device_compute_ms.mean, step.mean), "of the step"),
    summary.idle_percent != null &&
      figure("Device idle", percent(summary.idle_percent), "from its first op to its last"),
    summary.overlap_percent != null &&
      figure("Overlap", percent(summary.overlap_percent), "of communication is hidden"),
    straggler && figure("Straggler",
      summary.missing_ranks ? "unknown" : straggler.matters ? rankName(straggler) : "none",
      `${straggler.matters && !summary.missing_ranks ? "" : `${rankName(straggler)}: `}${time(1e3 * straggler.own_ms)} of ` +
      `own work against ${time(1e3 * straggler.others_ms)}`, straggler.matters));
}

function verdictList(bottlenecks) {
  const topics = (level) => Object.keys(TOPICS)
    .filter((topic) => bottlenecks[topic] && LEVELS[bottlenecks[topic]] === level);
  const item = (level, ...text) =>
    html("li", {}, html("span", { class: `level ${level}` }, level), html("span", {}, ...text));
  const items = ["high", "moderate"].flatMap((level) => topics(level).map((topic) => {
    const advice = bottlenecks.advice?.[topic] ?? "";
    return item(level, html("b", {}, `${TOPICS[topic]}. `),
      advice === bottlenecks.next_step ? "See above." : prose(advice));
  }));
  const fine = topics(undefined).map((topic) => TOPICS[topic]).join(" · ");
  return html("ul", { class: "verdicts" }, items, fine && item("fine", fine));
}

function changeList(changes = []) {
  return changes.length > 1 && html("ul", { class: "changes" }, changes.map((advice) =>
    html("li", {}, html("b", {}, time(1e3 * advice.saves_ms)),
      html("span", {}, advice.finding, " ", prose(advice.change)))));
}

function runChooser(view) {
  const select = html("select", {}, view.runs.map((run) => html("option", {}, run.name)));
  select.addEventListener("change", () => {
    view.run = select.selectedIndex;
    for (const [id, , draw] of SECTIONS.slice(0, 3)) {
      const section = document.getElementById(id);
      section.replaceChildren(section.firstChild, ...draw().filter(Boolean));
      section.hidden = section.children.length < 2;
    }
    paintCharts();
  });
  return html("label", { class: "controls run" }, `Run (of ${view.runs.length})`, select);
}

function verdictSection() {
  const content = eachView((view) => {
    const { summary, bottlenecks, advice, ranks = [] } = currentRun(view);
    const [first] = ranks;
    return [
      bottlenecks?.next_step && html("p", { class: "next-step" }, prose(bottlenecks.next_step)),
      isPredicted(view) && estimate ? estimateFigures() : summary && summaryFigures(view, summary),
      changeList(advice),
      summary?.steps > 0 && bottlenecks && verdictList(bottlenecks),
      first && !isPredicted(view) && hint(
        `${first.producer} on ${first.device_model || first.hardware}, ` +
        `${plural(ranks.length, "timeline")}. Steps: ${first.step_basis}.`),
    ];
  });
  return [...content, estimate && !views.some(isPredicted) && estimateFigures()];
}

function stepBar(name, title, getMs, flag) {
  const parts = STEP_COLUMNS.map(([key, name, color]) => ({ name, color, value: 1e3 * getMs(key) }));
  const total = sum(parts, (part) => part.value);
  const describe = () => [title, ["Step", time(total)],
    ...parts.map(({ name, color, value }) =>
      value > 0 && [name, `${time(value)} (${percent(value, total)})`, color]),
    flag && ["Flagged", flag]];
  return { name, parts, describe, text: time(total), flagged: Boolean(flag) };
}

function stepBars(view) {
  const run = currentRun(view);
  return (view.steps?.steps ?? [])
    .filter((step) => view.runs.length < 2 || step.run === run.name)
    .map((step) => {
      const rank = run.ranks?.length > 1 ? `${rankName(step)}: ` : "";
      const name = rank + step.name.replace(/^ProfilerStep/, "");
      return stepBar(name, rank + step.name, (key) => step[key], step.flag);
    });
}

function stepsSection() {
  // One scale, so that a recording and a prediction can be compared by eye.
  const axis = linearAxis("Time", most(views.flatMap(stepBars), barLength), time);
  return eachView((view) => {
    const bars = stepBars(view);
    if (!bars.length) return null;
    const { summary } = currentRun(view);
    const items = STEP_COLUMNS.map(([key, name, color], index) => {
      const mean = summary?.[key]?.mean;
      const detail = mean != null && `${time(1e3 * mean)}, ${percent(mean, summary.step_ms.mean)}`;
      return bars.some((bar) => bar.parts[index].value > 0) && { name, color, detail };
    });
    const flagged = bars.filter((bar) => bar.flagged).length;
    const isLeftOut = summary?.steps < bars.length;
    const means = view.runs.filter((run) => run.summary.steps > 0).map((run) =>
      stepBar(run.name.split("/").at(-1), run.name, (key) => run.summary[key].mean));
    return [
      legend([...items, flagged && {
        name: "Flagged", color: "#1c2530", shape: "dashed",
        detail: plural(flagged, "step") + (isLeftOut ? ", left out of the means" : ""),
      }]),
      (bars.length > 12 ? columnChart : rowChart)("Steps", bars, axis),
      means.length > 1 && [html("h3", {}, "The mean step of each run"),
        legend(STEP_COLUMNS.map(([, name, color], index) =>
          means.some((bar) => bar.parts[index].value > 0) && { name, color })),
        rowChart("Runs", means, linearAxis("Time", most(means, barLength), time))],
    ];
  });
}

function phaseChart({ entries, title }, top) {
  const total = sum(entries, (entry) => entry[1]);
  const bars = entries.map(([name, value, color]) => ({
    name, parts: [{ value, color }], text: `${time(value)}, ${percent(value, total)}`,
    describe: () => [name, [title, time(value)], ["Share", percent(value, total)]],
  }));
  return total > 0 && rowChart("Phases", bars, linearAxis(title, top, time));
}

function phasesSection() {
  const read = (view) => {
    const run = view.phases?.runs?.[view.run] ?? view.phases;
    const perStep = Object.values(run?.per_step_ms ?? {}).some((ms) => ms > 0);
    const entries = Object.entries((perStep ? run.per_step_ms : run?.phases) ?? {})
      .map(([name, ms]) => [name, 1e3 * ms, name === "other" ? "#c4c8cd" : "#4477aa"]);
    return { entries, title: perStep ? "Work in a step" : "Work in the whole trace" };
  };
  const top = most(views.flatMap((view) => read(view).entries), (entry) => entry[1]);
  const charts = eachView((view) => [phaseChart(read(view), top)]);
  const note = "Ops that run side by side all count, so the phases can add up to more than the step.";
  return charts.some(Boolean) ? [hint(note), ...charts] : [];
}

function opsSection() {
  if (!ops.length) return [];
  const total = sum(ops, (op) => op.stepUs);
  const items = [...GROUPS].map(([name, [color]]) => {
    const members = ops.filter((op) => op.group === name);
    const detail = total > 0 && percent(sum(members, (op) => op.stepUs), total);
    return members.length && { name, color, detail };
  });
  return [legend(items), ...opTable(ops)];
}

function rooflineSection() {
  const placed = ops.filter((op) => op.flops > 0 && op.bytes > 0 && op.us > 0);
  if (!placed.length) return [];
  const points = placed.map((op) => ({
    intensity: op.flops / op.bytes, rate: (1e6 * op.flops) / op.us, weight: op.stepUs ?? op.us,
    color: groupColors(op)[1], hollow: op.certainty !== "measured", op,
  }));
  const describe = ({ op, intensity }) =>
    [...describeOp(op), ["Intensity", `${digits(intensity)} FLOP/B`]];
  const peaks = Object.entries(data.ceilings?.flops_per_s ?? {})
    .filter(([, peak]) => peak > 0).sort((a, b) => b[1] - a[1]);
  const bandwidth = data.ceilings?.bytes_per_s;
  const items = [...GROUPS].map(([name, [, color]]) =>
    placed.some((op) => op.group === name) && { name, color, shape: "dot" });
  return [
    hint(`${plural(placed.length, "op")} with known work and traffic. Larger marks take more of ` +
      `the step.${bandwidth || peaks.length ? "" : " The device's ceilings are not known."}`),
    legend([...items, points.some((point) => point.hollow) &&
      { name: "hollow: estimated", color: "#6b6b6b", shape: "ring" }]),
    rooflineChart(points, describe, bandwidth, peaks),
  ];
}

function communicationSection() {
  const positive = (pairs) => (pairs ?? []).filter(([size, us]) => size > 0 && us > 0);
  const curves = (data.communication ?? [])
    .map(({ name, points, fit, used }) =>
      ({ name, points: positive(points), fit: positive(fit), used: positive(used) }))
    .filter(({ points, fit, used }) => points.length + fit.length + used.length > 0);
  if (!curves.length) return [];
  const item = (key, name, shape) =>
    curves.some((curve) => curve[key].length) && { name, shape, color: CURVE_COLORS[key] };
  return [
    legend([item("points", "Swept", "ring"), item("fit", "Fit", "stroke"),
      item("used", "This step's collectives", "diamond")]),
    html("div", { class: "grid" },
      curves.map((curve) => html("div", {}, html("h3", {}, curve.name), curveChart(curve)))),
  ];
}

function memorySection() {
  if (!data.memory?.length) return [];
  return [memoryChart(data.memory, estimate?.step_time_us ?? 0, estimate?.device_memory_bytes)];
}

function graphSection() {
  if (!data.graph) return [];
  const parsed = new DOMParser().parseFromString(data.graph, "image/svg+xml");
  const whole = parsed.documentElement.viewBox?.baseVal;
  if (parsed.querySelector("parsererror") || !whole?.width || !whole.height)
    return [hint("The graph could not be read.")];
  const drawing = document.importNode(parsed.documentElement, true);
  const frame = html("div",
    { class: "canvas", tabindex: 0, role: "group", "aria-label": "Workflow graph" }, drawing);
  let box;
  const show = (x, y, width, height) => {
    box = { x, y, width, height };
    drawing.setAttribute("viewBox", `${x} ${y} ${width} ${height}`);
  };
  const fit = () => show(whole.x, whole.y, whole.width, whole.height);
  // A small graph should not be blown up to fill the frame.
  frame.style.maxHeight = `${Math.max(240, 1.5 * whole.height)}px`;
  const pan = (dx, dy) => {
    const scale = drawing.getScreenCTM().a;
    show(box.x - dx / scale, box.y - dy / scale, box.width, box.height);
  };
  const zoom = (factor, at = { x: box.x + box.width / 2, y: box.y + box.height / 2 }) => {
    const ratio = clamp(box.width / factor, whole.width / 500, whole.width * 4) / box.width;
    show(at.x - ratio * (at.x - box.x), at.y - ratio * (at.y - box.y),
      ratio * box.width, ratio * box.height);
  };
  // A tall graph starts at its top, at a size that can be read.
  show(whole.x, whole.y, whole.width, Math.min(whole.height, Math.max(720, 0.6 * whole.width)));

  let grip = null;
  frame.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    frame.setPointerCapture(event.pointerId);
    grip = event;
  });
  frame.addEventListener("pointermove", (event) => {
    if (grip?.pointerId !== event.pointerId) return;
    pan(event.clientX - grip.clientX, event.clientY - grip.clientY);
    grip = event;
  });
  frame.addEventListener("lostpointercapture", () => (grip = null));
  frame.addEventListener("wheel", (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    const at = new DOMPoint(event.clientX, event.clientY);
    zoom(Math.exp(-pixels / 400), at.matrixTransform(drawing.getScreenCTM().inverse()));
  }, { passive: false });
  const keys = {
    "+": () => zoom(1.5), "=": () => zoom(1.5), "-": () => zoom(1 / 1.5), 0: fit,
    ArrowLeft: () => pan(80, 0), ArrowRight: () => pan(-80, 0),
    ArrowUp: () => pan(0, 80), ArrowDown: () => pan(0, -80),
  };
  frame.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
  const button = (text, name, key) => {
    const node = html("button", { type: "button", "aria-label": name }, text);
    node.addEventListener("click", keys[key]);
    return node;
  };
  return [
    html("div", { class: "controls" }, button("+", "Zoom in", "+"), button("−", "Zoom out", "-"),
      button("Fit", "Fit", "0"), hint("Drag to pan, and scroll to zoom.")),
    frame,
  ];
}

function certaintySection() {
  if (!ops.length) return [];
  const classes = [
    ["measured", "Measured", "#4477aa", "given, traced or measured"],
    ["estimated", "Estimated", "#ddcc77", "interpolated or modelled"],
    ["unknown", "Unknown", "#cc3311", "no time"],
    ["costless", "No cost of its own", "#c4c8cd", "fused or free"],
  ].map(([key, name, color, detail]) => {
    const members = ops.filter((op) => op.certainty === key);
    return { key, name, color, detail, ops: members.length, us: sum(members, (op) => op.stepUs) };
  });
  const bar = (name, field, format) => {
    const total = sum(classes, (entry) => entry[field]);
    return total > 0 && {
      name, text: format(total),
      parts: classes.map((entry) => ({ color: entry.color, value: (100 * entry[field]) / total })),
      describe: () => [name, ...classes.map((entry) => entry[field] > 0 &&
        [entry.name, `${format(entry[field])} (${percent(entry[field], total)})`, entry.color])],
    };
  };
  const total = sum(classes, (entry) => entry.us);
  const bars = [bar("Known time", "us", time), bar("Ops", "ops", count)].filter(Boolean);
  return [
    html("dl", { class: "figures" }, classes.slice(0, 3).map(({ key, name, ops, us }) =>
      key === "unknown"
        ? figure(name, plural(ops, "op"), ops > 0 && "their time is not counted", ops > 0)
        : figure(name, percent(us, total), `of the time, in ${plural(ops, "op")}`))),
    legend(classes.filter((entry) => entry.ops > 0)),
    rowChart("Certainty", bars, linearAxis("Share", 100, { unit: () => [1, "%"] })),
  ];
}

// The first three follow the chosen run.
const SECTIONS = [
  ["verdict", "Verdict", verdictSection],
  ["steps", "Steps", stepsSection],
  ["phases", "Phases", phasesSection],
  ["ops", "Ops", opsSection],
  ["roofline", "Roofline", rooflineSection],
  ["communication", "Communication", communicationSection],
  ["memory", "Memory", memorySection],
  ["graph", "Graph", graphSection],
  ["certainty", "Measured, estimated or unknown", certaintySection],
];

function drawPage() {
  const main = document.querySelector("main");
  document.title = `${data.title} · prof`;
  document.getElementById("title").textContent = data.title;
  document.getElementById("subtitle").textContent = data.subtitle ?? "";
  if (data.notes?.length)
    main.append(html("ul", { id: "notes" }, data.notes.map((note) => html("li", {}, note))));
  main.append(...views.filter((view) => view.runs.length > 1).map(runChooser));
  for (const [id, title, draw] of SECTIONS) {
    const content = draw().filter(Boolean);
    const section = html("section", { id }, html("h2", {}, title), content);
    section.hidden = !content.length;
    main.append(section);
    if (content.length) document.querySelector("nav").append(html("a", { href: `#${id}` }, title));
  }
  if (!main.querySelector("section:not([hidden])")) main.append(hint("There is nothing to show."));
  paintCharts();
  addEventListener("resize", paintCharts);
}

drawPage();
