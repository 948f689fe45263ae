// Shows the report of the camera named by ?camera=, or of all cameras. It is fetched like any other API response,
// so the token stays in a header, and Home Assistant's ingress accepts the request.

import { $, callApi, setText } from "./client.js";
import { downloadFile } from "./dom.js";

const REPORT_TIMEOUT_MS = 60_000;
const STYLE_PATTERN = /<style>(.*?)<\/style>/s;

// The server has escaped all text in `html`. The content security policy forbids an inline <style>, so its rules are
// applied as a constructed style sheet.
function showReport(html) {
  const styleSheet = new CSSStyleSheet();
  styleSheet.replaceSync(html.match(STYLE_PATTERN)[1]);
  document.adoptedStyleSheets = [styleSheet];
  const report = new DOMParser().parseFromString(html.replace(STYLE_PATTERN, ""), "text/html");
  $("main").replaceChildren(...report.body.childNodes);
  const reportUrl = URL.createObjectURL(new Blob([html], { type: "text/html" }));
  $("#save").addEventListener("click", () => downloadFile(reportUrl, "camtuner report.html"));
  $("#print").addEventListener("click", () => print());
  for (const button of [$("#save"), $("#print")]) button.hidden = false;
}

const cameraName = new URLSearchParams(location.search).get("camera");
$("#back").search = location.search;
callApi("report", cameraName === null ? {} : { name: cameraName }, "GET", REPORT_TIMEOUT_MS).then(showReport, (error) => setText($("#notice"), error.message));
