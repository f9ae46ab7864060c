// Graphviz's picture, which pans and zooms.

function graphSection() {
  if (!data.graph) return [];
  const parsed = new DOMParser().parseFromString(data.graph, "image/svg+xml");
  const whole = parsed.documentElement.viewBox?.baseVal;
  if (parsed.querySelector("parsererror") || !whole?.width || !whole.height)
    return [hint("The graph could not be read.")];
  const drawing = document.importNode(parsed.documentElement, true);
  const frame = html("div",
    { class: "canvas", tabindex: 0, role: "group", "aria-label": "Workflow graph" }, drawing);
  let box;
  const show = (x, y, width, height) => {
    box = { x, y, width, height };
    drawing.setAttribute("viewBox", `${x} ${y} ${width} ${height}`);
  };
  const fit = () => show(whole.x, whole.y, whole.width, whole.height);
  // A small graph should not be blown up to fill the frame.
  frame.style.maxHeight = `${Math.max(240, 1.5 * whole.height)}px`;
  const pan = (dx, dy) => {
    const scale = drawing.getScreenCTM().a;
    show(box.x - dx / scale, box.y - dy / scale, box.width, box.height);
  };
  const zoom = (factor, at = { x: box.x + box.width / 2, y: box.y + box.height / 2 }) => {
    const ratio = clamp(box.width / factor, whole.width / 500, whole.width * 4) / box.width;
    show(at.x - ratio * (at.x - box.x), at.y - ratio * (at.y - box.y),
      ratio * box.width, ratio * box.height);
  };
  fit();

  let grip = null;
  frame.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    frame.setPointerCapture(event.pointerId);
    grip = event;
  });
  frame.addEventListener("pointermove", (event) => {
    if (grip?.pointerId !== event.pointerId) return;
    pan(event.clientX - grip.clientX, event.clientY - grip.clientY);
    grip = event;
  });
  frame.addEventListener("lostpointercapture", () => (grip = null));
  frame.addEventListener("wheel", (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    const at = new DOMPoint(event.clientX, event.clientY);
    zoom(Math.exp(-pixels / 400), at.matrixTransform(drawing.getScreenCTM().inverse()));
  }, { passive: false });
  const keys = {
    "+": () => zoom(1.5), "=": () => zoom(1.5), "-": () => zoom(1 / 1.5), 0: fit,
    ArrowLeft: () => pan(80, 0), ArrowRight: () => pan(-80, 0),
    ArrowUp: () => pan(0, 80), ArrowDown: () => pan(0, -80),
  };
  frame.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
  return [
    html("div", { class: "controls" }, button("+", "Zoom in", keys["+"]),
      button("−", "Zoom out", keys["-"]), button("Fit", "Fit", fit),
      hint("Drag to pan, and scroll to zoom.")),
    frame,
  ];
}
