// Where the time goes: layers, kernels, their roofline, and collectives.

const ops = (data.ops?.rows ?? []).map(readOp);
// With equal ones merged.
const kernels = (data.kernels ?? []).map(readOp);

function layerParts(row) {
  const parts = ["forward", "recompute", "backward"].map((pass) => ({ ...KINDS[pass], value: row[`${pass}_us`] }));
  const rest = row.time_us - sum(parts, (part) => part.value);
  return [...parts, { name: "Other", color: KINDS.compute.color, value: rest > 1e-6 * row.time_us ? rest : 0 }];
}

function layerName({ name, depth }) {
  const node = html("span", {}, name);
  node.style.paddingLeft = `${18 * depth}px`;
  return node;
}

function timeSection() {
  const { rows = [], total_us: total = sum(kernels, (op) => op.stepUs) } = data.layers ?? {};
  if (!kernels.length && !rows.length) return [];
  const bars = rows.map((row) => ({ parts: layerParts(row) }));
  return [
    hint(`Shares are of the ops' ${time(total)} before overlap. A layer holds those below it, with all its repeats.`),
    rows.length && partLegend(bars),
    rows.length && plainTable("Layers", [
      ["Layer", layerName],
      ["Share", (row) => percent(row.time_us, total), true],
      ["Time", (row) => time(row.time_us), true],
      ["", (row) => inlineBar(layerParts(row), total)],
    ], rows),
    kernels.length && html("h3", {}, "The costliest kernels, with equal ones merged"),
    kernels.length && plainTable("Kernels", [
      ["Op", (op) => [swatch(groupColors(op)[0]), op.name]],
      ["Where", (op) => op.scope],
      ["Pass", (op) => op.pass],
      ["Share", (op) => percent(op.stepUs, total), true],
      ["Runs", (op) => count(op.executions), true],
      ["Each", (op) => time(op.us), true],
      ["Rate", (op) => (["contraction", "convolution"].includes(op.group)
        ? flopRate((1e6 * op.flops) / op.us) : byteRate((1e6 * op.bytes) / op.us || null)), true],
    ], kernels.slice(0, 10)),
  ];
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

// The roofs that bound the points, and the lowest one above them all.
function listRoofs(points) {
  const types = new Map();
  for (const [type, peak] of Object.entries(data.ceilings?.flops_per_s ?? {}))
    if (peak > 0) types.set(peak, [...(types.get(peak) ?? []), type]);
  const peaks = [...types.keys()].sort((a, b) => a - b);
  const above = (point) => peaks.find((peak) => peak >= point.y) ?? peaks.at(-1);
  const multiplying = points.filter(({ op }) => ["contraction", "convolution"].includes(op.group));
  const [fastest] = [...(multiplying.length ? multiplying : points)].sort((a, b) => b.y - a.y);
  const needed = new Set([fastest, ...multiplying.slice(0, 1)].map(above));
  return peaks.filter((peak) => needed.has(peak)).map((peak) => [types.get(peak).join(", "), peak]);
}

// The lowest points would only stretch the axes, for as long as they take under `spareUs`.
function dropOutliers(points, spareUs) {
  for (const axis of ["x", "y"]) {
    let droppedUs = 0;
    const dropped = new Set(points.slice(1).sort((a, b) => a[axis] - b[axis])
      .filter(({ op }) => (droppedUs += op.stepUs) < spareUs));
    points = points.filter((point) => !dropped.has(point));
  }
  return points;
}

function rooflineSection() {
  const placed = kernels.filter((op) => op.flops > 0 && op.bytes > 0 && op.stepUs > 0 && op.group !== "communication");
  const total = sum(placed, (op) => op.stepUs);
  if (!(total > 0)) return [];
  const points = dropOutliers(placed.slice(0, 300).map((op) => ({
    x: op.flops / op.bytes, y: (1e6 * op.flops) / op.us, r: 3 + 14 * Math.sqrt(op.stepUs / placed[0].stepUs), op,
  })), 0.015 * total);
  const shown = points.map(({ op }) => op);
  const bandwidth = data.ceilings?.bytes_per_s;
  const roofs = bandwidth > 0 ? listRoofs(points) : [];
  const xs = [...points.map(({ x }) => x), ...roofs.map(([, peak]) => peak / bandwidth)];
  const ys = [...points.map(({ y }) => y), ...roofs.map(([, peak]) => peak)];
  const x = logAxis("Arithmetic intensity (FLOP per byte)", Math.min(...xs), Math.max(...xs), digits);
  const y = logAxis("Throughput (FLOP/s)", Math.min(...ys), 1.2 * Math.max(...ys),
    (value) => flopRate(value).replace("FLOP/s", ""));
  const ROOF_COLORS = ["#1c2530", "#c2381f"];
  const top = roofs.at(-1)?.[1];
  const lines = roofs.map(([, peak], index) =>
    line([{ x: peak / bandwidth, y: peak }, { x: x.max, y: peak }], ROOF_COLORS[index], { borderDash: [6, 3] }));
  if (top) lines.push(line([{ x: x.min, y: x.min * bandwidth }, { x: top / bandwidth, y: top }], "#1c2530"));
  const marks = {
    type: "bubble", data: points,
    borderColor: shown.map((op) => groupColors(op)[1]),
    backgroundColor: shown.map((op) => groupColors(op)[1] + (op.certainty === "measured" ? "c0" : "28")),
  };
  return [
    hint(`${plural(shown.length, "kernel")}, with ${percent(sum(shown, (op) => op.stepUs), total)} of the time ` +
      `that has known work. Larger marks take more of the step.${top ? "" : " The device's ceilings are not known."}`),
    legend([
      ...[...GROUPS].map(([name, [, color]]) => shown.some((op) => op.group === name) && { name, color, shape: "dot" }),
      shown.some((op) => op.certainty !== "measured") && { name: "hollow: estimated", color: "#6b6b6b", shape: "ring" },
      top && { name: `memory: ${byteRate(bandwidth)}`, color: "#1c2530", shape: "stroke" },
      ...roofs.map(([types, peak], index) =>
        ({ name: `${types}: ${flopRate(peak)}`, color: ROOF_COLORS[index], shape: "dashes" })),
    ]),
    chart("Roofline", 400, { type: "scatter", data: { datasets: [marks, ...lines] }, options: { scales: { x, y } } },
      ({ op, x: intensity }) => op && [...describeOp(op), ["Intensity", `${digits(intensity)} FLOP/B`]]),
  ];
}

const CURVE_MARKS = {
  used: { name: "In this step", color: "#e66100", shape: "diamond" },
  points: { name: "Swept", color: "#7b4f9d", shape: "ring" },
  fit: { name: "Fit", color: "#7b4f9d", shape: "stroke" },
};

function curveChart(curve) {
  const read = (key) => (curve[key] ?? []).filter(([x, y]) => x > 0 && y > 0)
    .map(([x, y]) => ({ x, y, name: CURVE_MARKS[key].name }));
  const all = Object.keys(CURVE_MARKS).flatMap(read);
  if (!all.length) return null;
  const range = (key) => [least(all, (point) => point[key]), most(all, (point) => point[key])];
  const datasets = [
    { data: read("used"), pointStyle: "rectRot", pointRadius: 6, backgroundColor: CURVE_MARKS.used.color },
    { data: read("points"), borderColor: CURVE_MARKS.points.color, backgroundColor: "#fff" },
    line(read("fit"), CURVE_MARKS.fit.color),
  ];
  const scales = { x: logAxis("Size", ...range("x"), bytes, 32), y: logAxis("Time", ...range("y"), time) };
  return html("div", {}, html("h3", {}, curve.name),
    chart(curve.name, 260, { type: "scatter", data: { datasets }, options: { scales } },
      ({ name, x, y }) => [name, ["Size", bytes(x)], ["Time", time(y)]]));
}

function communicationSection() {
  const collectives = kernels.filter((op) => op.group === "communication");
  const curves = (data.communication ?? []).map(curveChart).filter(Boolean);
  const isRewritten = estimate?.communication_us < 0.9 * sum(collectives, (op) => op.stepUs);
  return [
    isRewritten && hint(`These are as the program has them. In one device's step, which may combine them, they take ${time(estimate.communication_us)}.`),
    collectives.length && plainTable("Collectives", [
      ["Collective", (op) => op.name],
      ["Where", (op) => op.scope],
      ["Size", (op) => bytes(op.bytes), true],
      ["Runs", (op) => count(op.executions), true],
      ["Each", (op) => time(op.us), true],
      ["Together", (op) => time(op.stepUs), true],
      ["Rests on", (op) => op.basis || op.source],
    ], collectives.slice(0, 8)),
    curves.length && legend(Object.values(CURVE_MARKS)),
    curves.length && html("div", { class: "grid" }, curves),
  ];
}
