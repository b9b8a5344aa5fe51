// Wind and sun, under a chart and on its time axis.
import { el } from "./format.js";

const HEIGHT = 50,
  TOP = 8,
  BOTTOM = 46,
  FULL_SUN = 1000,
  HOUR = 3600;
const NOT_USED = {
  mast: "The forecast above used only the buoy's own weather readings.",
  stale: "The forecast above was made without weather, since the buoy's copy is out of date.",
  none: "The forecast above was made without weather, since the buoy has received none.",
  unused: "The forecast above was made without weather, which its model could not use.",
};

function windUnit() {
  return document.querySelector("#imperial").checked ? ["mph", 1 / 0.44704] : ["m/s", 1];
}

function creditOf(text) {
  return text.includes("Open-Meteo") ? el("a", { href: "https://open-meteo.com/", rel: "noreferrer" }, text) : text;
}

export function weatherStrip({ weather, buoy: { forecast }, now_s }, x, { width, left }) {
  if (!weather) return [];
  const shown = (name) =>
    weather.times_s
      .map((t, i) => ({ t, value: weather.values[name][i] }))
      .filter(({ t, value }) => value != null && x(t) >= left && x(t) <= width);
  const [unit, gain] = windUnit(),
    wind = shown("wind_speed"),
    sun = shown("sunlight").filter(({ t, value }) => value > 0 && x(t - HOUR) >= left);
  const most = 10 * Math.ceil(Math.max(10, ...wind.map(({ value }) => value * gain)) / 10);
  const y = (share) => BOTTOM - (BOTTOM - TOP) * Math.min(share, 1);
  const follows = (i) => i && wind[i].t - wind[i - 1].t === HOUR;
  const svg = el(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": "Wind and sun, as forecast" },
    [0, 1].flatMap((share) => [
      el("line", { x1: left, x2: width, y1: y(share), y2: y(share), class: "gridline" }),
      el("text", { x: left - 3, y: y(share) + 3, "text-anchor": "end" }, `${share * most}`),
    ]),
    el("path", {
      class: "sun",
      d: sun.map(({ t, value }) => `M${x(t - HOUR)},${BOTTOM}V${y(value / FULL_SUN)}H${x(t)}V${BOTTOM}Z`).join(""),
    }),
    el("path", {
      class: "wind",
      d: wind.map(({ t, value }, i) => `${follows(i) ? "L" : "M"}${x(t)},${y((value * gain) / most)}h0`).join(""),
    }),
    x(now_s) > left &&
      x(now_s) < width &&
      el("line", { x1: x(now_s), x2: x(now_s), y1: TOP, y2: BOTTOM, class: "now" }),
  );
  return [
    svg,
    el("small", {}, `Line: wind in ${unit}. Yellow: sun. `, creditOf(weather.credit)),
    Object.hasOwn(NOT_USED, forecast?.weather) && el("small", {}, NOT_USED[forecast.weather]),
  ];
}
