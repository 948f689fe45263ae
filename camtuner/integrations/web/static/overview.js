// Shows a tile for each camera, and handles the buttons that pause and resume all cameras.

import { $, callApi, isEnabled, setEnabled, setText, showNotice } from "./client.js";
import { renderList, showBadge } from "./dom.js";
import { loadLatestFrame } from "./images.js";

const RESULT_TIMEOUT_MS = 20_000;
const tilesByName = new Map();
let isLoadingTileImages = false;
let isCommandPending = false;
let resultTimerId = null;

// Returns text such as "5 cameras · 1 failing · 2 tuned", without the counts that are 0.
export function formatCameraCounts(cameras) {
  const countCameras = (field) => cameras.filter((camera) => camera[field]).length;
  const stateCounts = ["failing", "tuned", "paused"].map((field) => [countCameras(field), field]);
  const nonZeroCounts = [[cameras.length, "cameras"], ...stateCounts].filter(([count]) => count);
  return nonZeroCounts.map((entry) => entry.join("\u00a0")).join(" · ");
}

// Shows a tile for each camera, the failing ones first.
export function showOverview(cameras) {
  const sortedCameras = cameras.toSorted((first, second) => second.failing - first.failing);
  renderList($("#tiles"), sortedCameras.map(({ name }) => name), getTile);
  for (const camera of sortedCameras) {
    const tile = getTile(camera.name);
    showBadge($(".badge", tile), camera);
    const shortHeadline = camera.headline.replace(camera.changes && `: ${camera.changes}`, "");
    setText($("p", tile), camera.failing ? camera.reason : camera.feed_warning || shortHeadline);
  }
  $("#all-cameras").hidden = cameras.length < 2;
  setEnabled($("#pause-all"), !isCommandPending);
  setEnabled($("#resume-all"), !isCommandPending && cameras.some(({ paused }) => paused));
  // The images are not awaited, so that a stalled request does not delay the next refresh of the states.
  if (!isLoadingTileImages) {
    isLoadingTileImages = true;
    loadTileImages(sortedCameras).finally(() => (isLoadingTileImages = false));
  }
}

export function showOverviewOutage() {
  disableButtons();
  for (const tile of tilesByName.values()) $("img", tile).classList.add("old");
}

function disableButtons() {
  for (const button of [$("#pause-all"), $("#resume-all")]) setEnabled(button, false);
}

// Returns the tile of the camera `name`, and creates it on the first call.
function getTile(name) {
  if (!tilesByName.has(name)) {
    const tile = $("a", $("#tile").content).cloneNode(true);
    tile.href = `?${new URLSearchParams({ camera: name })}`;
    setText($("h2", tile), name, { verbatim: true });
    tilesByName.set(name, tile);
  }
  return tilesByName.get(name);
}

async function loadTileImages(cameras) {
  for (const camera of cameras) await loadLatestFrame($("img", getTile(camera.name)), "live", camera);
}

// Sends the command that the clicked button's ID names. A result that reports a failure stays until the next command.
async function handleButtonClick({ currentTarget: button }) {
  if (!isEnabled(button)) return;
  const durationS = $("#all-duration").value;
  const query = button.id === "pause-all" && durationS ? { duration_s: durationS } : {};
  isCommandPending = true;
  disableButtons();
  clearTimeout(resultTimerId);
  const { answer, ok: isSuccess } = await callApi(button.id, query, "POST").catch((error) => ({ answer: error.message, ok: false }));
  isCommandPending = false;
  showNotice($("#all-answer"), answer, isSuccess ? "plain" : "trouble");
  if (isSuccess) resultTimerId = setTimeout(() => showNotice($("#all-answer"), ""), RESULT_TIMEOUT_MS);
}

$("#all-duration").append(...[...$("#duration").options].map(({ text, value }) => new Option(`for ${text}`, value)));
for (const button of [$("#pause-all"), $("#resume-all")]) button.addEventListener("click", handleButtonClick);
