// The page. Each section gives its content, or nothing if it has no data.

const SECTIONS = [
  ["plans", "Side by side", plansSection],
  ["plan-layers", "Layers", planLayersSection],
  ["verdict", "Verdict", verdictSection],
  ["time", "Where the time goes", timeSection],
  ["timeline", "Timeline", timelineSection],
  ["stages", "Stages", stagesSection],
  ["memory", "Memory", memorySection],
  ["communication", "Communication", communicationSection],
  ["host", "Host ops", hostSection],
  ["steps", "Steps", stepsSection],
  ["phases", "Phases", phasesSection],
  ["roofline", "Roofline", rooflineSection],
  ["graph", "Graph", graphSection],
  ["ops", "All ops", opsSection],
  ["certainty", "Measured, estimated or unknown", certaintySection],
];
const FOLLOWING_THE_RUN = ["verdict", "timeline", "host", "steps", "phases"];

function drawSections(sections) {
  for (const [id, , draw] of sections) {
    const section = document.getElementById(id);
    for (const canvas of section.querySelectorAll("canvas")) Chart.getChart(canvas)?.destroy();
    section.replaceChildren(section.firstChild, ...draw().filter(Boolean));
    section.hidden = document.querySelector(`nav [href="#${id}"]`).hidden = section.children.length < 2;
  }
  drawCharts();
}

function runChooser(view) {
  const select = html("select", {}, view.runs.map((run) => html("option", {}, run.name)));
  select.addEventListener("change", () => {
    view.run = select.selectedIndex;
    drawSections(SECTIONS.filter(([id]) => FOLLOWING_THE_RUN.includes(id)));
  });
  return html("label", { class: "controls run" }, `Run (of ${view.runs.length})`, select);
}

function drawPage() {
  const main = document.querySelector("main");
  document.title = `${data.title} · prof`;
  document.getElementById("title").textContent = data.title;
  document.getElementById("subtitle").textContent = data.subtitle ?? "";
  main.append(...views.filter((view) => view.runs.length > 1).map(runChooser));
  for (const [id, title] of SECTIONS) {
    main.append(html("section", { id }, html("h2", {}, title)));
    document.querySelector("nav").append(html("a", { href: `#${id}` }, title));
  }
  if (data.notes?.length)
    document.getElementById("verdict").after(html("ul", { id: "notes" }, data.notes.map((note) => html("li", {}, note))));
  drawSections(SECTIONS);
  if (!main.querySelector("section:not([hidden])")) main.append(hint("There is nothing to show."));
}

drawPage();
