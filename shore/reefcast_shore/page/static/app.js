// The frame of the page: its address, its units, and what must never scroll away.
import { post, query, useAnswer } from "./api.js";
import { BuoyPage } from "./buoy.js";
import { FleetPage } from "./fleet.js";
import { useCharts } from "./history.js";
import { html, render, useEffect, useLayoutEffect, useRef, useState } from "./libraries.js";
import { duration } from "./times.js";

// `#north` is a buoy, and `#north/FROM/TO` a period of its history.
function readAddress() {
  const [name, from, to] = location.hash.slice(1).split("/");
  return { name, period: Number(from) < Number(to) ? [Number(from), Number(to)] : null };
}

function useAddress() {
  const [address, setAddress] = useState(readAddress);
  useEffect(() => addEventListener("hashchange", () => setAddress(readAddress())), []);
  return address;
}

// A buoy opens at its top, and the list where it was left.
function useScrolling(name, isDrawn) {
  const listY = useRef(0);
  useLayoutEffect(() => {
    if (!isDrawn) return;
    scrollTo(0, name ? 0 : listY.current);
    const remember = () => {
      if (!readAddress().name) listY.current = scrollY;
    };
    addEventListener("scroll", remember);
    return () => removeEventListener("scroll", remember);
  }, [name, isDrawn]);
}

function bannersOf({ data, hasFailed, atMs }) {
  if (!hasFailed) return data?.banners ?? [];
  const since = atMs ? ` These figures are ${duration((Date.now() - atMs) / 1000)} old.` : "";
  return [`Cannot reach reefcast watch, so no new alert shows here.${since}`];
}

async function logOut() {
  await post("api/logout", {});
  location.reload();
}

function App() {
  const { name, period } = useAddress();
  const [units, setUnits] = useState(localStorage.imperial === "true" ? "us" : "metric");
  const path = name ? `api/buoy/${encodeURIComponent(name)}` : "api/fleet";
  const answer = useAnswer(`${path}?${query({ units })}`, path, true);
  const { data } = answer;
  const charts = useCharts(name && path, period, units, data?.now_s);
  useScrolling(name, Boolean(data));
  document.title = name ? `${name} · reefcast` : "reefcast";

  function chooseUnits(event) {
    localStorage.imperial = event.target.checked;
    setUnits(event.target.checked ? "us" : "metric");
  }

  function page() {
    if (!data) return null;
    if (data.problem) return html`<p>${data.problem}</p>`;
    if (!name) return html`<${FleetPage} data=${data} />`;
    return html`<${BuoyPage} ...${{ data, charts, path, period }} onChange=${answer.askAgain} />`;
  }

  return html`
    <header>
      <a href="#">${name ? "‹ All buoys" : "reefcast"}</a>
      <label><input type="checkbox" checked=${units === "us"} onChange=${chooseUnits} /> °F and feet</label>
    </header>
    <div id="banners" role="alert">${bannersOf(answer).map((text) => html`<p>${text}</p>`)}</div>
    <main class=${answer.hasFailed || answer.isOld ? "stale" : ""}>${page()}</main>
    <footer>
      Forecasts can be wrong. This page is not harvest or food-safety advice.
      ${data?.user && html` <button type="button" onClick=${logOut}>Log out ${data.user}</button>`}
    </footer>`;
}

history.scrollRestoration = "manual";
render(html`<${App} />`, document.body);
