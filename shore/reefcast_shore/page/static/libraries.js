// The vendored scripts leave these as globals. Preact only ever makes a text node of text from a buoy.
export const { render } = globalThis.preact;
export const { useEffect, useLayoutEffect, useMemo, useRef, useState } = globalThis.preactHooks;
export const html = globalThis.htm.bind(globalThis.preact.h);
export const Plot = globalThis.uPlot;
