// What all charts share. Chart.js draws them.

Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, color: "#44505c", events: [] });
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.borderColor = "#e9edf1";
Chart.defaults.plugins.legend.display = false;
Chart.defaults.plugins.tooltip.enabled = false;

// A chart needs its size, so it is drawn once it is in the page.
const undrawn = [];
const drawCharts = () => undrawn.splice(0).forEach((draw) => draw());

// `describe` takes a point of the data, and gives its tooltip.
function chart(name, height, config, describe, search = { intersect: true }) {
  const canvas = html("canvas", { role: "img", "aria-label": name });
  const frame = html("div", { class: "chart" }, canvas);
  frame.style.height = `${height}px`;
  undrawn.push(() => frame.isConnected && new Chart(canvas, config));
  withTooltip(canvas, (event) => {
    const drawn = Chart.getChart(canvas);
    const [found] = drawn.getElementsAtEventForMode(event, "nearest", search, false);
    return found && describe(drawn.data.datasets[found.datasetIndex].data[found.index]);
  });
  return frame;
}

const axisTitle = (text) => ({ display: true, text });

// Its ticks are round in the unit that suits `top`.
function linearAxis(title, top, format) {
  const [size, unit] = format.unit(top > 0 ? top : 1);
  const rough = (top > 0 ? top : 1) / size / 8;
  const power = 10 ** Math.floor(Math.log10(rough));
  const stepSize = size * power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  return {
    type: "linear", min: 0, suggestedMax: top, title: axisTitle(`${title} (${unit})`),
    ticks: { stepSize, maxRotation: 0, callback: (value) => digits(value / size) },
  };
}

// With a tick at each power of `base`, and at least two of them.
function logAxis(title, low, high, format, base = 10) {
  const log = (value) => Math.log(value) / Math.log(base);
  const last = log(high * 1.5);
  const first = Math.min(log(low / 1.5), Math.floor(last) - 1);
  const powers = Array.from({ length: Math.floor(last) - Math.ceil(first) + 1 },
    (_, i) => ({ value: base ** (Math.ceil(first) + i) }));
  return {
    type: "logarithmic", min: base ** first, max: base ** last, title: axisTitle(title),
    afterBuildTicks: (axis) => (axis.ticks = powers.map((tick) => ({ ...tick }))),
    ticks: { maxRotation: 0, autoSkipPadding: 12, callback: (value) => format(value) },
  };
}

const nameAxis = (names) => ({
  type: "category", labels: names.map((_, index) => `${index}`), grid: { display: false },
  ticks: {
    maxRotation: 0, autoSkipPadding: 4,
    callback(index) { return shorten(names[index], Math.floor(this.chart.width / 20)); },
  },
});

const line = (points, borderColor, more = {}) =>
  ({ data: points, showLine: true, borderColor, borderWidth: 1.5, pointRadius: 0, pointHitRadius: 0, ...more });

// A bar is {name, parts: [{name, value, color}], flag}, and all have the same parts.

const barLength = (bar) => sum(bar.parts, (part) => part.value);

function describeBar(bar, format) {
  const total = barLength(bar);
  return [bar.title ?? bar.name, ["In all", format(total)],
    ...bar.parts.map(({ name, value, color }) => value > 0 && name &&
      [name, `${format(value)} (${percent(value, total)})`, color]),
    bar.flag && ["Flagged", bar.flag]];
}

function barChart(name, bars, title, format, { top = most(bars, barLength), isUpright = false } = {}) {
  const [across, along] = isUpright ? ["x", "y"] : ["y", "x"];
  const datasets = bars[0].parts.map((_, part) => ({
    data: bars.map((bar, index) => ({ [across]: `${index}`, [along]: bar.parts[part].value, bar })),
    backgroundColor: bars.map((bar) => bar.parts[part].color + (bar.flag ? "50" : "")),
    categoryPercentage: 0.9, inflateAmount: 0,
  }));
  const scales = {
    [across]: { ...nameAxis(bars.map((bar) => bar.name)), stacked: true },
    [along]: { ...linearAxis(title, top, format), stacked: true },
  };
  return chart(name, isUpright ? 300 : 62 + (bars.length > 3 ? 26 : 36) * bars.length,
    { type: "bar", data: { datasets }, options: { indexAxis: across, scales } },
    ({ bar }) => describeBar(bar, format), { axis: across, intersect: false });
}

const partLegend = (bars) => legend(bars[0].parts.map(({ name, color }, index) =>
  bars.some((bar) => bar.parts[index].value > 0) && { name, color }));

// For a table's cell: parts of a bar whose full width is `whole`.
function inlineBar(parts, whole) {
  return html("div", { class: "inline-bar" }, parts.map(({ value, color }) => {
    const part = html("span");
    Object.assign(part.style, { width: `${whole > 0 ? (100 * value) / whole : 0}%`, background: color });
    return part;
  }));
}
