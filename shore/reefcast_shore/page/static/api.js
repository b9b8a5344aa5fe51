// Asking `watch`, and asking again.
import { useLayoutEffect, useState } from "./libraries.js";

const POLL_MS = 5000;
const PATIENCE_MS = 20000;

export function query(parameters) {
  return new URLSearchParams({ zone: Intl.DateTimeFormat().resolvedOptions().timeZone, ...parameters });
}

async function ask(url, options = {}) {
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 401) location.reload();
  return await response.text();
}

export async function post(url, content) {
  const headers = { "Content-Type": "application/json" };
  return JSON.parse(await ask(url, { method: "POST", headers, body: JSON.stringify(content) }));
}

// `data` stays the same object while the answer does, so that nothing is drawn again for nothing.
// It is also kept while a new answer about the same `subject` is on its way.
export function useAnswer(url, subject, keepsAsking) {
  const [answer, setAnswer] = useState({});
  const [askedAgain, setAskedAgain] = useState(0);

  useLayoutEffect(() => {
    if (!url) return;
    let isWanted = true;
    let timer;
    async function refresh() {
      clearTimeout(timer);
      let isDone = false;
      try {
        const text = await ask(url);
        const data = JSON.parse(text);
        if (!isWanted) return;
        const atMs = Date.now();
        setAnswer((old) => ({ subject, url, text, atMs, data: old.text === text ? old.data : data }));
        isDone = !keepsAsking && !data.problem;
      } catch {
        if (!isWanted) return;
        setAnswer((old) => ({ ...(old.subject === subject ? old : { subject }), hasFailed: true }));
      }
      clearTimeout(timer);
      if (!isDone && !document.hidden) timer = setTimeout(refresh, POLL_MS);
    }
    function onReturn() {
      if (document.hidden) return;
      setAnswer((old) => ({ ...old, isOld: Date.now() - old.atMs > PATIENCE_MS }));
      refresh();
    }
    refresh();
    document.addEventListener("visibilitychange", onReturn);
    return () => {
      isWanted = false;
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", onReturn);
    };
  }, [url, subject, keepsAsking, askedAgain]);

  const askAgain = () => setAskedAgain((count) => count + 1);
  return { ...(answer.subject === subject ? answer : {}), isPending: answer.url !== url, askAgain };
}
