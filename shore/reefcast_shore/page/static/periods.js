// Choosing the period. It lives in the address, so that it can be bookmarked and sent to someone.
import { html } from "./libraries.js";
import { asDate, DAY, midnight } from "./times.js";

const PRESET_DAYS = { Day: 1, Week: 7, Month: 31, Year: 365 };

export const addressOf = (name, period) => (period ? `#${name}/${period.map(Math.round).join("/")}` : `#${name}`);

function inputValue(timeS) {
  const date = asDate(timeS);
  const twoDigits = (number) => String(number).padStart(2, "0");
  return `${date.getFullYear()}-${twoDigits(date.getMonth() + 1)}-${twoDigits(date.getDate())}`;
}

// Typing a year passes through 0002, 0020 and 0202, so the field is left alone while it has the focus.
function DateField({ label, timeS, onPick }) {
  function show(input) {
    if (input && input !== document.activeElement) input.value = inputValue(timeS);
  }
  function pick({ target }) {
    if (target.value && target.validity.valid) onPick(new Date(`${target.value}T00:00`).getTime() / 1000);
  }
  return html`<input type="date" aria-label=${label} min="2000-01-01" max="2099-12-31" ref=${show} onChange=${pick} />`;
}

function Dates({ name, period: [startS, endS] }) {
  const days = Math.max(1, Math.round((endS - startS) / DAY));
  const moved = (sign) => addressOf(name, [midnight(startS, sign * days), midnight(startS, (sign + 1) * days)]);
  function setStart(dayS) {
    location.hash = addressOf(name, [dayS, days === 1 || dayS >= endS ? midnight(dayS, days) : endS]);
  }
  function setEnd(dayS) {
    location.hash = addressOf(name, [Math.min(startS, dayS), midnight(dayS, 1)]);
  }
  return html`
    <div class="dates">
      <a href=${moved(-1)} aria-label="Earlier">‹</a>
      <${DateField} label="From" timeS=${startS} onPick=${setStart} />
      <${DateField} label="To" timeS=${endS - 1} onPick=${setEnd} />
      <a href=${moved(1)} aria-label="Later">›</a>
    </div>`;
}

export function Periods({ name, period, firstS, nowS }) {
  const endS = midnight(nowS, 1);
  const choices = [
    ["Now", null],
    ...Object.entries(PRESET_DAYS).map(([label, days]) => [label, [midnight(nowS, 1 - days), endS]]),
    ["All", [midnight(Math.min(Math.max(firstS ?? nowS, nowS - 29 * 365 * DAY), nowS)), endS]],
  ];
  const current = choices.find(([, each]) => addressOf(name, each) === addressOf(name, period));
  return html`
    <div class="choosing">
      <nav class="periods" aria-label="Period">
        ${choices.map(
          (choice) => html`<a href=${addressOf(name, choice[1])} aria-current=${choice === current}>${choice[0]}</a>`,
        )}
      </nav>
      ${period && html`<${Dates} name=${name} period=${period} />`}
    </div>`;
}
