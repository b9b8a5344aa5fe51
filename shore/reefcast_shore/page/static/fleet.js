// The list of buoys, the worst first.
import { html } from "./libraries.js";
import { Details, headlineOf, Remarks, STATES, Title } from "./parts.js";
import { age, heard } from "./times.js";

const LONG_LIST = 100;

function figuresOf(buoy) {
  const figures = Object.values(buoy.figures);
  if (!figures.length) return "No readings yet";
  const ages = figures.map((figure) => figure.age_s);
  const oldest = age(ages.includes(null) ? null : Math.max(...ages));
  return [...figures.map(({ label, text }) => `${label} ${text}`), oldest].join(" · ");
}

function Card({ buoy, nowS }) {
  return html`
    <a class="card ${buoy.states[0]}" href="#${buoy.name}">
      <${Title} buoy=${buoy} tag="h2" />
      ${buoy.alerts.map((line) => html`<p><strong>${line.text}</strong>${line.acknowledged && " (acknowledged)"}</p>`)}
      <div class=${buoy.is_stale ? "stale" : ""}>
        ${buoy.headline && html`<p>${buoy.headline.is_forecast && "Forecast: "}${headlineOf(buoy.headline, nowS)}</p>`}
        <p class="figures">${figuresOf(buoy)}</p>
      </div>
      <${Remarks} buoy=${buoy} />
      ${buoy.is_stale && html`<small>Stale. ${heard(buoy.heard_s, nowS)}.</small>`}
    </a>`;
}

function NoBuoys() {
  return html`
    <h1>No buoy has been heard yet</h1>
    <ol>
      <li>On the buoy, run <code>sudo reefcast probe</code>. It checks the sonde and the link, and says what to mend.</li>
      <li>Check that its <code>[mqtt]</code> names the same broker as this machine's.</li>
      <li>Restart the buoy's service. It appears here within a minute, with no need to reload.</li>
    </ol>
    <p>To try this page without a buoy, run <code>reefcast demo</code>.</p>`;
}

export function FleetPage({ data }) {
  const { buoys, now_s } = data;
  if (!buoys.length) return html`<${NoBuoys} /><${Details} data=${data} />`;
  const counts = Object.entries(STATES)
    .map(([state, label]) => [label, buoys.filter((buoy) => buoy.states.includes(state)).length])
    .filter(([, count]) => count > 0)
    .map(([label, count]) => `${label}: ${count}`);
  return html`
    <h1>${buoys.length} ${buoys.length === 1 ? "buoy" : "buoys"}</h1>
    <small id="counts">${counts.join(" · ")}</small>
    <div class="grid ${buoys.length > LONG_LIST ? "long" : ""}">
      ${buoys.map((buoy) => html`<${Card} key=${buoy.name} buoy=${buoy} nowS=${now_s} />`)}
    </div>
    <${Details} data=${data} />`;
}
