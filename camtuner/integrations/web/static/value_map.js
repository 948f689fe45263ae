// Draws the map of the agent's learnt actions as SVG.

import { createLabel, createShape } from "./dom.js";

// Draws the agent's best action at each brightness and contrast as an arrow, with its path from the baseline settings
// to the preferred ones.
export function drawValueMap(svg, { arrows, path, home: baseline, preferred }) {
  const toX = (brightness) => 56 + 2.3 * brightness;
  const toY = (contrast) => 250 - 2.3 * contrast;
  const shapes = [createShape("rect", { x: toX(-5), y: toY(105), width: 253, height: 253, class: "rule", fill: "none" })];
  for (const [brightness, contrast, brightnessStep, contrastStep, strength] of arrows) {
    const angleDegrees = (Math.atan2(-contrastStep, brightnessStep) * 180) / Math.PI;
    const transform = `translate(${toX(brightness)} ${toY(contrast)}) rotate(${angleDegrees})`;
    shapes.push(createShape("path", { d: "M-6,0H6M2,-3L6,0L2,3", class: "arrow", opacity: 0.2 + 0.6 * strength, transform }));
  }
  for (const tick of [0, 50, 100]) {
    shapes.push(createLabel(toX(tick), 276, `${tick}%`), createLabel(40, toY(tick) + 4, `${tick}%`, "end"));
  }
  shapes.push(createLabel(toX(50), 293, "brightness"));
  shapes.push(createLabel(-toY(50), 6, "contrast", "middle", { transform: "rotate(-90)" }));

  const createMarker = ([brightness, contrast], radius, className, text, labelOffsetY) => [
    createShape("circle", { cx: toX(brightness), cy: toY(contrast), r: radius, class: className }),
    createLabel(toX(brightness), toY(contrast) - labelOffsetY, text, "middle", { class: `${className}-label` }),
  ];
  const points = path.map(([brightness, contrast]) => `${toX(brightness)},${toY(contrast)}`).join(" ");
  // Each label is on the side that faces away from the other marker.
  const labelDirection = preferred[1] < baseline[1] ? -1 : 1;
  shapes.push(
    createShape("polyline", { points, class: "path" }),
    ...createMarker(preferred, 11, "best", "best", labelDirection * 21 - 4),
    ...createMarker(baseline, 5, "home", "yours", -labelDirection * 18 - 4),
  );
  svg.replaceChildren(...shapes);
}
