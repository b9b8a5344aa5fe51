// One channel's card: a sentence, its chart, and the values under the finger.
import { drawDots, drawLines, drawMarks } from "./drawing.js";
import { html, Plot, useMemo, useState } from "./libraries.js";
import { axes, colour, usePlot } from "./plot.js";
import { age, DAY, fullDateOf, HOUR, when } from "./times.js";

const HEIGHT = 170;
const UNSURE_HOURS = 6;
const LONGEST_JOIN = 1.6 * HOUR;

// A table for uPlot: the times, and then each column. Empty cells are left out, but for one that breaks the line.
function withoutEmptyCells(times, columns, stepS) {
  const table = [[], ...columns.map(() => [])];
  const add = (timeS, values) => {
    for (const [index, value] of [timeS, ...values].entries()) table[index].push(value);
  };
  for (const [cell, timeS] of times.entries()) {
    if (columns[0][cell] == null) continue;
    const lastS = table[0].at(-1);
    if (timeS - lastS > Math.max(LONGEST_JOIN, 1.5 * stepS))
      add(
        lastS + 1,
        columns.map(() => null),
      );
    add(
      timeS,
      columns.map((column) => column[cell]),
    );
  }
  return table;
}

function tablesOf(chart, view) {
  const centred = (times) => (view.step_s >= DAY ? times.map((timeS) => timeS + view.step_s / 2) : times);
  const { ahead, foreseen = [] } = chart;
  const none = [[], [], [], []];
  return {
    measured: withoutEmptyCells(centred(view.times_s), [chart.low, chart.high ?? chart.low], view.step_s),
    foreseen: foreseen.length
      ? withoutEmptyCells(centred(view.forecast_times_s), [foreseen[0], foreseen.at(-1)], view.step_s)
      : none.slice(1),
    ahead: ahead ? [ahead.times_s, ahead.value, ahead.lower, ahead.upper] : none,
    dots: Object.fromEntries(
      ["suspect", "doubtful"].map((kind) => {
        const times = centred(view.times_s);
        return [kind, chart[kind].map(([cell, value]) => [times[cell], value])];
      }),
    ),
  };
}

// A line that is far from every value is left out, so that it does not flatten the curve.
function valueRange(chart, tables) {
  const { measured, foreseen, ahead, dots } = tables;
  const rings = chart.ahead ? [chart.ahead.low.value, chart.ahead.high.value] : [];
  const doubtful = dots.doubtful.map(([, value]) => value);
  const values = [measured, foreseen, ahead].flatMap((table) => table.slice(1).flat());
  const known = [...values, ...rings, ...doubtful].filter((value) => value != null);
  if (!known.length) return [0, 1];
  const least = Math.min(...known);
  const most = Math.max(...known);
  const reach = Math.max(most - least, 2 / 10 ** chart.decimals);
  const near = chart.lines.map((line) => line.value).filter((value) => value > least - reach && value < most + reach);
  return [Math.min(least, ...near) - reach / 10, Math.max(most, ...near) + reach / 10];
}

function rowNear([times, ...columns], timeS, withinS) {
  let nearest = null;
  for (const [row, rowS] of times.entries()) {
    const isNearer = Math.abs(rowS - timeS) <= (nearest ? Math.abs(nearest[0] - timeS) : withinS);
    if (isNearer && columns[0][row] != null) nearest = [rowS, ...columns.map((column) => column[row])];
  }
  return nearest;
}

function readout(chart, view, tables, timeS, nowS) {
  const isAtLine = (value, text) => chart.lines.some((line) => line.value !== value && line.value === Number(text));
  const number = (value) => {
    const text = (Number(value.toFixed(chart.decimals)) + 0).toFixed(chart.decimals);
    return isAtLine(value, text) ? String(value) : text;
  };
  const span = (low, high) => (number(low) === number(high) ? number(low) : `${number(low)} to ${number(high)}`);
  const amount = (low, high = low) => `${span(low, high)} ${chart.unit}`.trim();
  const withinS = Math.max(view.step_s, HOUR) * 0.75;
  const measured = rowNear(tables.measured, timeS, withinS);
  const ahead = rowNear(tables.ahead, timeS, withinS);
  const foreseen = rowNear(tables.foreseen, measured?.[0] ?? timeS, withinS);
  const doubtful = tables.dots.doubtful.find(([dotS]) => Math.abs(dotS - timeS) <= withinS);
  const atS = (measured ?? ahead ?? foreseen ?? doubtful)?.[0];
  if (atS == null) return "No reading at that time";
  const parts = [
    measured && amount(measured[1], measured[2]),
    doubtful && `${amount(doubtful[1])} (doubtful)`,
    foreseen && `forecast ${amount(foreseen[1], foreseen[2])}`,
    !measured && ahead && `forecast ${amount(ahead[1])} (${span(ahead[2], ahead[3])})`,
  ];
  const firstDay = fullDateOf(atS - view.step_s / 2 + 2 * HOUR);
  const days = view.step_s > DAY ? `${view.step_s / DAY} days from ${firstDay}` : firstDay;
  return `${view.step_s >= DAY ? days : when(atS, nowS)}: ${parts.filter(Boolean).join("; ")}`;
}

// A value with no neighbour has no line, and so needs a point.
function lonePoints(plot, series) {
  const values = plot.data[series];
  const known = [...values.keys()].filter((row) => values[row] !== undefined);
  const isEmpty = (place) => values[known[place]] == null;
  return known.filter((_, place) => !isEmpty(place) && isEmpty(place - 1) && isEmpty(place + 1));
}

function describe(chart, view, tables, { nowS, onTouch, onZoom }) {
  const isDaily = view.step_s >= DAY;
  const stroke = (name, width) => ({ stroke: colour(name), width, points: { show: false } });
  const points = { show: false, filter: lonePoints, size: 4, fill: colour("ink") };
  const measured = { ...stroke("ink", isDaily ? 0.7 : 1.5), points };
  const foreseen = stroke("forecast", isDaily ? 0.7 : 1);
  const edge = stroke("band", 0.01);
  const options = {
    height: HEIGHT,
    scales: { x: { range: view.period_s }, y: { range: valueRange(chart, tables) } },
    axes: axes({ hasTimes: true }),
    series: [{}, foreseen, foreseen, measured, measured, stroke("forecast", 2), edge, edge],
    bands: [
      { series: [4, 3], fill: colour(isDaily ? "spread" : "ink") },
      { series: [7, 6], fill: colour("band") },
    ],
    cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: 12 } },
    hooks: {
      draw: [
        (plot) => drawMarks(plot, view.marks, nowS),
        (plot) => drawLines(plot, chart.lines),
        (plot) => drawDots(plot, tables.dots, chart.ahead),
      ],
      setCursor: [(plot) => onTouch(plot.cursor.left >= 0 ? plot.posToVal(plot.cursor.left, "x") : null)],
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          if (width > 0) onZoom([left, left + width].map((position) => plot.posToVal(position, "x")));
        },
      ],
    },
  };
  return [options, Plot.join([tables.foreseen, tables.measured, tables.ahead])];
}

function sentences(chart, isNow, nowS) {
  const { ahead, extremes = [] } = chart;
  if (!isNow) {
    return extremes.map(({ text, at_s }, index) => `${index ? "Highest" : "Lowest"} ${text}, ${when(at_s, nowS)}`);
  }
  if (!ahead) return [];
  const foreseen = (word, { text, range, at_s, give_or_take_h }) => {
    const perhaps = give_or_take_h > UNSURE_HOURS ? "perhaps " : "";
    return `Forecast ${word} ${text} (${range}), ${at_s < nowS ? "was due " : perhaps}${when(at_s, nowS)}`;
  };
  const naive = "Mostly a repeat of recent readings, which has lately done better than the model.";
  return [foreseen("low", ahead.low), foreseen("high", ahead.high), ...(ahead.is_mostly_naive ? [naive] : [])];
}

export function ChartCard({ chart, view, figure, nowS, onZoom, children }) {
  const [touchedS, onTouch] = useState(null);
  const tables = useMemo(() => tablesOf(chart, view), [chart, view]);
  const holder = usePlot(() => describe(chart, view, tables, { nowS, onTouch, onZoom }), tables);
  const lines = sentences(chart, !view.forecast_times_s, nowS);
  const hint = "Touch the chart for values";
  return html`
    <section class="card chart">
      <h2>${chart.label} <span>${figure ? figure.text : chart.unit}</span></h2>
      ${figure && html`<small class="age">${age(figure.age_s)}</small>`}
      ${lines.map((line) => html`<small>${line}</small>`)}
      <p class="readout ${touchedS == null ? "hint" : ""}">
        ${touchedS == null ? hint : readout(chart, view, tables, touchedS, nowS)}
      </p>
      <div class="plot" ref=${holder} role="img" aria-label="Chart of ${chart.label}"></div>
      ${children}
    </section>`;
}
