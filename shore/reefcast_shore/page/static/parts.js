// What the list and a buoy's own page both show.
import { html } from "./libraries.js";
import { when } from "./times.js";

export const STATES = {
  alarm: "Alarm",
  silent: "Silent",
  watch: "Watch",
  service: "In service",
  waiting: "Waiting to hear",
  clear: "No alerts",
};

export function Title({ buoy, tag }) {
  const badges = buoy.states.map((state) => html`<span class="badge ${state}">${STATES[state]}</span>`);
  return html`<${tag} class="title"><span class="name">${buoy.name}</span> ${badges}<//>`;
}

export function Remarks({ buoy }) {
  return buoy.remarks.length > 0 && html`<p class="remarks">${buoy.remarks.join(" · ")}</p>`;
}

export function headlineOf({ text, at_s, is_time_unsure }, nowS) {
  if (at_s == null) return text;
  if (at_s <= nowS) return `${text}, about now`;
  return `${text}, ${is_time_unsure ? "perhaps " : ""}${when(at_s, nowS)}`;
}

export function Details({ data, children }) {
  const { problems, ignored, has_recipients } = data;
  const notes = [
    ...problems,
    ignored > 0 && `${ignored} messages were malformed, and ignored`,
    !has_recipients && "Nobody is told of alerts. Add a [[recipient]] to the configuration of reefcast watch",
  ].filter(Boolean);
  if (!notes.length && !children) return null;
  return html`
    <details class="card technical">
      <summary>For the technician${problems.length > 0 && ` (${problems.length} to look at)`}</summary>
      ${notes.map((text) => html`<p>${text}</p>`)} ${children}
    </details>`;
}
