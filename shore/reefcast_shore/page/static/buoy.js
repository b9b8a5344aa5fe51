// One buoy: what matters now, then its charts, then the technician's details.
import { Alerts } from "./alerts.js";
import { History } from "./history.js";
import { html } from "./libraries.js";
import { Details, headlineOf, Remarks, Title } from "./parts.js";
import { duration, HOUR, heard, when } from "./times.js";

function outlookOf({ buoy, forecast, hours_to_forecast, now_s }) {
  if (buoy.states.includes("silent")) {
    const lasting = buoy.heard_s == null ? "hours" : duration(now_s - buoy.heard_s);
    return `Nothing heard for ${lasting}. The water may have changed.`;
  }
  if (buoy.headline) return headlineOf(buoy.headline, now_s);
  if (forecast === "stale") return "No new forecast: the buoy has too few recent readings that it can use.";
  if (forecast === "current") return "";
  const dueS = (Math.floor(now_s / HOUR) + hours_to_forecast) * HOUR;
  return `No forecast yet. It needs 12 hours of readings, so expect one about ${when(dueS, now_s)}.`;
}

function Coral({ coral }) {
  if (!coral) return null;
  return html`
    <section class="card">
      <h2>Coral heat stress: ${coral.level ?? "no level"}</h2>
      <p>${coral.dhw} degree heating weeks, from ${coral.days} of 84 days.</p>
      <small>${coral.note}</small>
    </section>`;
}

function Table({ heading, rows }) {
  return html`<h3>${heading}</h3><dl>${rows.map(([label, text]) => html`<dt>${label}</dt><dd>${text}</dd>`)}</dl>`;
}

export function BuoyPage({ data, charts, path, period, onChange }) {
  const { buoy, details, now_s } = data;
  return html`
    <${Title} buoy=${buoy} tag="h1" />
    <p class="outlook ${buoy.is_stale && buoy.headline ? "stale" : ""}">${outlookOf(data)}</p>
    <small>
      ${buoy.headline?.is_forecast && "Forecast for the next 24 hours. "}${buoy.is_stale && "Stale. "}${heard(buoy.heard_s, now_s)}.
    </small>
    <${Remarks} buoy=${buoy} />
    <${Alerts} ...${{ data, path, onChange }} />
    <${History} ...${{ data, charts, path, period }} />
    <${Coral} coral=${data.coral} />
    <${Details} data=${data}>
      ${Object.entries(details).map(([heading, rows]) => html`<${Table} heading=${heading} rows=${rows} />`)}
    <//>`;
}
