// Several predicted steps, side by side.

const plans = data.plans ?? [];
const PLAN_PARTS = [
  ["compute", "Compute", "#4477aa"], ["communication", "Exposed communication", "#aa4499"],
  ["bubble", "Bubble", "#c4c8cd"], ["launch", "Launches", "#117733"], ["copies", "Copies", "#ee7733"],
];

function choosePlan() {
  const whole = plans.filter(({ estimate }) => estimate.fits !== false && !estimate.lower_bound)
    .sort((a, b) => a.estimate.step_time_us - b.estimate.step_time_us);
  if (!whole.length) return "No plan both fits and has a whole time.";
  const [best, next] = whole;
  const ratio = next && next.estimate.step_time_us / best.estimate.step_time_us;
  return `The shortest step${whole.length < plans.length ? " that is whole and not too large" : ""} is that of ${best.name}: ` +
    `${stepTime(best.estimate)}.${Number.isFinite(ratio) ? ` ${next.name} takes ${ratio.toFixed(2)} times as long.` : ""}`;
}

// Each row is [title, a function from a plan to its cell].
const planTable = (name, rows) => plainTable(name,
  [["", ([title]) => title], ...plans.map((plan) => [plan.name, ([, get]) => get(plan)])], rows);

function plansSection() {
  if (!plans.length) return [];
  const of = (get) => (plan) => get(plan.estimate);
  const steps = plans.map(({ name, estimate }) => ({
    name, flag: estimate.fits === false && "it does not fit",
    parts: PLAN_PARTS.map(([key, name, color]) => ({ name, color, value: estimate.parts_us[key] })),
  }));
  const peaks = plans.map(({ name, estimate }) => peakBar(name, estimate));
  return [
    html("p", { class: "next-step" }, choosePlan()),
    planTable("Plans", [
      ["Step", of((step) => html("b", {}, stepTime(step)))],
      ["Likely range", of((step) => stepRange(step) || NONE)],
      ["MFU", of((step) => percent(step.mfu, 1))],
      ["Peak memory", of((step) => html("span", { class: step.fits === false ? "alarm" : "" },
        `${bytes(step.peak_memory_bytes)}, ${fitText(step)}`))],
      ["Device", (plan) => plan.device || NONE],
      ["Verdict", of(({ advice: [worst] }) => prose(`${worst.finding} ${worst.change}`))],
    ]),
    html("h3", {}, "The step"), partLegend(steps), barChart("Steps", steps, "Time", time),
    html("h3", {}, "The memory peak"), partLegend(peaks), barChart("Peaks", peaks, "Memory", bytes),
  ];
}

function planLayersSection() {
  const paths = plans.map(({ layers }) => {
    const outer = [];
    return new Map(layers.rows.map((row) => {
      outer.splice(row.depth, Infinity, row.name);
      return [outer.join("/"), row.time_us];
    }));
  });
  const largest = (path) => most(paths, (own) => own.get(path) ?? 0);
  const names = [...new Set(paths.flatMap((own) => [...own.keys()]))].sort((a, b) => largest(b) - largest(a));
  return names.length ? [
    hint("The ops' time before overlap. A dash is for a layer that is not among a plan's costliest."),
    planTable("Layers", names.slice(0, 16).map((path) => [path, (plan) => time(paths[plans.indexOf(plan)].get(path))])),
  ] : [];
}
