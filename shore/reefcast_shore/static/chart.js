// One variable: the last 48 hours, the next 24 with their band, thresholds and flags.
import { age, el, local, newest, quantity, seconds } from "./format.js";
import { weatherStrip } from "./weather.js";

const WIDTH = 360,
  HEIGHT = 150,
  LEFT = 34,
  TOP = 6,
  BOTTOM = 132,
  HOUR = 3600,
  UNSURE_HOURS = 6;

function pastOf(name, forecast, observations) {
  const history = forecast?.history[name],
    issuedS = history ? seconds(forecast.issued_at) : -Infinity;
  const hourly =
    history?.value.map((value, i) => ({ t: issuedS - (47 - i) * HOUR, value, flag: history.flag[i] })) ?? [];
  const since = observations
    .filter((o) => o.values[name] && !(o.values[name].derived && name === "vertical_velocity"))
    .map((o) => ({ t: seconds(o.time), ...o.values[name] }))
    .filter((point) => point.t > issuedS + 60);
  return [...hourly, ...since].map((point) => (point.flag > 3 ? { ...point, value: null } : point));
}

function ticks(low, high) {
  const rough = (high - low) / 4,
    power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((n) => n * power).find((n) => n >= rough),
    first = Math.ceil(low / step);
  return [0, 1, 2, 3, 4].map((i) => Number(((first + i) * step).toPrecision(6))).filter((value) => value <= high);
}

function outlookOf(name, forecast, show) {
  const { value, low, high, naive_share } = forecast.variables[name];
  if (!low || !high) {
    // A buoy of release 0.1 gives a day's extreme only for its rules.
    const worsts = Object.values(forecast.risks).flatMap((risk) => (risk.variable === name ? [risk.worst] : []));
    return [`Forecast ${show(Math.min(...value, ...worsts))} to ${show(Math.max(...value, ...worsts))}`];
  }
  const when = ({ expected_at, give_or_take_h }) => {
    const time = local(seconds(expected_at));
    if (give_or_take_h > UNSURE_HOURS) return `perhaps ${time}`;
    return give_or_take_h > 1 ? `${time}, give or take ${give_or_take_h} hours` : time;
  };
  const told = (each) => `${show(each.value)} (${show(each.lower)} to ${show(each.upper)}), ${when(each)}`;
  return [
    `Forecast low ${told(low)}`,
    `Forecast high ${told(high)}`,
    naive_share >= 0.5 && "Mostly a repeat of recent readings, which has lately done better than the model.",
  ].filter(Boolean);
}

export function chart(name, data, withWeather) {
  const {
    buoy: { forecast, alert },
    observations,
    age_s,
    now_s: nowS,
  } = data;
  const { label, convert, show } = quantity(name),
    all = pastOf(name, forecast, observations);
  if (!all.length) return null;
  const endS = all.at(-1).t + 24 * HOUR,
    startS = endS - 72 * HOUR,
    past = all.filter((point) => point.t >= startS);
  const ahead = forecast?.variables[name],
    times = ahead && seconds(forecast.valid_at[0]) >= startS ? forecast.valid_at.map(seconds) : [];
  const extremes = times.length ? [ahead.low, ahead.high].filter(Boolean) : [];
  const values = [
    ...extremes.map((each) => each.value),
    ...past.map((p) => p.value).filter((v) => v != null),
    ...(times.length ? [...ahead.lower, ...ahead.upper] : []),
  ];
  if (!values.length) values.push(0, 1);
  const least = Math.min(...values),
    most = Math.max(...values),
    reach = most - least || 1;
  const limits = (alert?.thresholds ?? []).filter(
    (t) => t.variable === name && t.value > least - reach && t.value < most + reach,
  );
  const low = convert(Math.min(least, ...limits.map((t) => t.value)) - reach / 20);
  const high = convert(Math.max(most, ...limits.map((t) => t.value)) + reach / 20);
  const x = (t) => LEFT + ((WIDTH - LEFT) * (t - startS)) / (endS - startS),
    yShown = (v) => BOTTOM - ((BOTTOM - TOP) * (v - low)) / (high - low);
  const y = (value) => yShown(convert(value)),
    points = (series) => series.map((value, i) => `${x(times[i])},${y(value)}`);
  const across = (height, kind) => el("line", { x1: LEFT, x2: WIDTH, y1: height, y2: height, class: kind });
  const upright = (t, kind) => el("line", { x1: x(t), x2: x(t), y1: TOP, y2: BOTTOM, class: kind });
  const joined = (i) => i && past[i - 1].value != null && past[i].t - past[i - 1].t < 1.6 * HOUR;
  const marks = Array.from({ length: 288 }, (_, i) => new Date((Math.ceil(startS / 900) + i) * 900e3)).filter(
    (date) => date.getHours() % 12 === 0 && !date.getMinutes(),
  );

  const svg = el(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${label}: last 48 hours and next 24` },
    ticks(low, high).flatMap((v) => [
      across(yShown(v), "gridline"),
      el("text", { x: LEFT - 3, y: yShown(v) + 3, "text-anchor": "end" }, `${v}`),
    ]),
    marks.flatMap((date) => [
      upright(date / 1000, "gridline"),
      x(date / 1000) < WIDTH - 12 &&
        el(
          "text",
          { x: x(date / 1000), y: HEIGHT - 5, "text-anchor": "middle" },
          date.getHours() ? "noon" : date.toLocaleDateString([], { weekday: "short" }),
        ),
    ]),
    limits.map((limit) => across(y(limit.value), `threshold ${limit.severity}`)),
    times.length
      ? [
          el("path", { class: "band", d: `M${[...points(ahead.upper), ...points(ahead.lower).reverse()].join("L")}Z` }),
          el("path", { class: "future", d: `M${points(ahead.value).join("L")}` }),
        ]
      : [],
    extremes.map((each) =>
      el("circle", { class: "extreme", r: 2.5, cx: x(seconds(each.expected_at)), cy: y(each.value) }),
    ),
    el("path", {
      class: "past",
      d: past.map((p, i) => (p.value == null ? "" : `${joined(i) ? "L" : "M"}${x(p.t)},${y(p.value)}h0`)).join(""),
    }),
    past
      .filter((p) => p.flag === 3 || p.flag === 4)
      .map((p) => el("circle", { class: `flag${p.flag}`, r: 2.5, cx: x(p.t), cy: p.flag === 3 ? y(p.value) : BOTTOM })),
    nowS > startS && nowS < endS && upright(nowS, "now"),
  );
  const outlook = times.length ? outlookOf(name, forecast, show) : ["No forecast"];
  return el(
    "section",
    { class: "card chart" },
    el("h2", {}, label, el("span", {}, newest(name, data))),
    [age(age_s[name]), ...outlook].map((line) => el("small", {}, line)),
    svg,
    withWeather ? weatherStrip(data, x, { width: WIDTH, left: LEFT }) : [],
  );
}
