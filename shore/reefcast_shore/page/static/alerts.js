// A buoy's standing alerts, a line for each cause.
import { post } from "./api.js";
import { html, useState } from "./libraries.js";
import { duration, when } from "./times.js";

function measuredDetail({ reading, worst, since_s, unconfirmed }, nowS) {
  const at = ({ text, at_s }) => (at_s == null ? text : `${text}, ${when(at_s, nowS)}`);
  return [
    reading && `Read ${at(reading)}.`,
    worst && `Worst ${at(worst)}.`,
    since_s && `Raised ${duration(nowS - since_s)} ago.`,
    unconfirmed && "Unconfirmed: it may be a sensor fault.",
  ];
}

function foreseenDetail({ text, warning }, nowS) {
  if (!warning) return [];
  const { percent, expected_s, likely, worst_case } = warning;
  const expected = expected_s && `, ${expected_s < nowS ? "was expected" : "expected"} ${when(expected_s, nowS)}`;
  return [
    warning.text !== text && `${warning.text}.`,
    `${percent} % chance${expected || ""}.`,
    `Likely to reach ${likely}${worst_case ? `; 1 in 20 for ${worst_case} or worse` : ""}.`,
  ];
}

function Line({ line, isWorst, nowS }) {
  const { acknowledged } = line;
  const details = [
    ...measuredDetail(line, nowS),
    ...foreseenDetail(line, nowS),
    acknowledged && `Acknowledged by ${acknowledged.by}, ${when(acknowledged.at_s, nowS)}.`,
  ];
  return html`
    <li class=${line.severity}>
      <details open=${isWorst}>
        <summary>${line.text}</summary>
        <small>${details.filter(Boolean).join(" ")}</small>
      </details>
    </li>`;
}

function Acknowledge({ alarms, path, onChange }) {
  const [problem, setProblem] = useState(null);
  async function acknowledge() {
    const failure = { problem: "That did not get through. Try again." };
    const answer = await post(`${path}/acknowledge`, { alarms }).catch(() => failure);
    setProblem(answer.problem);
    onChange();
  }
  return html`
    <button type="button" class="acknowledge" onClick=${acknowledge}>Acknowledge: I am dealing with it</button>
    ${problem && html`<p class="remarks" role="alert">${problem}</p>`}`;
}

export function Alerts({ data, path, onChange }) {
  const lines = data.buoy.alerts;
  if (!lines.length) return null;
  const alarms = lines.flatMap((line) => line.unanswered ?? []);
  return html`
    <ul class="alerts">
      ${lines.map((line, index) => html`<${Line} line=${line} isWorst=${index === 0} nowS=${data.now_s} />`)}
    </ul>
    ${data.user && alarms.length > 0 && html`<${Acknowledge} ...${{ alarms, path, onChange }} />`}`;
}
