// Text is only ever added as text, so nothing from the address can become markup.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Unchanged text is left alone, or a screen reader would repeat it and a selection be lost.
export function put(selector, ...parts) {
  const [old, made] = [$(selector), element("p", {}, ...parts)];
  if (old.textContent !== made.textContent) old.replaceChildren(...made.childNodes);
}
