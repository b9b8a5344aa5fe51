// What goes on a chart besides its curves.
import { colour } from "./plot.js";

const MARK_ROWS = { foreseen: 1, silent: 1, service: 1, watch: 0, alarm: 0 }; // the later is drawn on top
const MARK_HEIGHT = 4;
const LABEL_HEIGHT = 14;

const pixels = (size) => size * devicePixelRatio;

export function drawMarks(plot, marks, nowS) {
  const { ctx, bbox } = plot;
  const x = (timeS) => Math.min(Math.max(plot.valToPos(timeS, "x", true), bbox.left), bbox.left + bbox.width);
  ctx.save();
  for (const [kind, row] of Object.entries(MARK_ROWS)) {
    ctx.fillStyle = colour(kind);
    const top = bbox.top + bbox.height + pixels(1 + row * (MARK_HEIGHT + 1));
    for (const [sinceS, untilS] of marks[kind] ?? []) {
      ctx.fillRect(x(sinceS), top, Math.max(x(untilS) - x(sinceS), pixels(2)), pixels(MARK_HEIGHT));
    }
  }
  if (nowS > plot.scales.x.min && nowS < plot.scales.x.max) {
    ctx.fillStyle = colour("soft");
    ctx.fillRect(x(nowS), bbox.top, pixels(1), bbox.height);
  }
  ctx.restore();
}

// These are elements, so that a screen reader finds their labels. Two that are close label opposite ends.
export function drawLines(plot, lines) {
  for (const old of plot.over.querySelectorAll(".threshold")) old.remove();
  const { min, max } = plot.scales.y;
  const shown = lines.filter(({ value }) => value > min && value < max).sort((a, b) => b.value - a.value);
  let leftLabelTop = -Infinity;
  for (const { value, label, severity } of shown) {
    const top = plot.valToPos(value, "y");
    const isCrowded = top - leftLabelTop < LABEL_HEIGHT;
    if (!isCrowded) leftLabelTop = top;
    const line = document.createElement("div");
    line.className = `threshold ${severity} ${isCrowded ? "right" : ""}`;
    line.style.top = `${top}px`;
    line.appendChild(document.createElement("span")).textContent = label;
    plot.over.append(line);
  }
}

export function drawDots(plot, dots, ahead) {
  const { ctx } = plot;
  const rings = ahead ? [ahead.low, ahead.high].map(({ at_s, value }) => [at_s, value]) : [];
  const kinds = [
    [dots.suspect, colour("suspect"), colour("suspect")],
    [dots.doubtful, colour("alarm"), colour("alarm")],
    [rings, "white", colour("forecast")],
  ];
  ctx.save();
  ctx.lineWidth = pixels(1.5);
  for (const [points, fill, stroke] of kinds) {
    ctx.fillStyle = fill;
    ctx.strokeStyle = stroke;
    for (const [timeS, value] of points) {
      ctx.beginPath();
      ctx.arc(plot.valToPos(timeS, "x", true), plot.valToPos(value, "y", true), pixels(2), 0, 2 * Math.PI);
      ctx.fill();
      ctx.stroke();
    }
  }
  ctx.restore();
}
