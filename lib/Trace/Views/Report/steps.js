// Steps, phases and a pipeline's stages, as bars.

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

function stepBar(name, title, getMs, flag) {
  const parts = STEP_COLUMNS.map(([key, name, color]) => ({ name, color, value: 1e3 * getMs(key) }));
  return { name, title, parts, flag };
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

// Where steps share a bar it shows the slowest, as a mean would hide a stall.
function thinOut(bars) {
  const share = Math.ceil(bars.length / 250);
  return Array.from({ length: Math.ceil(bars.length / share) }, (_, index) =>
    bars.slice(index * share, (index + 1) * share)
      .reduce((slowest, bar) => (barLength(bar) > barLength(slowest) ? bar : slowest)));
}

function stepsSection() {
  // One scale, so that a recording and a prediction can be compared by eye.
  const top = most(views.flatMap(stepBars), barLength);
  return eachView((view) => {
    const bars = stepBars(view);
    if (!bars.length || (isPredicted(view) && estimate?.ranks?.length > 1)) return null;
    const { summary } = currentRun(view);
    const items = STEP_COLUMNS.map(([key, name, color], index) => {
      const mean = summary?.[key]?.mean;
      const detail = mean != null && `${time(1e3 * mean)}, ${percent(mean, summary.step_ms.mean)}`;
      return bars.some((bar) => bar.parts[index].value > 0) && { name, color, detail };
    });
    const flagged = bars.filter((bar) => bar.flag).length;
    const isLeftOut = summary?.steps < bars.length;
    const means = view.runs.filter((run) => run.summary.steps > 0).map((run) =>
      stepBar(run.name.split("/").at(-1), run.name, (key) => run.summary[key].mean));
    const shown = thinOut(bars);
    return [
      legend([...items, flagged && {
        name: "Pale: flagged", color: "#4477aa50",
        detail: plural(flagged, "step") + (isLeftOut ? ", left out of the means" : ""),
      }]),
      barChart("Steps", shown, "Time", time, { top, isUpright: bars.length > 12 }),
      shown.length < bars.length && hint(`Each bar is the slowest of ${Math.ceil(bars.length / shown.length)} steps.`),
      means.length > 1 && [html("h3", {}, "The mean step of each run"), partLegend(means),
        barChart("Runs", means, "Time", time)],
    ];
  });
}

function phasesSection() {
  const read = (view) => {
    const run = view.phases?.runs?.[view.run] ?? view.phases;
    const perStep = Object.values(run?.per_step_ms ?? {}).some((ms) => ms > 0);
    const entries = Object.entries((perStep ? run.per_step_ms : run?.phases) ?? {}).filter(([, ms]) => ms > 0);
    const total = sum(entries, ([, ms]) => ms);
    const bars = entries.map(([name, ms]) => ({
      name: `${name}, ${percent(ms, total)}`,
      parts: [{ value: 1e3 * ms, color: name === "other" ? "#c4c8cd" : "#4477aa" }],
    }));
    return { bars, title: perStep ? "Work in a step" : "Work in the whole trace" };
  };
  const top = most(views.flatMap((view) => read(view).bars), barLength);
  const charts = eachView((view) => {
    const { bars, title } = read(view);
    return [bars.length && barChart("Phases", bars, title, time, { top })];
  });
  const note = "Ops that run side by side all count, so the phases can add up to more than the step.";
  return charts.some(Boolean) ? [hint(note), ...charts] : [];
}

// A job that runs its own pipeline has stages only as ranks that differ.
function distinctRanks() {
  const ranks = estimate?.ranks ?? [];
  if (ranks.length < 2) return [];
  const bars = ranks.slice(0, 32).map((rank) => ({
    name: `Rank ${rank.rank}`,
    parts: [{ ...KINDS.compute, value: rank.compute_us },
      { name: "Waiting or communicating", color: "#dfe4ea", value: Math.max(0, estimate.step_time_us - rank.compute_us) }],
  }));
  return [
    hint("Ranks that do the same are shown once."),
    partLegend(bars),
    barChart("Stages", bars, "Time", time),
    plainTable("Stages", [
      ["Rank", (rank) => `${rank.rank}`],
      ["Stands for", (rank) => count(rank.count), true],
      ["Compute", (rank) => time(rank.compute_us), true],
      ["Peak memory", (rank) => bytes(rank.peak_memory_bytes), true],
    ], ranks.slice(0, 32)),
  ];
}

function stagesSection() {
  const pipeline = estimate?.pipeline;
  if (!(pipeline?.stages.length > 1)) return distinctRanks();
  const { microbatches, schedule, stages } = pipeline;
  const bars = stages.map((stage, number) => ({
    name: `Stage ${number}`,
    parts: [
      { ...KINDS.forward, value: microbatches * stage.forward_us },
      { ...KINDS.backward, value: microbatches * stage.backward_us },
      { name: "Update", color: KINDS.compute.color, value: stage.update_us },
      { name: "Bubble", color: "#dfe4ea", value: stage.bubble_us },
    ],
  }));
  const span = ([first, last]) => (first === last ? first : `${first} to ${last}`);
  return [
    hint(`${count(microbatches)} microbatches, with the schedule ${schedule}. The table's passes are of one.`),
    partLegend(bars),
    barChart("Stages", bars, "Time", time),
    plainTable("Stages", [
      ["Stage", (stage) => `${stages.indexOf(stage)}`],
      ["Layers", (stage) => stage.layers.map(span).join(", ")],
      ["Forward", (stage) => time(stage.forward_us), true],
      ["Backward", (stage) => time(stage.backward_us), true],
      ["Bubble", (stage) => percent(stage.bubble_us, estimate.step_time_us), true],
      ["Peak memory", (stage) => bytes(stage.peak_memory_bytes), true],
    ], stages),
  ];
}
