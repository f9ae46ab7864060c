// The op table. Only the rows in view exist as elements.

// Each group's fill, as in the graph, and a darker colour for small marks.
const GROUPS = new Map([
  ["contraction", ["#9ecae1", "#2171b5"]],
  ["convolution", ["#a1d99b", "#1b7f5c"]],
  ["loop kernel", ["#fdd49e", "#e08a00"]],
  ["communication", ["#d4b9da", "#7b4f9d"]],
  ["transfer", ["#fcbba1", "#c2381f"]],
  ["control", ["#d9d9d9", "#6b6b6b"]],
]);
const groupColors = (op) => GROUPS.get(op.group) ?? GROUPS.get("control");

const CERTAINTIES = new Map([
  ["given", "measured"],
  ["traced", "measured"],
  ["measured", "measured"],
  ["interpolated", "estimated"],
  ["modelled", "estimated"],
  ["fused", "costless"],
  ["free", "costless"],
]);

const readOp = (row) => ({
  name: row[0] ?? "", scope: row[1] ?? "", loc: row[2] ?? "", source: row[3], us: row[4],
  executions: row[5], stepUs: row[6], flops: row[7], bytes: row[8], group: row[9],
  pass: row[10] ?? "", basis: row[11] ?? "",
  certainty: CERTAINTIES.get(row[3]) ?? "unknown",
  searchText: null,
});

function describeOp(op) {
  const rate = (amount, format) =>
    op.us > 0 ? `, ${format((1e6 * amount) / op.us)}` : "";
  return [
    op.name,
    op.scope && ["Scope", op.scope],
    op.loc && ["Location", op.loc],
    ["Group", op.group ?? NONE],
    ["Time", `${time(op.us)} (${op.source})`],
    ["Executions", count(op.executions)],
    ["In a step", time(op.stepUs)],
    op.flops > 0 && ["Work", flops(op.flops) + rate(op.flops, flopRate)],
    op.bytes > 0 && ["Traffic", bytes(op.bytes) + rate(op.bytes, byteRate)],
  ];
}

function listColumns(ops, total) {
  const longest = most(ops, (op) => op.name.length);
  const isModule = ops.some((op) => op.loc);
  const columns = [
    { title: "Op", key: "name", width: (longest < 30 || isModule) && 44 + 7 * Math.min(longest, 28) },
    { title: "Scope", key: "scope", style: "path", width: longest >= 30 && !isModule && 260 },
    { title: "Pass", key: "pass", width: 84 },
    { title: "Location", key: "loc", style: "path", width: 130 },
    { title: "Source", key: "source", style: "source", width: 92 },
    { title: "Time", key: "us", format: time, width: 78 },
    { title: "Runs", key: "executions", format: count, width: 68 },
    { title: "In a step", key: "stepUs", format: time, width: 92 },
    { title: "Share", key: "stepUs", format: (us) => percent(us, total), width: 72, bar: true },
    { title: "Work", key: "flops", format: (work) => flops(work || null), width: 102 },
    { title: "Traffic", key: "bytes", format: bytes, width: 84 },
  ];
  // A trace's kernels have no locations, and their long names need the room.
  const repeats = ops.some((op) => op.executions !== 1 && op.us > 0);
  return columns.filter(({ key, title }) => key === "name" ||
    (ops.some((op) => op[key] || op[key] === 0) && (repeats || !["Runs", "In a step"].includes(title))));
}

// Ops without a value come last in both directions.
function sortOps(ops, key, descending) {
  const sign = descending ? -1 : 1;
  const hasValue = (op) => op[key] != null && op[key] !== "";
  const valued = ops.filter(hasValue);
  // Comparing within one flat array is much faster than reaching into the ops.
  const values = valued.map((op) => op[key]);
  return valued.map((_, index) => index)
    .sort((a, b) => (values[a] < values[b] ? -sign : values[a] > values[b] ? sign : 0))
    .map((index) => valued[index])
    .concat(ops.filter((op) => !hasValue(op)));
}

function searchOps(ops, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return ops;
  return ops.filter((op) => {
    op.searchText ??= [op.name, op.scope, op.pass, op.loc, op.source, op.group].join(" ").toLowerCase();
    return words.every((word) => op.searchText.includes(word));
  });
}

function opTable(ops) {
  const ROW_HEIGHT = 28;
  const MOST_ROWS = 16;
  // Browsers limit an element's height.
  const MOST_HEIGHT = 8e6;
  const total = sum(ops, (op) => op.stepUs);
  const columns = listColumns(ops, total);
  const costliest = most(ops, (op) => op.stepUs ?? 0);
  const visible = Math.min(MOST_ROWS, ops.length);
  let sorted = ops;
  let matches = ops;

  const search = html("input", {
    type: "search", placeholder: "Search names, scopes, sources and groups", "aria-label": "Search ops",
  });
  const status = html("span", { class: "hint", role: "status" });
  const body = html("tbody");
  const headers = columns.map((column) => {
    const header = html("th", { scope: "col", class: column.format ? "number" : "" },
      html("button", { type: "button" }, column.title));
    if (column.width) header.style.width = `${column.width}px`;
    header.addEventListener("click", () => sortBy(column));
    return header;
  });
  const table = html("table", {}, html("thead", {}, html("tr", {}, headers)), body);
  const track = html("div", {}, table);
  const scroller = html("div",
    { class: "scroller", tabindex: 0, role: "region", "aria-label": "Ops" }, track);

  function drawCell(op, { key, format, style, bar }) {
    const cell = html("td", { class: format ? "number" : style ?? "" },
      key === "name" && swatch(groupColors(op)[0]), format ? format(op[key]) : html("bdi", {}, op[key]));
    if (bar && op.stepUs > 0) {
      const end = `${(100 * op.stepUs) / costliest}%`;
      cell.style.background =
        `linear-gradient(90deg, ${groupColors(op)[0]} ${end}, #0000 0) center / 100% 64% no-repeat`;
    }
    return cell;
  }

  function drawRows() {
    const range = scroller.scrollHeight - scroller.clientHeight;
    const progress = range > 0 ? clamp(scroller.scrollTop / range, 0, 1) : 0;
    const first = Math.round(progress * Math.max(0, matches.length - visible));
    matches.slice(first, first + visible).forEach((op, index) => {
      const row = body.rows[index] ?? withTooltip(body.insertRow(), () => describeOp(row.op));
      row.op = op;
      fill(row, { class: op.certainty, "aria-rowindex": first + index + 2 }, []);
      row.replaceChildren(...columns.map((column) => drawCell(op, column)));
    });
    while (body.rows.length > matches.length) body.deleteRow(-1);
    hideTooltip();
  }

  function refresh() {
    matches = searchOps(sorted, search.value);
    const us = sum(matches, (op) => op.stepUs);
    status.textContent =
      (matches.length < ops.length ? `${count(matches.length)} of ` : "") + plural(ops.length, "op") +
      (total > 0 ? `, ${time(us)} a step (${percent(us, total)})` : "");
    table.setAttribute("aria-rowcount", matches.length + 1);
    track.style.height = `${Math.min(MOST_HEIGHT, ROW_HEIGHT * (matches.length + 1))}px`;
    scroller.scrollTop = 0;
    drawRows();
  }

  function sortBy(column) {
    const header = headers[columns.indexOf(column)];
    const before = header.getAttribute("aria-sort");
    const descending = before ? before === "ascending" : Boolean(column.format);
    for (const other of headers) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", descending ? "descending" : "ascending");
    sorted = sortOps(ops, column.key, descending);
    refresh();
  }

  // The extra room is for a horizontal scroll bar.
  scroller.style.height = `${ROW_HEIGHT * (visible + 1) + 18}px`;
  scroller.addEventListener("scroll", drawRows);
  search.addEventListener("input", refresh);
  const byKey = (key) => columns.find((column) => column.key === key);
  sortBy(byKey("stepUs") ?? byKey("us") ?? columns[0]);
  return [html("div", { class: "controls" }, search, status), scroller];
}
