// What the page says of one network: the verdict on its start, the reason, and how training goes.

import { percent } from "./charts.js";
import { LABELS } from "./controls.js";
import { element, put } from "./dom.js";

const list = (words) => new Intl.ListFormat("en").format(words);

// Python has tried this change. It is named by its controls, and a click makes it.
function advice(side, { words, changes }, onChange) {
  const entries = Object.entries(changes);
  if (!entries.length) return [words];
  const settings = Object.fromEntries(entries.map(([name, value]) => [`${side}.${name}`, value]));
  const steps = list(entries.map(([name, value]) => `${LABELS[name]} to ${value}`));
  return [`${words}. `, element("button", { onclick: () => onChange(settings) }, `Set ${steps}.`)];
}

function overruled({ overruled: names }) {
  const labels = list(names.map((name) => LABELS[name]));
  return labels && `Your choice of ${labels} does not work with a later one, so it is left out. `;
}

function progress({ training, curve, diverged }) {
  if (!curve.at(-1).step) return ["Press Train to see what happens."];
  const [, state, course] = training.conclusion.match(/(.*?:)(.*)/);
  const accuracy = diverged ? "" : ` The accuracy is ${percent(curve.at(-1).accuracy)}.`;
  return [element("b", {}, state), course, accuracy];
}

export function showWords(side, net, onChange) {
  const say = (selector, parts) => put(selector, ...(net ? parts() : []));
  const card = `#verdicts .${side}`;
  say(`${card} h2 span`, () => [`At the start: ${net.start.conclusion}`]);
  say(`${card} .why`, () => [
    `${overruled(net)}${net.start.why} ${net.start.expect} `,
    ...advice(side, net.advice, onChange),
  ]);
  say(`${card} .training`, () => progress(net));
  const flags = () => net.command.split(/ (?=--)/); // so that a line breaks only between them
  say(`#commands .${side} code`, () => flags().flatMap((flag) => [element("span", {}, flag), " "]));
}
