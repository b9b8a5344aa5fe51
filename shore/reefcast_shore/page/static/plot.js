// What every chart shares: its axes, its width, and following a finger.
import { Plot, useLayoutEffect, useRef } from "./libraries.js";
import { asDate, DAY, dayOfMonth, HOUR, hourOf, minuteOf, monthOf, shortDayOf, yearOf } from "./times.js";

const AXIS_WIDTH = 40;

const colours = new Map();

export function colour(name) {
  if (!colours.has(name)) colours.set(name, getComputedStyle(document.body).getPropertyValue(`--${name}`));
  return colours.get(name);
}

function timeLabel(timeS, stepS) {
  const date = asDate(timeS);
  if (stepS >= 28 * DAY) return date.getMonth() ? monthOf(timeS) : yearOf(timeS);
  if (stepS >= DAY) return dayOfMonth(timeS);
  if (date.getHours() || date.getMinutes()) return stepS < HOUR ? minuteOf(timeS) : hourOf(timeS);
  return shortDayOf(timeS);
}

export function axes({ hasTimes }) {
  const shared = {
    stroke: colour("soft"),
    font: "11px system-ui, sans-serif",
    grid: { stroke: colour("line"), width: 1 },
    ticks: { show: false },
  };
  const values = (_plot, splits, _axis, _space, stepS) =>
    splits.map((timeS) => (hasTimes ? timeLabel(timeS, stepS) : ""));
  return [
    { ...shared, size: hasTimes ? 30 : 4, gap: 13, space: 44, values },
    { ...shared, size: AXIS_WIDTH, gap: 3, space: 24 },
  ];
}

function followFinger(plot) {
  const follow = ({ touches: [touch] }) => {
    const box = plot.over.getBoundingClientRect();
    plot.setCursor({ left: Math.min(Math.max(touch.clientX - box.left, 0), box.width), top: 1 });
  };
  plot.over.addEventListener("touchstart", follow, { passive: true });
  plot.over.addEventListener("touchmove", follow, { passive: true });
}

// `describe` gives uPlot's options and data, and is called again when `subject` changes. Returns the holder's ref.
export function usePlot(describe, subject) {
  const holder = useRef();
  const cursorLeft = useRef(-1);
  useLayoutEffect(() => {
    const element = holder.current;
    const [options, data] = describe();
    const layout = { width: element.clientWidth, legend: { show: false }, padding: [8, 14, 0, 0] };
    const plot = new Plot({ ...layout, ...options }, data, element);
    followFinger(plot);
    if (cursorLeft.current >= 0) queueMicrotask(() => plot.setCursor({ left: cursorLeft.current, top: 1 }));
    const resizing = new ResizeObserver(() => {
      if (element.clientWidth !== plot.width) plot.setSize({ width: element.clientWidth, height: options.height });
    });
    resizing.observe(element);
    return () => {
      cursorLeft.current = plot.cursor.left;
      resizing.disconnect();
      plot.destroy();
    };
  }, [subject]);
  return holder;
}
