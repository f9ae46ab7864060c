// The first screen: the figures, and what to do, worst first.

const TOPICS = {
  input: "Input", output: "Output", kernel_launch: "Kernel launch",
  device_collectives: "Collectives", compile: "Compilation", all_other: "Other time",
};
const LEVELS = { host: "high", high: "high", both: "moderate", moderate: "moderate" };

const stepTime = (step) => (step.lower_bound ? "at least " : "") + time(step.step_time_us);

function stepRange({ step_time_range_us: [low, high], lower_bound: isBound }) {
  return high > low && !isBound && `${time(low)} to ${time(high)}`;
}

function fitText(step) {
  const capacity = bytes(step.device_memory_bytes);
  if (step.fits === false) return `does not fit in ${capacity}`;
  return step.fits ? `fits in ${capacity}` : "whether it fits is not known";
}

function estimateFigures() {
  const { step_time_us: step, communication_us: communication, parts_us: parts } = estimate;
  const share = (name, us, detail) => figure(name, percent(us, step), `${time(us)}${detail}`);
  return html("dl", { class: "figures" },
    figure("Predicted step", stepTime(estimate), stepRange(estimate) && `likely ${stepRange(estimate)}`),
    estimate.mfu > 0 && figure("MFU", percent(estimate.mfu, 1), "of the devices' peak"),
    figure("Predicted peak memory", bytes(estimate.peak_memory_bytes), fitText(estimate), estimate.fits === false),
    estimate.startup_bytes > 0 && figure("Peak before the step", bytes(estimate.startup_bytes), "which must fit too"),
    share("Compute", parts.compute, ""),
    communication > 0 && share("Exposed communication", parts.communication, ` of ${time(communication)}`),
    parts.bubble > 0 && share("Bubble", parts.bubble, " on the busiest rank"));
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

// `getUs` gives the time that a change saves, or is about.
function changeList(changes, getUs, title) {
  return changes?.length > 1 && [html("h3", {}, title), html("ol", { class: "changes" }, changes.map((advice) =>
    html("li", {}, html("b", {}, getUs(advice) == null ? "" : time(getUs(advice))),
      html("span", {}, prose(advice.finding), " ", prose(advice.change)))))];
}

const predictedVerdict = () => [
  estimateFigures(),
  changeList(estimate.advice, (advice) => advice.time_us, "Worst first, with the time that each is about"),
].flat();

function verdictSection() {
  const content = eachView((view) => {
    const { summary, bottlenecks, advice, ranks = [] } = currentRun(view);
    const [first] = ranks;
    const isAlarming = isPredicted(view) && estimate?.fits === false;
    const headline = bottlenecks?.next_step &&
      html("p", { class: isAlarming ? "next-step alarm" : "next-step" }, prose(bottlenecks.next_step));
    if (isPredicted(view) && estimate) return [headline, ...predictedVerdict()];
    return [
      headline,
      summary && summaryFigures(view, summary),
      changeList(advice, (own) => 1e3 * own.saves_ms, "What a replay saves with each change"),
      summary?.steps > 0 && bottlenecks && verdictList(bottlenecks),
      first && hint(`${first.producer} on ${first.device_model || first.hardware}, ` +
        `${plural(ranks.length, "timeline")}. Steps: ${first.step_basis}.`),
    ];
  });
  return [...content, ...(estimate && !views.some(isPredicted) ? predictedVerdict() : [])];
}

function certaintySection() {
  if (!ops.length) return [];
  const total = sum(ops, (op) => op.stepUs);
  const having = (certainty) => ops.filter((op) => op.certainty === certainty);
  const timed = (name, members, detail) => figure(name,
    percent(sum(members, (op) => op.stepUs), total), `of the time, in ${plural(members.length, "op")}: ${detail}`);
  const unknown = having("unknown").length;
  return [html("dl", { class: "figures" },
    timed("Measured", having("measured"), "given, traced or measured"),
    timed("Estimated", having("estimated"), "interpolated or modelled"),
    figure("Unknown", plural(unknown, "op"), unknown > 0 && "their time is not counted", unknown > 0))];
}
