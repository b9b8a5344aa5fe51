// Preact only ever makes a text node of text from a buoy.
import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";

export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "./vendor/hooks.js";
export { render } from "./vendor/preact.js";
export const html = htm.bind(h);
export const Plot = globalThis.uPlot;
