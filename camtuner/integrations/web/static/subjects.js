// Shows what was measured of the subjects, and draws where they pass over the live frame.

import { $ } from "./client.js";
import { createElement, createShape, renderList } from "./dom.js";

export function showSubjects({ entries, cells }) {
  renderList($("#subjects"), entries, createSubjectRow);
  $("#no-subjects").hidden = entries.length > 0;
  $("#paths-option").hidden = !cells.length;
  renderList($("#path-cells"), cells, ({ weight, ...box }) => createShape("rect", { ...box, "fill-opacity": 0.1 + 0.3 * weight }));
}

function createSubjectRow({ title, lines }) {
  const row = createElement("li");
  row.append(createElement("h3", title), ...lines.map((line) => createElement("p", line)));
  return row;
}

// The overlay has the image's aspect ratio, so that both are letterboxed alike. Its cells are in frame fractions.
function resizeOverlay({ target: { naturalWidth, naturalHeight } }) {
  $("#paths").setAttribute("viewBox", `0 0 ${naturalWidth} ${naturalHeight}`);
  $("#path-cells").setAttribute("transform", `scale(${naturalWidth} ${naturalHeight})`);
}

$("#live").addEventListener("load", resizeOverlay);
$("#show-paths").addEventListener("change", ({ target }) => $("#paths").toggleAttribute("hidden", !target.checked));
