// Creates the HTML and SVG elements of the daemon's page. Text is never set as HTML.

import { setText } from "./client.js";

export function createElement(tagName, text = "", className = "") {
  const element = Object.assign(document.createElement(tagName), { className });
  setText(element, String(text));
  return element;
}

export function createShape(tagName, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tagName);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

export function createLabel(x, y, text, anchor = "middle", extraAttributes = {}) {
  return createShape("text", { x, y, "text-anchor": anchor, ...extraAttributes }, text);
}

// Calls `render` only if `data` has changed since the last call for `element`.
// Rebuilding unchanged content would close an open list, or reset the scroll position.
export function renderIfChanged(element, data, render) {
  const json = JSON.stringify(data);
  if (element.renderedJson !== json) render();
  element.renderedJson = json;
}

// Gives `element` one child for each of `items`, unless those are unchanged.
export function renderList(element, items, createChild) {
  renderIfChanged(element, items, () => element.replaceChildren(...items.map(createChild)));
}

// Shows the state's `label` in the element `badge`, in the colour of that state.
export function showBadge(badge, { label, failing, paused, tuned }) {
  const matches = [[failing, "trouble"], [paused, "paused"], [tuned, "tuned"], [true, "plain"]];
  setText(badge, label);
  badge.className = `badge ${matches.find(([isMatch]) => isMatch)[1]}`;
}

// Makes the browser save the content of the blob URL `url` as `fileName`.
export function downloadFile(url, fileName) {
  Object.assign(document.createElement("a"), { href: url, download: fileName }).click();
}
