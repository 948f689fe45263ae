// Shows one camera: its headline, notes, settings and decisions, and the panels of the other modules.

import { $, callApi, setText, showNotice } from "./client.js";
import { updateButtons } from "./commands.js";
import { createElement, renderIfChanged, renderList, showBadge } from "./dom.js";
import { refreshHistory } from "./history.js";
import { showImageOutage, showImages } from "./images.js";
import { getSelectedLightingKey, showLearning } from "./learning.js";
import { showSubjects } from "./subjects.js";

const CLASSES_BY_EVENT_KIND = { write: "tuned", kept: "tuned", audited: "tuned", undo: "paused", restore: "paused", paused: "paused", failing: "trouble" };
let lastCamera = null;

export async function showCamera(camera) {
  lastCamera = camera;
  const { name } = camera;
  document.title = `${name} · camtuner`;
  setText($("#name"), name, { verbatim: true });
  setText($("#model"), camera.model ?? "", { verbatim: true });
  showHeadline(camera);
  for (const field of ["reason", "measured"]) setText($(`#${field}`), camera[field]);
  showNotice($("#feed-warning"), camera.feed_warning, "paused");
  $("#measured").hidden = !camera.tuned && !camera.has_audit;
  $("#points-note").hidden = !camera.estimated_gain_points;
  $("#report").href = `report.html?${new URLSearchParams({ camera: name })}`;
  showBadge($("#badge"), camera);
  showControls(camera.controls);
  const [details] = await Promise.all([
    callApi("camera", { name, light: getSelectedLightingKey(), trend: "false" }),
    showImages(camera),
    refreshHistory(camera),
  ]);
  renderList($("#notes"), details.notes, (note) => createElement("li", note));
  renderList($("#decisions"), details.decisions, createDecisionRow);
  showSubjects(details.subjects);
  showLearning(details);
}

export function showCameraOutage() {
  if (!lastCamera) return;
  showHeadline(lastCamera, "When last heard from: ");
  showNotice($("#feed-warning"), "");
  showImageOutage();
}

// The list of changes gets its own element and style, so that a long one does not obscure the rest of the headline.
function showHeadline({ headline, changes }, prefix = "") {
  const [leadingText, resultText] = changes ? headline.split(`${changes}.`) : [headline];
  const parts = [prefix + leadingText];
  if (resultText !== undefined) parts.push(createElement("span", `${changes}.`), createElement("div", resultText));
  renderIfChanged($("#headline"), [prefix, headline], () => $("#headline").replaceChildren(...parts));
}

// Updates the table of settings. The rows are reused, so that a lock button retains the keyboard focus.
function showControls(controls) {
  const body = $("#controls");
  renderList(body, controls.map(({ name }) => name), () => $("tr", $("#control").content).cloneNode(true));
  controls.forEach((control, index) => {
    const { name, label, lock } = control;
    const row = body.rows[index];
    row.className = control.value === control.owner ? "" : "changed";
    const cellTexts = [label, control.value_text, control.owner_text, control.scale?.join(" to ") ?? ""];
    cellTexts.forEach((text, cellIndex) => setText(row.cells[cellIndex], text, { verbatim: true }));
    const button = $("button", row);
    const buttonText = lock ? "Unlock" : "Lock";
    setText(button, buttonText);
    Object.assign(button, { hidden: !control.lockable, ariaLabel: `${buttonText} ${label}` });
    Object.assign(button.dataset, { action: buttonText.toLowerCase(), control: name });
    setText($("span", row), { configuration: "Locked in the configuration", command: "Locked" }[lock] ?? "");
  });
  updateButtons();
}

function createDecisionRow({ time, kind, reason, change }) {
  const row = createElement("li");
  const description = createElement("span", reason);
  if (change) description.prepend(createElement("span", `${change}. `, "change"));
  row.append(createElement("span", time, "quiet"), createElement("b", kind, CLASSES_BY_EVENT_KIND[kind]), description);
  return row;
}
