// The daemon's page: an overview of all cameras, or the details of the one named by ?camera=.
// The server computes and formats every figure.

import { showCamera, showCameraOutage } from "./camera.js";
import { $, callApi, runRefreshLoop, setText, showNotice } from "./client.js";
import { setCommandTarget } from "./commands.js";
import { showBadge } from "./dom.js";
import { closeEnlargedImage } from "./images.js";
import { formatCameraCounts, showOverview, showOverviewOutage } from "./overview.js";
import { updateSignOutLink } from "./sign_in.js";

let selectedCameraName = new URLSearchParams(location.search).get("camera");

async function refreshPage() {
  const cameras = await callApi("cameras");
  updateSignOutLink();
  setText($("#tally"), cameras.length > 1 ? formatCameraCounts(cameras) : "");
  // The selection is never replaced, so that the same buttons cannot come to control a different camera.
  selectedCameraName ??= cameras.length === 1 ? cameras[0].name : null;
  const camera = cameras.find(({ name }) => name === selectedCameraName);
  const isMissing = selectedCameraName !== null && !camera;
  showNotice($("#gone"), isMissing ? `There is no camera “${selectedCameraName}” now. It may have been removed or renamed.` : "", "paused");
  $("#camera").hidden = !camera;
  $("#overview").hidden = Boolean(camera);
  $("#back").hidden = cameras.length === 1;
  setCommandTarget(camera ?? null);
  if (camera) return showCamera(camera);
  closeEnlargedImage();
  showOverview(cameras);
}

// Marks all displayed data as not current, and disables the buttons.
function showOutage() {
  for (const badge of document.querySelectorAll(".badge")) showBadge(badge, { label: "Not known" });
  setText($("#tally"), "");
  setCommandTarget(null);
  showCameraOutage();
  showOverviewOutage();
  if (document.body.classList.contains("locked")) closeEnlargedImage();
}

runRefreshLoop(refreshPage, 1000, showOutage);
