// The two canvases. They share the axis of time.

class Plot {
  constructor(id, {top, bottom, range}) {
    this.element = byId(id);
    this.canvas = this.element.querySelector('canvas');
    this.pen = this.canvas.getContext('2d');
    this.left = 84;
    this.top = top;
    this.margin = bottom;
    this.range = range;
  }

  // Sizes and clears the canvas, and fixes the scales until the next call.
  begin() {
    const {clientWidth, clientHeight} = this.element;
    this.canvas.width = clientWidth * devicePixelRatio;
    this.canvas.height = clientHeight * devicePixelRatio;
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = '11px system-ui, sans-serif';
    this.pen.textBaseline = 'middle';
    this.right = clientWidth - 6;
    this.bottom = clientHeight - this.margin;
    [this.low, this.high] = this.range();
    this.perStep = (this.right - this.left) / (state.steps[1] - state.steps[0]);
    this.perByte = (this.bottom - this.top) / (this.high - this.low);
  }

  x(step) { return this.left + (step - state.steps[0]) * this.perStep; }
  y(bytes) { return this.bottom - (bytes - this.low) * this.perByte; }
  stepAt(x) { return state.steps[0] + (x - this.left) / this.perStep; }
  bytesAt(y) { return this.low + (this.bottom - y) / this.perByte; }

  // The visible part of a tensor's rectangle, at least a pixel each way; or null.
  box(t) {
    const x = Math.max(this.x(t.begin), this.left);
    const y = Math.max(this.y(t.offset + t.bytes), this.top);
    const width = Math.min(this.x(t.end), this.right) - x;
    const height = Math.min(this.y(t.offset), this.bottom) - y;
    return width > 0 && height > 0 ? [x, y, Math.max(width, 1), Math.max(height, 1)] : null;
  }

  text(words, x, y, align, fill) {
    this.pen.textAlign = align;
    this.pen.fillStyle = fill;
    this.pen.fillText(words, x, y);
  }

  rule(x0, y0, x1, y1, stroke, dashes = []) {
    this.pen.strokeStyle = stroke;
    this.pen.setLineDash(dashes);
    this.pen.beginPath();
    this.pen.moveTo(x0, y0);
    this.pen.lineTo(x1, y1);
    this.pen.stroke();
  }

  byteAxis(title) {
    const apart = 2 ** Math.max(Math.ceil(Math.log2(30 / this.perByte)), 0);
    const unit = Math.min(unitOf(this.high), unitOf(apart * 4));
    for (let i = 0, first = Math.ceil(this.low / apart); i < 200; ++i) {
      const bytes = (first + i) * apart;
      if (bytes > this.high) break;
      const y = Math.round(this.y(bytes)) + 0.5;
      this.rule(this.left - 4, y, this.right, y, colors.line);
      this.text(bytes ? `${counted(bytes / 1024 ** unit)} ${UNITS[unit]}` : '0', this.left - 8, y,
                'right', colors.muted);
    }
    this.text(title, 0, 7, 'left', colors.text);
  }

  stepAxis() {
    const least = Math.max(70 / this.perStep, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const apart = power * [1, 2, 5, 10].find((factor) => power * factor >= least);
    const first = Math.ceil((state.steps[0] - 0.5) / apart) * apart;
    for (let step = first; step + 0.5 <= state.steps[1]; step += apart) {
      this.text(counted(Math.abs(step)), this.x(step + 0.5), this.bottom + 11, 'center', colors.muted);
    }
    this.text('Step', 0, this.bottom + 11, 'left', colors.text);
  }

  markStep(label) {
    const x = this.x(state.step + 0.5);
    if (x < this.left || x > this.right) return;
    this.rule(x, label ? this.top - 6 : 0, x, this.bottom + (label ? this.margin : 0), colors.accent);
    if (label) this.text(label, Math.min(x, this.right - 26), 7, 'center', colors.accent);
  }
}

const map = new Plot('map', {top: 22, bottom: 8, range: () => state.addresses});
const curve = new Plot('curve', {top: 22, bottom: 22, range: () => [0, arenaTop]});
const colors = {};

function drawTensor(t, [x, y, width, height]) {
  const gapX = width > 4 ? 1 : 0;
  const gapY = height > 4 ? 1 : 0;
  map.pen.fillRect(x, y + gapY, width - gapX, height - gapY);
  if (width < 44 || height < 14) return;
  const fill = map.pen.fillStyle;
  let label = shortened(t.name, Math.floor(width / 6));
  while (label.length > 2 && map.pen.measureText(label).width > width - 9) {
    label = label.slice(0, -2) + '…';
  }
  map.text(label, x + 4, y + 8.5, 'left', colors.label);
  map.pen.fillStyle = fill;
}

function drawTensors(list) {
  let role = null;
  for (const t of list) {
    const box = map.box(t);
    if (!box) continue;
    if (t.role !== role) map.pen.fillStyle = colors[role = t.role];
    drawTensor(t, box);
  }
}

// Several memories lie end to end in the one space of addresses.
function drawMemories() {
  for (const {name, base, bytes} of plan.memories) {
    const [top, bottom] = [map.y(base + bytes), map.y(base)];
    if (bytes === 0 || bottom < map.top || top > map.bottom) continue;
    if (bottom < map.bottom) map.rule(map.left, bottom, map.right, bottom, colors.text);
    map.text(`${shortened(name, 40)}: ${human(bytes)}`, map.right - 4,
             Math.min(bottom, map.bottom) - 8, 'right', colors.text);
  }
}

function drawMap() {
  map.begin();
  map.byteAxis('Address');
  map.pen.globalAlpha = state.marked ? 0.16 : 1;
  drawTensors(largestFirst);
  map.pen.globalAlpha = 1;
  if (state.marked) drawTensors(state.marked);
  drawMemories();
  map.markStep(state.step === plan.peakStep ? 'peak' : `step ${counted(state.step)}`);
}

// Where steps are narrower than a pixel, a column shows the highest, so that no peak is lost.
function traceLiveBytes() {
  const last = Math.min(Math.ceil(state.steps[1]), stepCount);
  const stride = Math.max(Math.floor(1 / curve.perStep), 1);
  const x = (step) => Math.min(Math.max(curve.x(step), curve.left), curve.right);
  curve.pen.beginPath();
  curve.pen.moveTo(curve.left, curve.bottom);
  for (let step = Math.floor(state.steps[0]); step < last; step += stride) {
    const y = curve.y(plan.live.slice(step, step + stride).reduce((a, b) => Math.max(a, b)));
    curve.pen.lineTo(x(step), y);
    curve.pen.lineTo(x(step + stride), y);
  }
  curve.pen.lineTo(curve.right, curve.bottom);
}

function drawCurve() {
  curve.begin();
  curve.byteAxis('Live bytes');
  curve.stepAxis();
  traceLiveBytes();
  curve.pen.fillStyle = colors.none;
  curve.pen.fill();
  const level = (bytes, ...style) =>
      curve.rule(curve.left, curve.y(bytes), curve.right, curve.y(bytes), ...style);
  const parts = [`lower bound ${human(plan.lowerBound)} (dashed)`];
  if (plan.arena > plan.lowerBound) {
    level(plan.arena, colors.text);
    parts.unshift(`arena ${human(plan.arena)}`);
  }
  level(plan.lowerBound, colors.text, [6, 4]);
  if (plan.anyOrderBound !== null && plan.anyOrderBound < plan.lowerBound) {
    level(plan.anyOrderBound, colors.text, [1, 3]);
    parts.push(`in any order ${human(plan.anyOrderBound)} (dotted)`);
  }
  curve.text(parts.join('  ·  '), curve.right, 9, 'right', colors.muted);
  curve.markStep();
}

function draw() {
  const style = getComputedStyle(document.body);
  for (const name of ['line', 'text', 'muted', 'accent', 'label', ...Object.keys(ROLES)]) {
    colors[name] = style.getPropertyValue(`--${name}`);
  }
  drawMap();
  drawCurve();
}

let frame = 0;
function redraw() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

function showRange(steps, addresses = state.addresses) {
  state.steps = fitted(steps, stepCount, 3);
  state.addresses = fitted(addresses, arenaTop, 16);
  redraw();
}
