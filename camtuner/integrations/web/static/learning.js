// Shows what was learnt: the best settings for each lighting condition, and the agent's map of the image controls.

import { $, setText } from "./client.js";
import { createElement, renderIfChanged, renderList } from "./dom.js";
import { drawValueMap } from "./value_map.js";

let selectedLightingKey = "";

// Returns the key of the lighting condition whose map is requested, or "" for the current one.
export const getSelectedLightingKey = () => selectedLightingKey;

export function showLearning({ recommendations, lights: conditions }) {
  renderList($("#recommendations"), recommendations, createRecommendationRow);
  $("#unlearnt").hidden = recommendations.length > 0;
  showValueMap(conditions);
}

function createRecommendationRow({ title, settings, result, evidence }) {
  const row = createElement("li");
  row.append(createElement("h3", title), createElement("p", settings, "change"), createElement("p", result), createElement("p", evidence, "quiet"));
  return row;
}

// Lists the known lighting conditions, and shows the image search of the one that includes a value map.
function showValueMap(conditions) {
  const condition = conditions.find(({ arrows }) => arrows);
  $("#learnt").hidden = !condition;
  if (!condition) return;
  const select = $("#light");
  renderList(select, conditions.map(({ key, name }) => [key, name]), ([key, name]) => new Option(name, key));
  if (!selectedLightingKey || condition.key === selectedLightingKey) select.value = condition.key;
  renderIfChanged($("#map"), condition, () => drawValueMap($("#map"), condition));
  setText($("#lesson"), condition.result);
  setText($("#basis"), `${condition.basis} An arrow is the step that it would take from there.`);
}

$("#light").addEventListener("change", ({ target }) => (selectedLightingKey = target.selectedIndex ? target.value : ""));
