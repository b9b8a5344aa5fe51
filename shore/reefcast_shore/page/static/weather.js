// Wind and sun, under a chart and on its time axis.
import { html, Plot } from "./libraries.js";
import { axes, colour, usePlot } from "./plot.js";

const HEIGHT = 56;
const FULL_SUN = 1000;
const NOT_USED = new Map([
  ["mast", "The forecast above used only the buoy's own weather readings."],
  ["stale", "The forecast above was made without weather, since the buoy's copy is out of date."],
  ["none", "The forecast above was made without weather, since the buoy has received none."],
  ["unused", "The forecast above was made without weather, which its model could not use."],
]);

function describe({ weather, period_s }) {
  const strongest = 10 * Math.ceil(Math.max(10, ...weather.wind) / 10);
  const hourBefore = Plot.paths.stepped({ align: -1 });
  const options = {
    height: HEIGHT,
    scales: { x: { range: period_s }, y: { range: [0, strongest] }, sun: { range: [0, FULL_SUN] } },
    axes: axes({ hasTimes: false }),
    series: [
      {},
      { scale: "sun", fill: colour("sun"), width: 0, paths: hourBefore, points: { show: false } },
      { stroke: colour("sea"), width: 1.5, points: { show: false } },
    ],
    cursor: { show: false },
  };
  return [options, [weather.times_s, weather.sun, weather.wind]];
}

export function WeatherStrip({ view }) {
  const holder = usePlot(() => describe(view), view);
  const { credit, wind_unit } = view.weather;
  const source = credit.includes("Open-Meteo") ? html`<a href="https://open-meteo.com/">${credit}</a>` : credit;
  return html`
    <div class="weather" ref=${holder} role="img" aria-label="Wind and sun, as forecast"></div>
    <small>Line: wind in ${wind_unit}. Yellow: sun. ${source}</small>
    <small>${NOT_USED.get(view.weather_used)}</small>`;
}
