// A chart is { title, legend, x, y, series, cursor }, an axis { label, ends, ticks, text, warp },
// and a series { side, look, points }. Styles are attributes, so that a saved chart keeps them.

const COLOURS = { a: "#0072b2", b: "#c75300" };
const [INK, SOFT, AXIS, GRID] = ["#1f2328", "#5c636b", "#b9bec4", "#e9ebed"];
const MARGIN = { left: 3.2, right: 0.9, top: 1, bottom: 2.9 }; // in units of the font's size

const raised = (n) => [...`${n}`].map((c) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[c] ?? "⁻").join("");
export const percent = (share) => `${Math.round(100 * share)}%`;

export function number(value) {
  if (value === null) return "overflow";
  const [digits, power] = value.toExponential(1).split("e").map(Number);
  return Math.abs(power) < 4 ? `${+value.toPrecision(3)}` : `${digits}×10${raised(power)}`;
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

const roundStep = (span) => [1, 2, 5, 10, 20, 50, 100, 200, 500].find((step) => span / step <= 5);

export function countAxis(label, low, high) {
  return { label, ends: [low, high], ticks: multiples(roundStep(high - low), low, high) };
}

// It spans a few decades at least, or mere noise would look like a trend.
export function logAxis(values, decades) {
  const logs = values.filter((value) => value > 0).map(Math.log10);
  let [low, high] = logs.length ? [Math.min(...logs), Math.max(...logs)] : [0, 0];
  const spare = Math.max(0, decades - 1 - (high - low)) / 2;
  [low, high] = [Math.floor(low - spare), Math.floor(high + spare) + 1];
  const ticks = multiples(roundStep(high - low), low, high).map((power) => 10 ** power);
  const text = (tick) => {
    const power = Math.round(Math.log10(tick));
    return Math.abs(power) < 3 ? number(tick) : `10^${power}`;
  };
  return { ends: [10 ** low, 10 ** high], ticks, text, warp: Math.log10 };
}

// From a value to a pixel. What is off the axis lands on its end: null is an overflow.
function scale({ ends, warp = (value) => value }, from, to) {
  const [low, high] = ends.map(warp);
  return (value) => {
    const share = (warp(value ?? Infinity) - low) / (high - low);
    return from + (to - from) * Math.min(1, Math.max(0, share));
  };
}

function add(parent, tag, attributes, text = "") {
  const child = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return parent.appendChild(child);
}

const isLost = (y, isLog) => y === null || (y === 0 && isLog); // it has no place on the axis

function drawSeries(svg, { side, look, points }, toX, toY, isLog, r) {
  const colour = COLOURS[side];
  const path = points.map(([x, y]) => `${toX(x)},${toY(y)}`).join(" ");
  const line = { points: path, fill: "none", stroke: colour, "stroke-linejoin": "round" };
  if (look === "band") add(svg, "polygon", { points: path, fill: colour, opacity: 0.12 });
  if (look === "theory") add(svg, "polyline", { ...line, "stroke-width": 1.2, opacity: 0.65 });
  const width = side === "a" ? 2.8 : 1.6; // so that A still shows where B lies on it
  if (look === "curve") add(svg, "polyline", { ...line, "stroke-width": width });
  if (look !== "dots" && look !== "rings") return;
  for (const [x, y] of points) {
    const circle = `m${-r},0 a${r},${r} 0 1 0 ${2 * r},0 a${r},${r} 0 1 0 ${-2 * r},0`;
    const diamond = `m${-r},0 l${r},${r} l${r},${-r} l${-r},${-r} z`;
    const cross = `m${-r},${-r} l${2 * r},${2 * r} m0,${-2 * r} l${-2 * r},${2 * r}`;
    const d = `M${toX(x)},${toY(y)} ${isLost(y, isLog) ? cross : side === "a" ? circle : diamond}`;
    add(svg, "path", { d, stroke: colour, fill: look === "dots" ? colour : "white" });
  }
}

// Returns the way back, from a pixel to a value of x.
function draw(svg, { x, y, series, cursor }, width, height, font) {
  const [left, right] = [MARGIN.left * font, width - MARGIN.right * font];
  const [top, bottom] = [MARGIN.top * font, height - MARGIN.bottom * font];
  const [toX, toY] = [scale(x, left, right), scale(y, bottom, top)];
  const label = (text, x, y, anchor) => {
    const [base, power] = text.replace("-", "−").split("^");
    const style = { "text-anchor": anchor, "font-size": font, fill: SOFT };
    const made = add(svg, "text", { x, y, ...style }, base);
    if (power) add(made, "tspan", { dy: -0.4 * font, "font-size": 0.85 * font }, power);
  };
  for (const tick of y.ticks) {
    add(svg, "path", { d: `M${left},${toY(tick)} H${right}`, stroke: GRID });
    label((y.text ?? number)(tick), left - font / 2, toY(tick) + font / 3, "end");
  }
  add(svg, "path", { d: `M${left},${bottom} H${right}`, stroke: AXIS });
  for (const tick of x.ticks) label(number(tick), toX(tick), bottom + 1.35 * font, "middle");
  label(x.label, (left + right) / 2, bottom + 2.6 * font, "middle");
  if (cursor) add(svg, "path", { d: `M${toX(cursor)},${top} V${bottom}`, stroke: AXIS });
  const room = cursor ? toX(2) - toX(1) : Infinity; // between two layers
  const radius = Math.min(font / 4.2, Math.max(1.7, room / 2.7));
  for (const each of series) drawSeries(svg, each, toX, toY, y.warp === Math.log10, radius);
  return (pixel) => x.ends[0] + ((pixel - left) / (right - left)) * (x.ends[1] - x.ends[0]);
}

// Lines of at most 104 characters. A command breaks only between its flags.
function wrap(text) {
  const lines = [""];
  for (const word of text.split(text.includes(" --") ? / (?=--)/ : " ")) {
    if (`${lines.at(-1)}${word}`.length > 104) lines.push("");
    lines[lines.length - 1] += `${word} `;
  }
  return text ? lines : [];
}

function keyOf({ legend, series, y }) {
  const marks = series.flatMap(({ look, points }) => (/dots|rings/.test(look) ? points : []));
  const hasCrosses = marks.some(([, value]) => isLost(value, y.warp === Math.log10));
  const crosses = "× at the top: too large to draw, as when training diverges. At the bottom: zero.";
  const entries = [...legend, ["", hasCrosses ? crosses : ""]];
  return entries.flatMap(([side, text]) => wrap(text).map((line) => [COLOURS[side] ?? SOFT, line]));
}

// A picture of 1920×1080 that explains itself: a title, what A and B are, and what the marks mean.
async function save(chart, name) {
  const size = { width: 800, height: 450, "font-family": "Helvetica, Arial, sans-serif" };
  const svg = add(new DocumentFragment(), "svg", size);
  add(svg, "rect", { ...size, fill: "white" });
  add(svg, "text", { x: 24, y: 38, "font-size": 22, "font-weight": 700, fill: INK }, chart.title);
  let y = 43;
  for (const [fill, line] of keyOf(chart)) {
    add(svg, "text", { x: 24, y: (y += 19), "font-size": 14, fill }, line);
  }
  const below = add(svg, "g", { transform: `translate(14 ${y + 6})` });
  draw(below, { ...chart, cursor: 0 }, 772, 434 - y, 15);
  const image = new Image();
  const source = new XMLSerializer().serializeToString(svg);
  image.src = `data:image/svg+xml,${encodeURIComponent(source)}`;
  await image.decode();
  const canvas = Object.assign(document.createElement("canvas"), { width: 1920, height: 1080 });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  const link = { href: canvas.toDataURL(), download: `tinyres-${name}.png` };
  Object.assign(document.createElement("a"), link).click();
}

export function show(figure, chart, onPoint) {
  if (!figure.firstChild) {
    const button = Object.assign(document.createElement("button"), { textContent: "save" });
    button.ariaLabel = `Save “${chart.title}” as a picture`;
    figure.appendChild(document.createElement("figcaption")).append(chart.title, button);
    add(figure, "svg", { role: "img", "aria-label": `${chart.title}, against ${chart.x.label}` });
  }
  const svg = figure.querySelector("svg");
  const { width, height } = svg.getBoundingClientRect();
  svg.replaceChildren();
  const font = 0.85 * parseFloat(getComputedStyle(svg).fontSize);
  const valueAt = draw(svg, chart, width, height, font);
  svg.onpointermove = svg.onclick = (event) =>
    onPoint?.(valueAt(event.clientX - svg.getBoundingClientRect().left));
  figure.querySelector("button").onclick = () => save(chart, figure.id);
}
