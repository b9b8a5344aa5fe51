// The chosen period: its charts, what happened in it, and its data to download.
import { query, useAnswer } from "./api.js";
import { ChartCard } from "./chart.js";
import { html } from "./libraries.js";
import { addressOf, Periods } from "./periods.js";
import { DAY, duration, HOUR, when } from "./times.js";
import { WeatherStrip } from "./weather.js";

const DOWNLOADS = {
  hourly: "Hourly values",
  readings: "Every reading, with flags",
  alerts: "Alerts and visits",
  forecasts: "Forecasts",
};
const MARKS = { alarm: "alarm", watch: "watch", foreseen: "warning", service: "service visit", silent: "silent" };

const rangeOf = (period) => (period ? { from: period[0], to: period[1] } : {});

function Happening({ name, happening, nowS }) {
  const { kind, text, since_s, until_s, worst, acknowledged_by } = happening;
  const details = [
    when(since_s, nowS),
    until_s == null ? "still going on" : until_s > since_s && `for ${duration(until_s - since_s)}`,
    worst && `worst ${worst}`,
    acknowledged_by && `acknowledged by ${acknowledged_by}`,
  ];
  const around = [since_s - 12 * HOUR, (until_s ?? nowS) + 12 * HOUR];
  return html`
    <li class=${kind}>
      <a href=${addressOf(name, around)} onClick=${() => document.querySelector(".choosing").scrollIntoView()}>${text}</a>
      <small>${details.filter(Boolean).join(", ")}</small>
    </li>`;
}

function Happenings({ name, view, nowS }) {
  const { happenings, unlisted, kept_since_s } = view;
  return html`
    <section class="card">
      <h2>Alerts and visits in this period</h2>
      ${kept_since_s && html`<p>Alerts and forecasts were not kept before ${when(kept_since_s, nowS)}.</p>`}
      ${!happenings.length && !kept_since_s && html`<p>None.</p>`}
      <ul class="happenings">${happenings.map((happening) => html`<${Happening} ...${{ name, happening, nowS }} />`)}</ul>
      ${unlisted > 0 && html`<small>And ${unlisted} more. Choose a shorter period, or download them all.</small>`}
    </section>`;
}

function Key({ view, isNow }) {
  const measured = view.step_s >= DAY ? "Grey: each day's low to high." : "Black: measured.";
  const foreseen = view.step_s >= DAY ? "the low and high as forecast" : "as forecast";
  const forecast = isNow
    ? "Blue: the forecast, and the band that holds nine outcomes in ten. Rings: the likely low and high."
    : `Blue: ${foreseen} at the midnight before.`;
  const marks = Object.entries(MARKS).map(([kind, label]) => html`<span class="mark ${kind}">${label}</span> `);
  return html`
    <p><small>${measured} ${forecast} Dots: doubtful readings. Along the time axis: ${marks}</small></p>`;
}

function Downloads({ path, range }) {
  const links = Object.entries(DOWNLOADS).map(
    ([table, label]) => html`<a href="${path}/${table}.csv?${new URLSearchParams(range)}" download>${label}</a>`,
  );
  return html`
    <section class="card">
      <h2>Download ${range.from ? "this period" : "the whole record"}</h2>
      <p class="downloads">${links}</p>
      <small>CSV files, in UTC and metric units.</small>
    </section>`;
}

function Charts({ data, view }) {
  const { buoy, now_s } = data;
  const isNow = !view.forecast_times_s;
  if (!view.charts.length) {
    const waiting =
      buoy.remarks.includes("Clock not set") && " Readings join the history once the buoy's clock is set.";
    return html`<p>${isNow ? "No readings yet." : html`No readings in this period.${waiting}`}</p>`;
  }
  const onZoom = (period) => {
    location.hash = addressOf(buoy.name, period);
  };
  return html`
    <div class="grid ${isNow && buoy.is_stale ? "stale" : ""}">
      ${view.charts.map(
        (chart, index) => html`
          <${ChartCard} key=${chart.channel + chart.unit} ...${{ chart, view, onZoom }} nowS=${now_s}
            figure=${isNow && buoy.figures[chart.channel]}>
            ${index === 0 && view.weather && html`<${WeatherStrip} view=${view} />`}
          <//>`,
      )}
    </div>
    <${Key} view=${view} isNow=${isNow} />`;
}

// It is asked for beside the buoy's state, and not after it.
export function useCharts(path, period, units, nowS) {
  const isLive = !period || (period[1] > nowS && period[1] - period[0] < 8 * DAY);
  return useAnswer(path && `${path}/charts?${query({ units, ...rangeOf(period) })}`, path, isLive);
}

export function History({ data, charts, path, period }) {
  const { buoy, first_s, now_s } = data;
  const failure = { problem: "This period could not be loaded. Trying again." };
  const view = charts.hasFailed && charts.isPending ? failure : charts.data;
  return html`
    <${Periods} name=${buoy.name} period=${period} firstS=${first_s} nowS=${now_s} />
    <div id="period" aria-busy=${charts.isPending && !charts.hasFailed}>
      ${view?.problem && html`<p class="remarks">${view.problem}</p>`}
      ${view?.charts && html`<${Charts} data=${data} view=${view} />`}
      <div class="grid wide">
        ${view?.charts && html`<${Happenings} name=${buoy.name} view=${view} nowS=${now_s} />`}
        <${Downloads} path=${path} range=${rangeOf(period)} />
      </div>
    </div>`;
}
