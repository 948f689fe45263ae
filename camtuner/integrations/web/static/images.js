// Shows a camera's live frame, its real frames from before and after tuning, and the simulated preview.

import { $, callApi, clearImage, setText, showImage } from "./client.js";
import { downloadFile } from "./dom.js";

const COMPARISON_SIDES = ["before", "after"];
const enlargedPlaceholder = document.createElement("div");
let cameraName = "";

// Loads a camera's frame from `endpoint` ("live" or "preview") into `image`.
// The image is marked as old unless it is the camera's latest frame, and the feed is live.
export async function loadLatestFrame(image, endpoint, { name, picture: latestFrame }) {
  const handleImage = (body) => {
    showImage(image, body);
    image.requestedFrameAtS = latestFrame?.at_s;
  };
  // A request also signals that the page is open, which makes a camera under audit capture frames for it.
  if (image.requestedFrameAtS !== latestFrame?.at_s || !latestFrame?.live) {
    await callApi(endpoint, { name }).then(handleImage, () => {});
  }
  const isLive = latestFrame?.live && image.requestedFrameAtS === latestFrame.at_s;
  image.classList.toggle("old", !isLive);
}

export async function showImages(camera) {
  cameraName = camera.name;
  await Promise.all([showLiveFrame(camera), showPreview(camera), showComparison(camera)]);
}

export function showImageOutage() {
  for (const image of [$("#live"), $("#preview")]) image.classList.add("old");
  showLiveCaption();
}

export function closeEnlargedImage() {
  $("#enlarged").close();
}

async function showLiveFrame(camera) {
  await loadLatestFrame($("#live"), "live", camera);
  showLiveCaption();
}

function showLiveCaption() {
  const image = $("#live");
  const liveStatus = image.classList.contains("old") ? "Not live: last picture" : "Live";
  setText($("#live-caption"), image.hidden ? "" : `${liveStatus}, ${image.captureTime}`);
}

// The preview is offered only if the server can simulate it, and is requested only while it is expanded.
async function showPreview(camera) {
  $("#simulation").hidden = !camera.preview;
  if (!camera.preview || !$("#simulation").open) return;
  await loadLatestFrame($("#preview"), "preview", camera);
  setText($("#preview-caption"), camera.preview);
}

async function showComparison({ name, comparison, tuned: isTuned }) {
  $("#comparison").hidden = !comparison;
  $("#no-comparison").hidden = Boolean(comparison) || !isTuned;
  if (!comparison && $("#enlarged [data-side]")) closeEnlargedImage();
  await Promise.all(COMPARISON_SIDES.map((side) => showComparisonFrame(name, side, comparison?.[side])));
}

// Loads the frame once. The request names its capture time, so a caption is never shown under a different frame.
async function showComparisonFrame(name, side, frame) {
  const image = $(`#${side}`);
  if (!frame) return clearImage(image);
  if (image.requestedFrameAtS !== frame.at_s) {
    const body = await callApi(side, { name, at_s: frame.at_s }).catch(() => null);
    if (!body) return;
    showImage(image, body);
    image.requestedFrameAtS = frame.at_s;
  }
  setText($(`#${side}-title`), frame.title);
  setText($(`#${side}-caption`), frame.caption, { verbatim: true });
}

function saveComparisonFrame(side) {
  const image = $(`#${side}`);
  if (!image.hidden) downloadFile(image.src, `${cameraName} ${side} ${image.captureTime.replaceAll(":", "-")}.jpg`);
}

// Moves the clicked figure into the dialog, where its image and caption continue to be refreshed.
function toggleEnlargedImage({ currentTarget: button }) {
  if ($("#enlarged").open) return closeEnlargedImage();
  const figure = button.closest("figure");
  figure.replaceWith(enlargedPlaceholder);
  $("#enlarged").append(figure);
  $("#enlarged").showModal();
}

function restoreEnlargedFigure() {
  const figure = $("#enlarged figure");
  enlargedPlaceholder.replaceWith(figure);
  $("button.frame", figure).focus();
}

for (const button of document.querySelectorAll("button.frame")) button.addEventListener("click", toggleEnlargedImage);
for (const side of COMPARISON_SIDES) $(`[data-side=${side}] .link`).addEventListener("click", () => saveComparisonFrame(side));
$("#enlarged").addEventListener("close", restoreEnlargedFigure);
