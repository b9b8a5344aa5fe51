import { chart } from "./chart.js";
import { CHARTED, age, ago, el, local, newest, quantity, seconds } from "./format.js";

const STATES = { alarm: "Alarm", silent: "Silent", watch: "Watch", service: "In service", clear: "No alerts" };
const FLAGS = { 3: "suspect", 4: "failed", 9: "missing" };
const CLASH = "Two buoys have this name, and their readings are mixed.";
const main = document.querySelector("main"),
  problems = document.querySelector("#problems"),
  imperial = document.querySelector("#imperial");
const badge = (state) => el("span", { class: `badge ${state}` }, STATES[state]);
const list = (rows) =>
  el(
    "dl",
    {},
    rows.filter(([, text]) => text).flatMap(([name, text]) => [el("dt", {}, name), el("dd", {}, text)]),
  );

function figures(buoy) {
  const { latest, age_s, dry } = buoy;
  const ages = Object.values(age_s);
  if (!ages.length) return "";
  const shown = dry ? ["Out of the water"] : Object.keys(latest).map((name) => newest(name, buoy));
  return [...shown, age(ages.includes(null) ? null : Math.max(...ages))].join(" · ");
}

function fleetView({ buoys, now_s }) {
  const counts = Object.keys(STATES)
    .map((state) => [state, buoys.filter((buoy) => buoy.state === state).length])
    .filter(([, count]) => count);
  return [
    el("h1", {}, `${buoys.length} ${buoys.length === 1 ? "buoy" : "buoys"}`),
    el(
      "small",
      {},
      counts.map(([state, count]) => `${STATES[state]}: ${count}`).join(" · ") || "Waiting for the first message.",
    ),
    el(
      "div",
      { class: "grid" },
      buoys.map((buoy) =>
        el(
          "a",
          { class: `card ${buoy.state}`, href: `#${buoy.name}` },
          el("h2", {}, buoy.name, badge(buoy.state)),
          buoy.alerts.map((text) => el("p", {}, el("strong", {}, text))),
          buoy.clash && el("p", {}, el("strong", {}, CLASH)),
          el("p", { class: buoy.stale ? "stale" : "" }, figures(buoy)),
          el(
            "small",
            {},
            buoy.stale && "Stale · ",
            buoy.lowest_oxygen != null &&
              !buoy.stale &&
              buoy.latest.do_mgl != null &&
              `Oxygen forecast low ${quantity("do_mgl").show(buoy.lowest_oxygen)} · `,
            `Last heard ${ago(buoy.heard_s, now_s)}`,
          ),
        ),
      ),
    ),
  ];
}

const evidence = ({ channel, value, unit, time }) =>
  `${quantity(channel, unit).show(value)} at ${local(seconds(time))}`;

function alertCard({ severity, message, since, since_error_s, risk, reading, worst, unconfirmed }) {
  const detail =
    risk &&
    `${Math.round(100 * risk.probability)} % chance${risk.expected_at ? `, expected ${local(seconds(risk.expected_at))}` : ""}` +
      `; likely to reach ${quantity(risk.variable).show(risk.worst)}` +
      (risk.worst_case == null
        ? ""
        : `, with a 1 in 20 chance of ${quantity(risk.variable).show(risk.worst_case)} or worse`);
  return el(
    "div",
    { class: `card alert ${severity}` },
    el("h2", {}, message, badge(severity)),
    detail && el("p", {}, detail),
    reading &&
      el(
        "p",
        {},
        [evidence(reading), worst && worst.value !== reading.value && `worst ${evidence(worst)}`]
          .filter(Boolean)
          .join("; "),
      ),
    unconfirmed && el("p", {}, "Unconfirmed: it may be a sensor fault."),
    seconds(since) > 0 && el("small", {}, `Raised ${local(seconds(since) + since_error_s)}`),
  );
}

function modelInForce({ model, installed_model }) {
  if (!installed_model || installed_model === model) return model;
  return model ? `${installed_model}; the last forecast was by ${model}` : installed_model;
}

function configurationInForce({ source, sha256, note }) {
  const origin = { local: "the buoy's own file", sent: "sent from the shore", trial: "sent from the shore, on trial" };
  return [`${origin[source]} (${sha256})`, note].filter(Boolean).join("; ");
}

function healthCards({ buoy: { health, status }, sensors, age_s }) {
  const pairs = (table) =>
    Object.entries(table)
      .map(([name, value]) => `${quantity(name).label} ${value}`)
      .join(", ");
  const sensor = (name, latest, error) =>
    [
      quantity(name, latest?.unit).show(latest?.value),
      FLAGS[latest?.flag],
      latest?.derived && "derived",
      ...(latest?.flag > 2 ? (latest.reasons ?? []) : []).map((reason) => reason.replaceAll("_", " ")),
      latest && age(age_s[name]),
      error,
    ]
      .filter(Boolean)
      .join(" · ");
  const coral = health.coral;
  return [
    el(
      "section",
      { class: "card" },
      el("h2", {}, "Sensors"),
      list(
        Object.entries(health.sensors).map(([name, each]) => [
          quantity(name).label,
          sensor(name, sensors[name], each.error),
        ]),
      ),
    ),
    el(
      "section",
      { class: "card" },
      el("h2", {}, "Health"),
      list([
        ["As of", local(seconds(health.time))],
        ["Connection", status],
        ["Clock", health.clock],
        ["Model", [modelInForce(health), ...health.model_warnings].join("; ")],
        ["Configuration", health.configuration && configurationInForce(health.configuration)],
        ["Commands refused", pairs(health.refused_commands ?? {})],
        ["Error ÷ naive", pairs(health.skill)],
        ["Drops", pairs(health.drops)],
        ["Backlog", `${health.backlog} messages`],
        ["Uplink", health.uplink_error],
        ["Disk", health.store_error ?? `${health.disk_free_mb} MB free`],
        ["Serviced", health.days_since_service != null && `${health.days_since_service} days ago`],
        [
          "Coral",
          coral && `${coral.level ?? "no level"}, ${coral.dhw} °C-weeks from ${coral.days} of 84 days. ${coral.note}`,
        ],
      ]),
    ),
  ];
}

function buoyView(data) {
  const { buoy, state, silent, stale, clash, alerts, forecast_stale, now_s } = data;
  const { forecast, health } = buoy;
  const firstCharted = CHARTED.find((name) => name in data.latest);
  return [
    el("h1", {}, `${buoy.name} `, badge(state)),
    el(
      "small",
      {},
      `Last heard ${ago(buoy.heard_s, now_s)}`,
      forecast && ` · forecast of ${local(seconds(forecast.issued_at))}`,
    ),
    silent &&
      el("p", { class: "banner" }, `Stale: last heard ${ago(buoy.heard_s, now_s)}. The water may have changed.`),
    stale && !silent && el("p", { class: "banner" }, "Stale: these figures and alerts may no longer hold."),
    forecast_stale && !stale && el("p", { class: "banner" }, "Stale forecast: the buoy has no recent usable readings."),
    clash && el("p", { class: "banner" }, CLASH),
    health &&
      !health.time_trusted &&
      el("p", { class: "banner" }, "The buoy's clock is not set, so the times below may be wrong."),
    el("div", { class: "grid" }, alerts.map(alertCard)),
    el(
      "div",
      { class: `grid ${stale ? "stale" : ""}` },
      CHARTED.map((name) => chart(name, data, name === firstCharted)),
      health ? healthCards(data) : [],
    ),
    el(
      "small",
      {},
      "Black: observed. Blue: forecast and its 90 % band. Rings: the day's likely low and high, which lie outside the curve because their hour is uncertain. Dashed: alert thresholds. Dots: suspect (amber) and failed (red) readings. Times are local.",
    ),
  ];
}

let updatedS = null;
async function refresh() {
  const name = location.hash.slice(1);
  try {
    const response = await fetch(name ? `api/buoy/${name}` : "api/fleet", { signal: AbortSignal.timeout(8000) });
    const data = response.status === 404 ? null : await response.json();
    if (name !== location.hash.slice(1)) return;
    const view = !data
      ? [el("p", {}, "Nothing has been heard from this buoy.")]
      : name
        ? buoyView(data)
        : fleetView(data);
    main.replaceChildren(...view.filter(Boolean));
    problems.replaceChildren(...(data?.problems ?? []).map((text) => el("p", {}, text)));
    main.className = "";
    updatedS = Date.now() / 1000;
  } catch {
    problems.replaceChildren(
      el("p", {}, `Cannot reach reefcast watch. This page was last updated ${ago(updatedS, Date.now() / 1000)}.`),
    );
    main.className = "stale";
  }
}

imperial.checked = localStorage.imperial === "true";
imperial.onchange = () => {
  localStorage.imperial = imperial.checked;
  refresh();
};
addEventListener("hashchange", refresh);
setInterval(refresh, 3000);
refresh();
