// Sends the displayed camera's commands, and shows their results. Keep has a confirmation dialog.

import { $, callApi, isEnabled, setEnabled, setText, showNotice } from "./client.js";
import { createElement, renderList } from "./dom.js";

const RESULT_TIMEOUT_MS = 20_000;
let targetCamera = null;
let isCommandPending = false;
let commandResult = null;

// Sets the camera that the buttons control. With null, as during an outage, they are disabled.
export function setCommandTarget(camera) {
  targetCamera = camera;
  if (camera) showKeepChanges(camera);
  else $("#keep-dialog").close();
  updateButtons();
  showCommandResult();
}

// Enables each button whose action applies to the camera, unless a command is pending.
export function updateButtons() {
  const camera = targetCamera;
  const canKeep = camera?.tuned && !camera.failing;
  const isOverrideUnconfirmed = !$("#keep-rejection").hidden && !$("#keep-override").checked;
  const applicability = camera && {
    pause: !camera.paused,
    resume: camera.paused || camera.failing,
    "confirm-keep": canKeep,
    keep: canKeep && !isOverrideUnconfirmed,
  };
  for (const button of document.querySelectorAll("[data-action]")) {
    setEnabled(button, Boolean(camera) && !isCommandPending && (applicability[button.dataset.action] ?? true));
  }
  if (!camera) return;
  $("#observe-item").hidden = camera.mode === "observe";
  for (const button of document.querySelectorAll("[data-action=tune]")) button.hidden = camera.mode !== "observe";
}

// Shows the last command's result until the camera fails or recovers. It also expires after `RESULT_TIMEOUT_MS`,
// unless the camera is failing, or it is the result of Keep, which has warnings and the way to undo it.
function showCommandResult() {
  const isCurrent = commandResult && targetCamera?.failing === commandResult.failing && targetCamera.name === commandResult.name;
  if (!isCurrent || Date.now() > commandResult.expiresAtMs) commandResult = null;
  for (const element of [$("#answer"), $("#lock-answer")]) {
    showNotice(element, commandResult?.element === element ? commandResult.text : "", commandResult?.styleClass);
  }
}

// Sends `action`, and shows its result in `element`. Returns the error, or null on success.
async function sendCommand(action, commandArguments, element = $("#answer")) {
  const { name, failing, paused } = targetCamera;
  isCommandPending = true;
  updateButtons();
  const { answer, error = null } = await callApi(action, { name, ...commandArguments }, "POST").catch((error) => ({ error }));
  const styleClass = error ? "trouble" : "plain";
  const expiresAtMs = failing || action === "keep" ? Infinity : Date.now() + RESULT_TIMEOUT_MS;
  // The headline and the reason describe a new pause in full, unless they describe a failure or an earlier pause.
  const isAnswerRedundant = action === "pause" && !error && !failing && !paused;
  commandResult = isAnswerRedundant ? null : { text: error?.message ?? answer, styleClass, element, name, failing, expiresAtMs };
  isCommandPending = false;
  updateButtons();
  showCommandResult();
  return error;
}

// Lists the changes that Keep would make permanent. An override applies only to the settings that were refused.
function showKeepChanges({ changes }) {
  if ($("#keep-changes").currentText !== changes) showKeepHazards([]);
  setText($("#keep-changes"), changes, { verbatim: true });
}

function showKeepHazards(hazards) {
  renderList($("#keep-hazards"), hazards, (hazard) => createElement("li", hazard));
  $("#keep-rejection").hidden = !hazards.length;
  $("#keep-override").checked = false;
  setText($("[data-action=keep]"), hazards.length ? "Keep anyway" : "Keep them");
  updateButtons();
}

async function sendKeepCommand() {
  const error = await sendCommand("keep", { force: $("#keep-override").checked });
  if (error?.details?.hazards?.length) showKeepHazards(error.details.hazards);
  else $("#keep-dialog").close();
}

function handleClick({ target }) {
  const { action, control } = target.dataset;
  if (!target.closest("#menu") || action) $("#menu").open = false;
  if (!action || !isEnabled(target)) return;
  if (action === "confirm-keep") {
    showKeepHazards([]);
    $("#keep-dialog").showModal();
  } else if (action === "keep") sendKeepCommand();
  else if (action === "timed-pause") sendCommand("pause", { duration_s: $("#duration").value });
  else if (control) sendCommand(action, { control }, $("#lock-answer"));
  else sendCommand(action, {});
}

document.addEventListener("click", handleClick);
$("#menu").addEventListener("keydown", ({ key }) => key === "Escape" && ($("#menu").open = false));
$("#keep-override").addEventListener("change", updateButtons);
