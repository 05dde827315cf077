// The table of settings: a row for each, with a menu or a slider for each network.

import { $, element } from "./dom.js";

export const LABELS = {
  depth: "Depth", width: "Width", activation: "Activation", init: "Initializer", gain: "Gain",
  norm: "Norm", block: "Skips", order: "Order", branch_scale: "Branch scale", seed: "Seed",
  lr: "Learning rate",
};
const rows = []; // { name, row, setters }

// A finger that lands on a slider may only want to scroll. So the slider is held until the finger
// goes sideways or lifts. If the browser scrolls instead, it stays held.
export function onSlide(slider, moved) {
  let held = null;
  slider.onpointerdown = ({ pointerType, clientX }) => {
    held = pointerType === "mouse" ? null : { x: clientX, value: slider.value };
  };
  const letGo = () => {
    const wanted = held?.wanted;
    held = null;
    if (wanted !== undefined) moved(Number(wanted));
  };
  slider.onpointermove = ({ clientX }) => held && Math.abs(clientX - held.x) > 16 && letGo();
  slider.onpointerup = letGo;
  slider.addEventListener("touchend", () => (held = null));
  slider.oninput = () => {
    if (held) [held.wanted, slider.value] = [slider.value, held.value];
    else moved(Number(slider.value));
  };
}

function addMenu(cell, about, words, formulas, change) {
  const menu = element("select", about);
  const formula = element("small");
  const text = (word) => (formulas ? `${word}: ${formulas[word]}` : word);
  for (const word of words) menu.add(new Option(text(word), word));
  menu.onchange = () => change(menu.value);
  cell.append(menu, formula);
  return (value) => {
    menu.value = value;
    formula.textContent = formulas?.[value] ? `Variance: ${formulas[value]}` : "";
  };
}

// It has a box for "auto" if that is offered.
function addSlider(cell, about, values, change) {
  const numbers = values.filter(Number.isFinite);
  const slider = element("input", { ...about, type: "range", max: numbers.length - 1 });
  const box = element("input", { type: "checkbox", ariaLabel: `Automatic ${about.ariaLabel}` });
  const readout = element("output", { ariaHidden: true });
  onSlide(slider, (notch) => change(numbers[notch], slider));
  box.onchange = () => change(box.checked ? "auto" : numbers[slider.value]);
  if (values.includes("auto")) cell.append(element("label", { title: "1/√L" }, box, "auto"));
  cell.append(readout, slider);
  return (value, alpha = 1) => {
    box.checked = value === "auto";
    const number = box.checked ? +alpha.toFixed(2) : Number(value);
    slider.value = numbers.findLastIndex((each) => each <= number);
    readout.value = slider.ariaValueText = Number.isFinite(number) ? number : "…";
  };
}

export function addControls(choices, onChange) {
  for (const [name, label] of Object.entries(LABELS)) {
    const row = $("#controls").insertRow();
    row.append(element("th", { scope: "row" }, label));
    const setters = [..."ab"].map((side) => {
      const about = { id: `${side}-${name}`, ariaLabel: `${label} of ${side.toUpperCase()}` };
      const cell = row.appendChild(element("td", { className: side }));
      const change = (value, slider) => onChange({ [`${side}.${name}`]: value }, slider);
      const formulas = name === "init" ? choices.formulas : null;
      if (choices[name].some(Number.isFinite)) return addSlider(cell, about, choices[name], change);
      return addMenu(cell, about, choices[name], formulas, change);
    });
    rows.push({ name, row, setters });
  }
}

// `settings` are those of A and of B.
export function showControls(settings) {
  for (const { name, row, setters } of rows) {
    settings.forEach((own, i) => setters[i](own[name], own.alpha));
    row.classList.toggle("differs", `${settings[0][name]}` !== `${settings[1][name]}`);
  }
}
