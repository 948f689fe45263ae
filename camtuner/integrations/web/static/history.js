// Loads a camera's last day or week, and draws its estimated gain, state and lighting condition as SVG.

import { $, callApi, setText } from "./client.js";
import { createLabel, createShape } from "./dom.js";

const AXIS_WIDTH_PX = 34;
const HISTORY_TIMEOUT_MS = 20_000;
let loadedHistory = null;
let requestKey = "";
let refreshAtMs = 0;

// Requests the history if the period or the camera's state has changed, or after the server's `refresh_s`.
// The response is not awaited, because a week can take longer than the page's refresh.
export function refreshHistory({ name, label }) {
  const dayCount = $("[name=days]:checked").value;
  const key = JSON.stringify([name, dayCount, label]);
  if (key === requestKey && performance.now() < refreshAtMs) return;
  requestKey = key;
  refreshAtMs = performance.now() + HISTORY_TIMEOUT_MS;
  const handleHistory = (history) => {
    if (key !== requestKey) return;
    loadedHistory = history;
    refreshAtMs = performance.now() + 1000 * history.refresh_s;
    setText($("#period-result"), history.result);
    drawChart();
  };
  const handleError = (error) => key === requestKey && setText($("#period-result"), `The chart is not up to date: ${error.message}`);
  callApi("history", { name, days: dayCount }, "GET", HISTORY_TIMEOUT_MS).then(handleHistory, handleError);
}

// Only a slot with an estimate has a mark in the plot. The strip beneath shows the state of every recorded slot.
function drawChart() {
  const { width, height } = $("#gain").getBoundingClientRect();
  if (!loadedHistory || !width) return;
  const { bars, bands, time_ticks: timeTicks, gain_ticks: gainTicks, slot_count: slotCount } = loadedHistory;
  const [minGain] = gainTicks[0];
  const [maxGain] = gainTicks.at(-1);
  const toX = (fraction) => AXIS_WIDTH_PX + (width - AXIS_WIDTH_PX) * fraction;
  const toY = (gain) => 8 + ((height - 72) * (maxGain - gain)) / (maxGain - minGain);
  const shapes = gainTicks.flatMap(([gain, text]) => [
    createShape("line", { x1: AXIS_WIDTH_PX, x2: width, y1: toY(gain), y2: toY(gain), class: "rule" }),
    createLabel(AXIS_WIDTH_PX - 6, toY(gain) + 4, text, "end"),
  ]);
  ["start", "middle", "end"].forEach((anchor, index) => shapes.push(createLabel(toX(index / 2), height - 3, timeTicks[index], anchor)));

  for (const { slot_index: slotIndex, state, gain_points: gain, gain_interval_points: interval } of bars) {
    const slot = { x: toX(slotIndex / slotCount), width: (width - AXIS_WIDTH_PX) / slotCount };
    shapes.push(createShape("rect", { ...slot, y: height - 54, height: 10, class: state }));
    if (interval) shapes.push(createShape("rect", { ...slot, y: toY(interval[1]), height: toY(interval[0]) - toY(interval[1]), class: "interval" }));
    if (gain !== null) shapes.push(createShape("rect", { ...slot, y: toY(gain) - 1.5, height: 3, class: "estimate" }));
  }
  for (const { name, start_fraction: startFraction, end_fraction: endFraction } of bands) {
    const bandWidth = Math.max(toX(endFraction) - toX(startFraction) - 1, 1);
    const band = createShape("rect", { x: toX(startFraction), width: bandWidth, y: height - 39, height: 18, rx: 3, class: "band" });
    band.classList.toggle("night", name === "night");
    band.append(createShape("title", {}, name));
    shapes.push(band);
    const hasRoomForLabel = bandWidth > 6 * name.length;
    if (hasRoomForLabel) shapes.push(createLabel(toX(startFraction) + bandWidth / 2, height - 26, name, "middle", { class: "band-label" }));
  }
  $("#gain").replaceChildren(...shapes);
}

new ResizeObserver(drawChart).observe($("#history"));
