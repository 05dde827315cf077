// Controls change the address, and `catchUp` asks Python about whatever it is by then.

import * as address from "./address.js";
import { count, flagsOf, state } from "./address.js";
import { LABELS, addControls, onSlide, showControls } from "./controls.js";
import { $, put } from "./dom.js";
import { ask, hasServer } from "./python.js";
import { showResults } from "./results.js";

const STRIDE = 10; // training steps between two pictures
const PATIENCE = 8000; // milliseconds, before the page says that an answer is late
const stops = [...document.querySelectorAll("#tour > a")];
const shown = { a: {}, b: {} }; // for each side, the last { flags, step, question, answer }
let choices, asking, isTraining, failure, faultInAddress;

const lastStep = () => choices.steps.at(-1);
const isCurrent = (side) => shown[side].flags === flagsOf(side);
const canTrain = ({ answer }) => answer?.curve && !answer.diverged;

// A key that makes no sense is left out, and the others stay. Python checks the networks' values.
function readAddress() {
  address.read(stops[0].hash);
  isTraining = faultInAddress = null;
  for (const [key, text] of [...state]) {
    const [low, high] = { step: [0, lastStep()], layer: [1, choices.depth.at(-1)] }[key] ?? [];
    const isControl = /^[ab]\./.test(key) && Object.hasOwn(LABELS, key.slice(2));
    if (isControl || (/^\d+$/.test(text) && low <= text && text <= high)) continue;
    const range = `${key} cannot be '${text}': it takes ${low} to ${high}`;
    faultInAddress = high ? range : `there is no setting '${key}'`;
    address.set(key, null);
  }
  catchUp();
}

function change(settings, slider) {
  isTraining = faultInAddress = null;
  address.change(settings, slider);
  catchUp();
}

function pointAt(layer) {
  if (layer === count("layer", 1)) return;
  address.set("layer", layer);
  render();
}

// Training

// What one side should ask next. A new network comes first, and its histograms last.
function nextFor(side) {
  const [flags, last, wanted] = [flagsOf(side), shown[side], count("step", 0)];
  const isNew = !isCurrent(side) || wanted < last.step;
  if (!isNew && !canTrain(last)) return null;
  const step = isNew ? 0 : Math.min(wanted, last.step + STRIDE);
  const histograms = Number(!isNew && step === wanted);
  const question = `${flags}&steps=${step}&histograms=${histograms}`;
  const order = isNew ? -1 : step;
  return question === last.question ? null : { side, flags, step, question, order };
}

function next() {
  const [first] = [..."ab"].map(nextFor).filter(Boolean).sort((p, q) => p.order - q.order);
  if (first || !isTraining) return first;
  isTraining = advance(STRIDE);
  return next();
}

function whyTrainingEnded() {
  if (count("step", 0) && !Object.values(shown).some(canTrain)) return "Both have diverged.";
  return count("step", 0) === lastStep() ? `Training ends at step ${lastStep()}.` : null;
}

function advance(steps) {
  if (whyTrainingEnded()) return false;
  address.set("step", Math.min(lastStep(), count("step", 0) + steps));
  return true;
}

// A link to a later step is replayed from step 0. That is training too, and can be paused.
function isRunning() {
  const isBehind = (side) => nextFor(side) && (shown[side].step ?? 0) < count("step", 0) - 1;
  return isTraining || [..."ab"].some(isBehind);
}

function pause() {
  const mine = [shown.a, shown.b, asking].filter((it) => it?.side && it.flags === flagsOf(it.side));
  const reached = Math.max(0, ...mine.map(({ step }) => step));
  if (reached < count("step", 0)) address.set("step", reached || null);
  isTraining = false;
}

function press(button) {
  const wasRunning = isRunning();
  if (wasRunning) pause();
  if (button === "train") isTraining = !wasRunning;
  if (button === "once") advance(1);
  if (button === "reset") address.set("step", null);
  address.write();
  catchUp();
}

// Asking

async function askAndMindTheWait(question) {
  const timer = setTimeout(() => {
    failure = "No answer has come for a while. The results below may be out of date.";
    render();
  }, PATIENCE);
  try {
    const answer = await ask(question);
    failure = null;
    return answer;
  } catch (error) {
    failure = error.message;
  } finally {
    clearTimeout(timer);
  }
}

// One question is out at a time, and the next is made only then. So a drag can queue nothing up.
async function catchUp() {
  if (asking) return showState();
  for (let isFirst = true; (asking = next()); isFirst = false) {
    const promised = askAndMindTheWait(asking.question);
    if (isFirst) showState();
    else render(); // the last answer, while Python works on this one
    const answer = await promised;
    if (!answer) break;
    shown[asking.side] = { ...asking, answer };
  }
  asking = isTraining = null;
  address.write();
  render();
}

// Notice that the server has gone, or is back, without waiting for a click.
async function checkServer() {
  if (!asking) {
    const before = failure;
    await askAndMindTheWait("choices");
    if (failure) render();
    else if (before || $("main").classList.contains("stale")) catchUp();
  }
  setTimeout(checkServer, 2000);
}

// Showing

function say(message, offer) {
  $("#status").hidden = !message;
  put("#status span", message?.slice(0, 400) ?? "");
  $("#status a").hidden = !offer;
}

// The controls show what Python built, as one setting can imply another. Until it has answered,
// they show what was asked for.
function settingsOf(side) {
  const asked = Object.fromEntries(new URLSearchParams(flagsOf(side)));
  const built = shown[side].answer?.settings;
  return isCurrent(side) ? { ...asked, ...built } : { ...built, ...asked };
}

function showState() {
  showControls([..."ab"].map(settingsOf));
  for (const stop of stops) {
    const its = new URLSearchParams(stop.hash.slice(1));
    stop.ariaCurrent = [..."ab"].every((side) => flagsOf(side, its) === flagsOf(side));
  }
  const isOld = (side) => !isCurrent(side) || shown[side].step > count("step", 0);
  $("main").classList.toggle("stale", Boolean(failure) || [..."ab"].some(isOld));
  $("main").ariaBusy = Boolean(asking) && !isTraining;
  $("#verdicts").ariaLive = isRunning() ? "off" : "polite";
  $("#train").textContent = isRunning() ? "Pause" : "Train";
  const ended = !asking && whyTrainingEnded();
  put("#ended", ended ? `${ended} Press Reset to start again.` : "");
}

function render() {
  const answers = Object.entries(shown).map(([side, { answer }]) => [side, answer ?? {}]);
  const faults = answers.map(([side, { error }]) => [`network ${side.toUpperCase()}`, error]);
  const [place, fault] = [["the address", faultInAddress], ...faults].find(([, it]) => it) ?? [];
  say(failure ?? (fault && `In ${place}, ${fault}. The other settings stay.`), failure && !hasServer);
  showState();
  showResults(answers.filter(([, answer]) => answer.layers), count("layer", 1), pointAt, change);
}

function connect() {
  addControls(choices, change);
  onSlide($("#layer"), pointAt);
  for (const button of ["train", "once", "reset"]) $(`#${button}`).onclick = () => press(button);
  const isDrawer = () => getComputedStyle($("#panel")).position === "fixed";
  $("#panel").open = !isDrawer();
  $("#panel").ontoggle = () => isDrawer() && $("#panel").open && $("#profiles").scrollIntoView();
  $("main").hidden = false;
  onpopstate = readAddress;
  onresize = render;
  readAddress();
  render();
}

$("#status a").onclick = (event) => {
  event.preventDefault(); // the link itself would drop the part of the address after the #
  location.reload();
};
try {
  say(hasServer ? "Waiting for the server." : "Loading Python into your browser: 18 MB, once.");
  choices = await ask("choices");
  connect();
  if (hasServer) checkServer();
} catch (error) {
  say(error.message, true);
}
