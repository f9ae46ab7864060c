"use strict";

// Elements. Strings become text nodes, so that no name is ever read as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}
const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const hint = (text) => html("p", { class: "hint" }, text);

function swatch(color, shape = "") {
  const node = html("span", { class: `swatch ${shape}` });
  node.style.color = color;
  return node;
}

function legend(items) {
  const entry = ({ name, color, shape, detail }) =>
    html("li", {}, swatch(color, shape), name, detail && html("span", { class: "hint" }, detail));
  return html("ul", { class: "legend" }, items.filter(Boolean).map(entry));
}

// A column is [title, a function from a row to its cell, whether that is a number].
function plainTable(name, columns, rows) {
  const style = (isNumber) => ({ class: isNumber ? "number" : "" });
  return html("div", { class: "plain", tabindex: 0, role: "region", "aria-label": name },
    html("table", {},
      html("thead", {}, html("tr", {}, columns.map(([title, , isNumber]) =>
        html("th", { scope: "col", ...style(isNumber) }, title)))),
      html("tbody", {}, rows.map((row) => html("tr", {}, columns.map(([, get, isNumber]) =>
        html("td", style(isNumber), get(row))))))));
}

function button(text, name, act) {
  const node = html("button", { type: "button", "aria-label": name }, text);
  node.addEventListener("click", act);
  return node;
}

const prose = (text) => text.split("`").map((part, i) => (i % 2 ? html("code", {}, part) : part));

// Numbers.

const NONE = "–";
const sum = (items, get) => items.reduce((total, item) => total + (get(item) || 0), 0);
const most = (items, get) => items.reduce((top, item) => Math.max(top, get(item)), -Infinity);
const least = (items, get) => items.reduce((low, item) => Math.min(low, get(item)), Infinity);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const digits = (value) => String(Number(value.toPrecision(value >= 1000 ? 4 : 3)));
// A kernel's runs in a step are a mean, so not always whole.
const count = (value) =>
  value == null ? NONE : String(Number(value.toFixed(2))).replace(/\B(?=(\d{3})+\b)/g, ",");
const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (part, whole = 100) =>
  part != null && whole > 0 ? `${((100 * part) / whole).toFixed(1)}%` : NONE;
const shorten = (text, limit) =>
  text.length > limit ? `${[...text].slice(0, Math.max(1, limit - 1)).join("")}…` : text;

// A formatter, whose `unit` gives the size and name of the unit that suits a value.
function quantity(base, names, smallest = 1) {
  const unit = (value) => {
    const power = Math.floor(Math.log((value || 1) / smallest) / Math.log(base) + 1e-9);
    const index = clamp(power || 0, 0, names.length - 1);
    return [smallest * base ** index, names[index]];
  };
  const format = (value) => {
    if (!Number.isFinite(value)) return NONE;
    const [size, name] = unit(value);
    return `${digits(value / size)} ${name}`;
  };
  return Object.assign(format, { unit });
}
const metric = (name) => quantity(1000, ["", ..."kMGTPE"].map((prefix) => prefix + name));
const time = quantity(1000, ["ns", "µs", "ms", "s"], 1e-3);
const bytes = quantity(1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
const flops = metric("FLOP");
const flopRate = metric("FLOP/s");
const byteRate = metric("B/s");

// Tooltips: a title, then rows of [name, value, colour].

const tooltip = document.getElementById("tooltip");
const hideTooltip = () => (tooltip.hidden = true);
addEventListener("keydown", (event) => event.key === "Escape" && hideTooltip());

function showTooltip(x, y, [title, ...rows]) {
  const line = ([name, value, color]) => html("div", {},
    html("span", {}, color && swatch(color), name), html("span", {}, shorten(value, 300)));
  tooltip.replaceChildren(html("b", {}, shorten(title, 400)), ...rows.filter(Boolean).map(line));
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const fits = x + width + 20 < document.documentElement.clientWidth;
  tooltip.style.left = `${Math.max(4, fits ? x + 14 : x - width - 14)}px`;
  tooltip.style.top = `${Math.max(4, y + height + 20 < innerHeight ? y + 14 : y - height - 14)}px`;
}

function withTooltip(node, describe) {
  for (const type of ["pointermove", "pointerdown"])
    node.addEventListener(type, (at) => {
      const lines = describe(at);
      if (lines) showTooltip(at.clientX, at.clientY, lines);
      else hideTooltip();
    });
  node.addEventListener("pointerleave", hideTooltip);
  return node;
}

// What the programs wrote.

const data = JSON.parse(document.getElementById("data").textContent);
const estimate = data.estimate;
const views = (data.views ?? []).map((view) => ({ ...view, runs: view.steps?.runs ?? [], run: 0 }));
const isPredicted = (view) => view.kind === "predicted";
const currentRun = (view) => view.runs[view.run] ?? view.steps ?? {};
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
