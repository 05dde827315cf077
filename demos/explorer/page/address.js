// The page's whole state is its address: "#a.depth=20&b.init=xavier&step=40&layer=3".

export let state; // as URLSearchParams. Change it only through `set`
let timer, gesture;

export const count = (name, usual) => Number(state.get(name) ?? usual);

// The settings of network "a" or "b", as Python takes them.
export function flagsOf(side, from = state) {
  const own = [...from].filter(([key]) => key.startsWith(`${side}.`));
  return `${new URLSearchParams(own.map(([key, value]) => [key.slice(2), value]))}`;
}

export function read(usual) {
  clearTimeout(timer);
  timer = gesture = null;
  state = new URLSearchParams((location.hash || usual).slice(1));
}

export function write() {
  if (timer) history.replaceState(null, "", `#${state}`);
  clearTimeout(timer);
  timer = null;
}

// Browsers limit how often the address may be rewritten, so it follows after a moment.
export function set(key, value) {
  state.delete(key); // so that it goes to the end: of two settings that clash, the later one wins
  if (value !== null) state.set(key, value);
  timer ??= setTimeout(write, 400);
}

// Back undoes one gesture: a choice from a menu, a whole drag, or all the arrow keys on a slider.
export function change(settings, slider = null) {
  const isNewGesture = !slider || slider !== gesture;
  if (isNewGesture) {
    write();
    history.pushState(null, "");
  }
  gesture = slider;
  set("step", null); // another network starts afresh
  for (const [key, value] of Object.entries(settings)) set(key, value);
  if (isNewGesture) write();
}

for (const event of ["pointerdown", "focusout"]) {
  addEventListener(event, () => {
    write();
    gesture = null;
  });
}
