// The web page of `camtuner steer`.

import { $, callApi, isEnabled, runRefreshLoop, setEnabled, setText, showImage, showNotice } from "./client.js";

// The names of the negative and the positive direction, on the pan axis and on the tilt axis.
const DIRECTION_NAMES = [["left", "right"], ["down", "up"]];
const ANSWER_DURATION_MS = 6000;
const STATE_TIMEOUT_MS = 1000;
const CAMERA_TIMEOUT_MS = 15_000;
let isUpdatePending = false;
let cameraErrorMessage = "";
let answerTimerId = null;
let hasEndedAtRest = false;

// Returns `formatAxis(value, directionName)` for each axis whose entry in `values` is not zero.
function describeAxes(values, formatAxis) {
  return values.flatMap((value, axis) => {
    if (!value) return [];
    const [negativeName, positiveName] = DIRECTION_NAMES[axis];
    return [formatAxis(value, value > 0 ? positiveName : negativeName)];
  });
}

// Returns the heading that says whether the camera is moving and, if not, why, and the heading's CSS class.
// The camera is called stopped or still only if `stopped` is set, which means that its position confirms it.
function describeMotion(state) {
  if (state.problem || !state.position_live) return ["Stop not confirmed: the camera may be moving", "trouble"];
  const directions = describeAxes(state.moving, (_, directionName) => directionName);
  if (directions.length) return [`Moving ${directions.join(" and ")}`, "tuned"];
  if (state.moved_externally) return ["Moving: something else is steering the camera", "paused"];
  if (!state.stopped) return ["Stopping", "paused"];
  if (state.ending) return ["Stopped: steer has ended", ""];
  if (state.stalled) return ["Stopped: no frames are coming", ""];
  if (!state.face) return ["Stopped: no face in view", ""];
  if (!state.centred) return ["Still: face the screen and hold your pose", ""];
  if (state.held) return ["Stopped for safety: come back to the centre, then turn again", ""];
  return [state.at_limit ? "Stopped at its limit" : "Still", ""];
}

// Returns the caption of the camera's image.
function formatPositionCaption({ position, position_live }) {
  const [pan, tilt] = position.map(Math.round);
  const angles = `${pan}°, tilt ${tilt}°`;
  return position_live ? `Pan ${angles}` : `Not live. Last seen at pan ${angles}`;
}

function showHeading(text, styleClass) {
  setText($("#motion"), text);
  $("#motion").className = styleClass;
}

// Returns the caption of the operator's image. `classes` holds the head's turn class, from -2 to 2, on each axis.
function formatPoseCaption({ classes, face, stalled }) {
  if (stalled) return "Not live";
  if (!classes) return face ? "No centre yet" : "No face";
  const turns = describeAxes(classes, (value, directionName) => `${Math.abs(value) > 1 ? "hard" : "slight"} ${directionName}`);
  return `Your head: ${turns.join(", ") || "centre"}`;
}

// Shows that the server is unreachable. The PTZ controller sends a stop after half a second without input, but it cannot
// report the result to this page.
function showOutage() {
  if (hasEndedAtRest) showHeading("Stopped: steer has ended", "");
  else showHeading("Stop not confirmed: steer does not answer", "trouble");
  for (const selector of ["#prompt", "#problem"]) showNotice($(selector), "");
  for (const selector of ["#pose", "#position"]) setText($(selector), "Not live");
  for (const button of document.querySelectorAll("button")) setEnabled(button, false);
}

// Fetches the steering state and the operator's image, and displays them.
async function refreshState() {
  const state = await callApi("state", {}, "GET", STATE_TIMEOUT_MS);
  hasEndedAtRest = state.ending && state.stopped;
  showHeading(...describeMotion(state));
  const isTracking = !state.stalled && !state.ending;
  showNotice($("#prompt"), isTracking ? state.centre_prompt : "", "paused");
  showNotice($("#problem"), state.problem || cameraErrorMessage);
  setText($("#pose"), formatPoseCaption(state));
  $("#operator").classList.toggle("old", state.stalled);
  setText($("#position"), formatPositionCaption(state));
  if (!isUpdatePending) $("#mirror").checked = state.mirrored;
  setEnabled($("#neutral"), isTracking && !isUpdatePending);
  setEnabled($("#forget"), state.neutral && !state.ending && !isUpdatePending);
  await callApi("operator", {}, "GET", STATE_TIMEOUT_MS).then((image) => showImage($("#operator"), image), () => {});
}

// Polls the camera's image in a separate loop, so that a slow camera does not delay the state updates.
async function pollCameraImage() {
  for (;;) {
    if (!document.hidden) {
      cameraErrorMessage = await callApi("view", {}, "GET", CAMERA_TIMEOUT_MS).then(
        (image) => {
          showImage($("#view"), image);
          return "";
        },
        (error) => error.message,
      );
    }
    $("#view").classList.toggle("old", Boolean(cameraErrorMessage));
    await sleepSeconds(cameraErrorMessage ? 5 : 0.1);
  }
}

function sleepSeconds(seconds) {
  return new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
}

// Displays the result of a button for `ANSWER_DURATION_MS`, or clears it if `text` is empty.
function showAnswer(text, styleClass) {
  clearTimeout(answerTimerId);
  showNotice($("#answer"), text, styleClass);
  answerTimerId = setTimeout(() => showNotice($("#answer"), ""), ANSWER_DURATION_MS);
}

// Posts a change of preferences, and displays `successMessage` or the error.
async function postUpdate(path, query, successMessage) {
  isUpdatePending = true;
  showAnswer("");
  await callApi(path, query, "POST").then(
    () => showAnswer(successMessage, "plain"),
    (error) => showAnswer(error.message),
  );
  isUpdatePending = false;
}

$("#neutral").addEventListener("click", ({ target }) => {
  if (isEnabled(target)) postUpdate("neutral", {}, "Your pose is the centre now, and is saved.");
});
$("#forget").addEventListener("click", ({ target }) => {
  if (isEnabled(target)) postUpdate("forget", {}, "Forgotten. The centre is now set at each start.");
});
$("#mirror").addEventListener("change", ({ target }) => postUpdate("mirror", { on: target.checked }, ""));
runRefreshLoop(refreshState, 100, showOutage);
pollCameraImage();
