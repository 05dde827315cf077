// The answers, as tables and charts. `nets` is a list of [side, answer].

import { countAxis, logAxis, number, percent, show } from "./charts.js";
import { $, element } from "./dom.js";
import { showWords } from "./words.js";

const NAMES = { a: "● A", b: "◆ B" };
const BANDS = { gradient_rms: "gradient_band", activation_rms: "activation_band" };

// One network's measurements by layer, over its theory. A branch carries only a part of the signal.
function profile(side, { layers: now, start: { layers: start } }, key) {
  const points = (layers, inBranch, value) =>
    layers.filter((row) => row.in_branch === inBranch).map((row) => [row.layer, value(row)]);
  const known = (all) => all.filter(([, value]) => Number.isFinite(value));
  const predicted = (inBranch) => known(points(start, inBranch, (row) => row[`predicted_${key}`]));
  const edge = (end) => known(points(start, false, (row) => row[BANDS[key]]?.[end]));
  const measured = (inBranch) => {
    const all = points(now, inBranch, (row) => row[key]);
    return key === "cosine" ? known(all) : all; // a missing size is an overflow, and is drawn
  };
  return [
    { side, look: "band", points: [...edge(0), ...edge(1).reverse()] },
    { side, look: "theory", points: predicted(false) },
    { side, look: "theory", points: predicted(true) },
    { side, look: "rings", points: measured(true) },
    { side, look: "dots", points: measured(false) },
  ];
}

function curve(side, net, key) {
  const points = net.curve.map((moment) => [moment.step, moment[key]]);
  if (net.diverged && key === "loss") points.at(-1)[1] = null; // it would flatten the other's curve
  return [{ side, look: "curve", points }, { side, look: "dots", points: points.slice(-1) }];
}

function histogram(side, shares) {
  if (!shares) return [];
  const edge = (i) => -4 + (8 * i) / shares.length; // as BINS in run.py
  const points = shares.flatMap((share, i) => [[edge(i), share], [edge(i + 1), share]]);
  return ["band", "curve"].map((look) => ({ side, look, points: [[-4, 0], ...points, [4, 0]] }));
}

function showTable(table, nets, rows) {
  const heads = nets.map(([side]) => element("th", { className: side }, side.toUpperCase()));
  const lines = Object.entries(rows).map(([name, cell]) => {
    const cells = nets.map(([, net]) => element("td", {}, cell(net) ?? "–"));
    return element("tr", {}, element("th", { scope: "row" }, name), ...cells);
  });
  table.replaceChildren(element("tr", {}, element("td", {}), ...heads), ...lines);
}

function showTables(nets, layer) {
  const ofLayer = (cell) => (net) => {
    const row = net.layers[layer - 1];
    return row && cell(row, net.start.layers[layer - 1]);
  };
  const besideTheory = (key) =>
    ofLayer((row, { [`predicted_${key}`]: predicted }) => {
      const measured = row[key] === null && key === "cosine" ? "–" : number(row[key]);
      return predicted === null ? measured : `${measured} (${number(predicted)})`;
    });
  showTable($("#layer-numbers"), nets, {
    "Gradient (theory)": besideTheory("gradient_rms"),
    "Activation (theory)": besideTheory("activation_rms"),
    "Cosine (theory)": besideTheory("cosine"),
    "Weights’ gradient": ofLayer((row) => number(row.weight_gradient_rms)),
    "Dead, saturated": ofLayer((r) => `${percent(r.dead_share)}, ${percent(r.saturated_share)}`),
  });
  showTable($("#scores"), nets, {
    "First loss": (net) => number(net.curve[0].loss),
    "Loss now": (net) => (net.diverged ? "diverged" : number(net.curve.at(-1).loss)),
    "Accuracy now": (net) => (net.diverged ? null : percent(net.curve.at(-1).accuracy)),
  });
}

function notes(nets, step) {
  const rows = nets.flatMap(([, net]) => net.layers);
  const parts = [
    "Marks are measured" + (rows.some((row) => row.in_branch) ? ", hollow ones in a branch." : "."),
    `Lines are the theory${step ? " before training" : ""}, and bands show what chance allows.`,
    rows.some((row) => !row.gradient_rms || !row.activation_rms) && "× is zero, or too large.",
    ...nets.map(([side, { start }]) => {
      const why = start.layers.map((row) => row.no_prediction_reason).find(Boolean);
      return why && `No theory for ${side.toUpperCase()}: ${why}.`;
    }),
  ];
  return parts.filter(Boolean);
}

export function showResults(nets, pointedAt, onPoint, onChange) {
  const deepest = Math.max(2, ...nets.map(([, net]) => net.layers.length));
  const step = Math.max(0, ...nets.map(([, net]) => net.curve.at(-1).step));
  const nearest = (place) => Math.max(1, Math.min(deepest, Math.round(place) || 1));
  const layer = nearest(pointedAt);
  for (const side of "ab") showWords(side, Object.fromEntries(nets)[side], onChange);
  showTables(nets, layer);
  Object.assign($("#layer"), { max: deepest, value: layer });
  $("#layer-number").textContent = layer;
  $("#step").textContent = step;
  $("#key").textContent = notes(nets, step).join(" ") + " Point at a layer.";

  const names = nets.map(([side, net]) => [side, `${NAMES[side]}: ${net.command}`]);
  const plot = (id, title, x, makeY, seriesOf, { note = "", cursor } = {}) => {
    const series = nets.flatMap(([side, net]) => seriesOf(side, net));
    const values = series.flatMap(({ look, points }) => (look === "band" ? [] : points));
    const y = makeY(values.map(([, value]) => value));
    const chart = { title, legend: [...names, ["", note]], x, y, series, cursor };
    show($(`#${id}`), chart, cursor && ((place) => onPoint(nearest(place))));
  };
  const sizes = (values) => logAxis(values, 3);
  const shares = (ticks, more) => () => ({ ends: [0, 1], ticks, ...more });

  const layers = countAxis("layer", 0, deepest + 1);
  const byLayer = { cursor: layer, note: notes(nets, step).slice(0, 2).join(" ") };
  const profileOf = (key) => (side, net) => profile(side, net, key);
  const backward = { ...layers, label: "layer (the gradient travels ←)" };
  plot("gradient", "Size of the gradient", backward, sizes, profileOf("gradient_rms"), byLayer);
  plot("activation", "Size of the activation", layers, sizes, profileOf("activation_rms"), byLayer);
  const cosines = shares([0, 0.25, 0.5, 0.75, 1]);
  const alike = { ...layers, label: "layer (cosine 1: all alike)" };
  plot("cosine", "Cosine between digits", alike, cosines, profileOf("cosine"), byLayer);

  const steps = countAxis("step", 0, Math.max(100, step));
  const accuracies = shares([0, 0.5, 1], { text: percent });
  plot("loss", "Loss", steps, (all) => logAxis(all, 1), (side, net) => curve(side, net, "loss"));
  plot("accuracy", "Accuracy", steps, accuracies, (side, net) => curve(side, net, "accuracy"));

  // The root keeps ReLU's spike at 0 from flattening everything else.
  const heights = shares([0, 0.1, 0.5, 1], { text: percent, warp: Math.sqrt });
  ["Activations", "Gradients"].forEach((title, kind) => {
    const bins = (side, net) => histogram(side, net.histograms[layer - 1]?.[kind]);
    const about = { note: `The share of the values in each bin, at layer ${layer}.` };
    plot(title.toLowerCase(), title, countAxis("value ÷ size", -4, 4), heights, bins, about);
  });
}
