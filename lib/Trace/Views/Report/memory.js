// Memory over the step, and what is in its peak.

const ROLES = {
  parameters: "#4477aa", gradients: "#88ccee", optimizer_state: "#332288", activations: "#ee7733",
  inputs: "#ddcc77", communication: "#aa4499", workspaces: "#44aa99", fragmentation: "#c4c8cd",
};
const roleName = (role) => role.replace("_", " ");

const peakBar = (name, step) => ({
  name,
  parts: Object.entries(ROLES).map(([role, color]) =>
    ({ name: roleName(role), color, value: step.peak_memory.bytes_by_role[role] ?? 0 })),
});

function memoryChart(samples, endUs, capacity) {
  const points = samples.map(([x, y, scope]) => ({ x, y, scope }));
  const peak = points.reduce((top, point) => (point.y > top.y ? point : top));
  const end = Math.max(endUs, points.at(-1).x);
  const showsCapacity = capacity > 0 && capacity <= 2 * peak.y;
  const datasets = [
    { data: [peak], pointRadius: 5, backgroundColor: "#e66100", clip: false },
    line([...points, { ...points.at(-1), x: end }], "#4477aa", { stepped: true, fill: "origin", backgroundColor: "#4477aa30" }),
    showsCapacity && line([0, end].map((x) => ({ x, y: capacity })), "#a3301c", { borderDash: [6, 4] }),
  ].filter(Boolean);
  const scales = {
    x: { ...linearAxis("Time in the predicted step", end, time), max: end || 1 },
    y: linearAxis("Memory", 1.05 * Math.max(peak.y, showsCapacity ? capacity : 0), bytes),
  };
  Object.assign(scales.x.ticks, { includeBounds: false, stepSize: undefined });
  return [
    legend([{ name: `Tensors' peak: ${bytes(peak.y)}`, color: "#e66100", shape: "dot" },
      showsCapacity && { name: `Device: ${bytes(capacity)}`, color: "#a3301c", shape: "dashes" }]),
    chart("Memory over the step", 260, { type: "scatter", data: { datasets }, options: { scales } },
      ({ x, y, scope }) => [bytes(y), ["From", time(x)], scope && ["At", scope]], { axis: "x", intersect: false }),
  ];
}

function peakContents() {
  const bar = peakBar("Peak", estimate);
  const total = barLength(bar);
  return total > 0 ? [
    html("h3", {}, "What is in the peak"),
    inlineBar(bar.parts, total),
    legend(bar.parts.map(({ name, color, value }) =>
      value > 0 && { name, color, detail: `${bytes(value)}, ${percent(value, total)}` })),
    plainTable("Largest tensors", [
      ["Role", ({ role }) => [swatch(ROLES[role]), roleName(role)]],
      ["Made by", ({ scope }) => scope],
      ["Type", ({ type }) => type],
      ["Count", (row) => count(row.count), true],
      ["Size", (row) => bytes(row.bytes), true],
    ], estimate.peak_memory.largest),
  ] : [];
}

function memorySection() {
  return [
    ...(data.memory?.length ? memoryChart(data.memory, estimate?.step_time_us ?? 0, estimate?.device_memory_bytes) : []),
    ...(estimate ? peakContents() : []),
  ];
}
