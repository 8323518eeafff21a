// Mouse, touch and keys.

const DRAG_PIXELS = 4;

const scaled = ([low, high], factor, about = (low + high) / 2) =>
    [about + (low - about) * factor, about + (high - about) * factor];
const shifted = ([low, high], by) => [low + by, high + by];
const showAll = () => showRange([0, stepCount], [0, arenaTop]);

function pointerIn(plot, event) {
  const {left, top} = plot.element.getBoundingClientRect();
  const time = plot.stepAt(event.clientX - left);
  const inside = time >= state.steps[0] && time < state.steps[1];
  return {time, inside, step: Math.floor(time), bytes: plot.bytesAt(event.clientY - top)};
}

function hover(plot, event) {
  const {inside, step, bytes} = pointerIn(plot, event);
  const tensor = plot === map && tensorAt(step, bytes);
  if (!inside) hideTooltip();
  else if (tensor) describeTensor(event, tensor);
  else describeStep(event, step);
}

function listen(plot) {
  let drag = null;
  plot.element.onpointerdown = (event) => {
    if (event.button !== 0) return;
    plot.element.setPointerCapture(event.pointerId);
    drag = {x: event.clientX, y: event.clientY, steps: state.steps, addresses: state.addresses};
  };
  plot.element.onpointermove = (event) => {
    if (!drag) return hover(plot, event);
    const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
    drag.moved ||= Math.hypot(dx, dy) > DRAG_PIXELS;
    if (!drag.moved) return;
    hideTooltip();
    showRange(shifted(drag.steps, -dx / plot.perStep),
              shifted(drag.addresses, plot === map ? dy / map.perByte : 0));
  };
  plot.element.onpointerup = (event) => {
    const {inside, step} = pointerIn(plot, event);
    if (drag && !drag.moved && inside) chooseStep(step);
    drag = null;
  };
  plot.element.onpointercancel = () => { drag = null; };
  plot.element.onpointerleave = hideTooltip;
  plot.element.ondblclick = showAll;
  plot.element.addEventListener('wheel', (event) => {
    event.preventDefault();
    hideTooltip();
    const {time, bytes} = pointerIn(plot, event);
    // With Shift, some browsers turn the wheel's movement sideways.
    const factor = 1.002 ** (event.deltaY || (event.shiftKey ? event.deltaX : 0));
    if (!event.shiftKey) showRange(shifted(scaled(state.steps, factor, time), event.deltaX / plot.perStep));
    else if (plot === map) showRange(state.steps, scaled(state.addresses, factor, bytes));
  }, {passive: false});
  new ResizeObserver(draw).observe(plot.element);
}

function stepBy(count) {
  chooseStep(Math.min(Math.max(state.step + count, 0), stepCount - 1));
  const [low, high] = state.steps;
  if (state.step < low || state.step >= high) {
    showRange(shifted(state.steps, state.step - (low + high) / 2));
  }
}

const zoomBy = (factor) => showRange(scaled(state.steps, factor, state.step + 0.5));

const KEYS = new Map([
  ['+', () => zoomBy(0.5)], ['=', () => zoomBy(0.5)], ['-', () => zoomBy(2)], ['0', showAll],
  ['ArrowLeft', () => stepBy(-1)], ['ArrowRight', () => stepBy(1)],
  ['/', () => byId('search').focus()], ['Escape', () => chooseStep(state.step)],
]);

document.onkeydown = (event) => {
  const typing = event.target === byId('search');
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
};
byId('search').oninput = (event) => search(event.target.value);
byId('zoom-in').onclick = () => zoomBy(0.5);
byId('zoom-out').onclick = () => zoomBy(2);
byId('zoom-all').onclick = showAll;
byId('zoom-peak').onclick = () => {
  chooseStep(plan.peakStep);
  showRange([plan.peakStep - 7, plan.peakStep + 8], [0, arenaTop]);
};
matchMedia('(prefers-color-scheme: dark)').onchange = redraw;

fillPanels();
listen(map);
listen(curve);
draw();
