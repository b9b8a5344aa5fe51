// Elements, times and units. Text from a buoy only ever becomes a text node.

import table from "./variables.js";

export function el(tag, attributes, ...children) {
  const svg = ["svg", "path", "line", "circle", "text"].includes(tag);
  const node = svg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const VARIABLES = new Map(Object.entries(table.variables));
const IMPERIAL = new Map([
  ["°C", ["°F", 1.8, 32]],
  ["m", ["ft", 1 / 0.3048, 0]],
  ["m/s", ["ft/s", 1 / 0.3048, 0]],
]);

export const CHARTED = table.charted;

export function quantity(name, ownUnit = "") {
  const { label, unit: metric, decimals } = VARIABLES.get(name) ?? { label: name, unit: ownUnit, decimals: 2 };
  const [unit, gain, offset] = (document.querySelector("#imperial").checked && IMPERIAL.get(metric)) || [metric, 1, 0];
  const convert = (value) => value * gain + offset;
  return {
    label,
    convert,
    show: (value) =>
      value == null ? "no reading" : `${convert(value).toFixed(decimals)} ${unit === label ? "" : unit}`.trim(),
  };
}

export const seconds = (time) => Date.parse(time) / 1000;
const DAY_AND_TIME = new Intl.DateTimeFormat([], {
  weekday: "short",
  day: "numeric",
  month: "short",
  hour: "numeric",
  minute: "2-digit",
});
export const local = (utcS) => DAY_AND_TIME.format(utcS * 1000);

export function ago(utcS, nowS) {
  if (utcS == null) return "at an unknown time";
  const minutes = Math.max(0, Math.round((nowS - utcS) / 60));
  return minutes < 90
    ? `${minutes} min ago`
    : minutes < 2880
      ? `${Math.round(minutes / 60)} h ago`
      : `${Math.round(minutes / 1440)} days ago`;
}

export const age = (ageS) => (ageS == null ? "age unknown" : `read ${ago(0, ageS)}`);

export function newest(name, { latest, doubtful }) {
  const { show } = quantity(name);
  return name in doubtful ? `${show(doubtful[name])} (doubtful)` : show(latest[name]);
}
