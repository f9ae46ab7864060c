// One step on its threads and devices, and what the host did in it.

const KINDS = {
  forward: { name: "Forward", color: "#66aadd" },
  recompute: { name: "Recomputation", color: "#44aa99" },
  backward: { name: "Backward", color: "#225588" },
  compute: { name: "Compute", color: "#7788aa" },
  communication: { name: "Communication", color: "#aa4499" },
  copy: { name: "Copies", color: "#117733" },
  host: { name: "Host", color: "#ddcc77" },
  input: { name: "Input", color: "#ee7733" },
  gap: { name: "Between kernels", color: "#c4c8cd" },
  unexplained: { name: "Unexplained", color: "#555555" },
};

const currentTimeline = (view) => view.timelines?.[view.run];

// Wheel and buttons zoom, and dragging pans.
function timelineControls(frame, wholeUs, listSpans) {
  const canvas = frame.firstChild;
  let from = 0;
  let length = wholeUs;
  const show = (start, us) => {
    length = clamp(us, wholeUs / 200, wholeUs);
    from = clamp(start, 0, wholeUs - length);
    const drawn = Chart.getChart(canvas);
    Object.assign(drawn.options.scales.x, { min: from, max: from + length });
    drawn.data.datasets[0].data = listSpans(from, from + length);
    drawn.update();
  };
  const zoom = (factor, at = from + length / 2) => {
    const us = clamp(length / factor, wholeUs / 200, wholeUs);
    show(at - ((at - from) * us) / length, us);
  };
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 300), Chart.getChart(canvas).scales.x.getValueForPixel(event.offsetX));
  }, { passive: false });
  canvas.addEventListener("pointermove", (event) => {
    if (event.buttons === 1 && length < wholeUs)
      show(from - (event.movementX * length) / Chart.getChart(canvas).chartArea.width, length);
  });
  return html("div", { class: "controls" },
    button("+", "Stretch", () => zoom(2)), button("−", "Shrink", () => zoom(0.5)),
    button("←", "Earlier", () => show(from - length / 2, length)),
    button("→", "Later", () => show(from + length / 2, length)),
    button("All", "Whole step", () => show(0, wholeUs)),
    hint("Zoom with Ctrl and the wheel, and drag to pan."));
}

function timelineSection() {
  return eachView((view) => {
    const timeline = currentTimeline(view);
    if (!(timeline?.time_us > 0) || !timeline.tracks.length) return null;
    const { tracks, names, time_us: wholeUs } = timeline;
    const spans = tracks.flatMap((track, row) => track.spans.map(([start, end, name, kind, events]) =>
      ({ x: [start, end], y: `${row}`, name: names[name], kind: KINDS[kind], events })));
    const listSpans = (from, to) => spans.filter(({ x }) => x[1] >= from && x[0] <= to);
    const [size, unit] = time.unit(wholeUs);
    const frame = chart("Timeline", 62 + (tracks.length > 12 ? 20 : 30) * tracks.length, {
      type: "bar",
      data: {
        datasets: [{
          data: spans, grouped: false, categoryPercentage: 0.9, inflateAmount: 0.2,
          backgroundColor: ({ raw }) => raw?.kind.color,
        }],
      },
      options: {
        indexAxis: "y",
        scales: {
          y: nameAxis(tracks.map((track) => track.name)),
          x: {
            type: "linear", min: 0, max: wholeUs, title: axisTitle(`Time in the step (${unit})`),
            ticks: { includeBounds: false, maxRotation: 0, callback: (us) => `${Number((us / size).toPrecision(6))}` },
          },
        },
      },
    }, ({ name, kind, events, x: [start, end] }) => [name, ["Kind", kind.name, kind.color],
      ["From", time(start)], ["Time", time(end - start)],
      events > 1 && ["With", plural(events - 1, "shorter event")]]);
    const which = isPredicted(view) ? "" :
      `${timeline.step}${timeline.rank && ` of ${timeline.rank}`}, whose time is the median. `;
    return [
      hint(`${which}The critical path is what the step waited for at each instant.` +
        (timeline.omitted_tracks ? ` ${count(timeline.omitted_tracks)} more tracks are not drawn.` : "")),
      legend(Object.values(KINDS).filter((kind) => spans.some((span) => span.kind === kind))),
      frame,
      timelineControls(frame, wholeUs, listSpans),
    ];
  });
}

function hostSection() {
  return eachView((view) => {
    const timeline = currentTimeline(view);
    const all = [...(timeline?.host_ops ?? [])]
      .sort((a, b) => b.critical_us - a.critical_us || b.time_us - a.time_us);
    if (!all.length) return null;
    const critical = sum(all, (op) => op.critical_us);
    return [
      hint(`The host's outermost ops take ${time(sum(all, (op) => op.time_us))} to issue that step, with their waits. ` +
        `They are ${percent(critical, timeline.time_us)} of the critical path.`),
      plainTable("Host ops", [
        ["Op", (op) => shorten(op.name, 120)],
        ["Calls", (op) => count(op.calls), true],
        ["Time", (op) => time(op.time_us), true],
        ["On the critical path", (op) => (op.critical_us > 0 ? time(op.critical_us) : NONE), true],
      ], all.slice(0, 10)),
    ];
  });
}
