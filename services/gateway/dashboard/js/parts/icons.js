// SVG paths on a 16 by 16 grid. Each state has its own shape, so none relies on colour alone.

import { h } from "../dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";
const PATHS = {
  ok: `${RING}M5.3 8.2l1.9 1.9 3.5-3.9`,
  warning: "M8 2.2l6.3 11.1H1.7zM8 6.6v2.9M8 11.4v.1",
  moving: "M14.25 8A6.25 6.25 0 1 1 8 1.75M11 2.5v.1M13.3 4.7v.1",
  paused: `${RING}M6.5 5.8v4.4M9.5 5.8v4.4`,
  stopped: `${RING}M5.5 8h5`,
  unknown: `${RING}M6.3 6.3c.3-1.8 3.4-1.6 3.4.2C9.7 7.7 8 7.7 8 9M8 11.2v.1`,
  moon: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z",
  sun: "M8 5.2a2.8 2.8 0 1 0 0 5.6 2.8 2.8 0 0 0 0-5.6zM8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
  up: "M8 13V3.5M4 7.2l4-4 4 4",
  down: "M8 3v9.5M4 8.8l4 4 4-4",
  upAndDown: "M5 13V3.5M2.3 6L5 3.2 7.7 6M11 3v9.5M8.3 10l2.7 2.8 2.7-2.8",
  dash: "M4 8h8",
  heal: "M13 8a5 5 0 1 1-1.7-3.8M12 1.8v2.9H9.1",
  bell: "M4 7a4 4 0 0 1 8 0c0 3 1.3 4.3 1.3 4.3H2.7S4 10 4 7zM6.8 13.7h2.4",
  flag: "M4 14V2.5M4 3h8.5l-2 3 2 3H4",
  tag: "M2.5 2.5h5.2l6 6-5.2 5.2-6-6zM5.5 5.5v.1",
  bolt: "M9 1.8L3.5 9H8l-1 5.2L12.5 7H8z",
  host: "M2.5 3h11v4.2h-11zM2.5 8.8h11V13h-11zM5 5.1v.1M5 10.9v.1",
  dot: "M8 6.5a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3z",
  person: "M8 2.5a2.6 2.6 0 1 0 0 5.2 2.6 2.6 0 0 0 0-5.2zM3 13.7c.6-4.7 9.4-4.7 10 0",
  check: "M3.5 8.5l3 3 6-7",
  close: "M4 4l8 8M12 4l-8 8",
  earlier: "M4 3.5v9M12 3.5L6.5 8l5.5 4.5z",
  later: "M12 3.5v9M4 3.5L9.5 8 4 12.5z",
  history: "M2.2 8.5A5.9 5.9 0 1 0 3.6 4.2M3 1.9v2.8h2.8M8 5v3.2l2.2 1.3",
  link: "M6.8 9.2l2.4-2.4M7 4.5l1-1a3.1 3.1 0 0 1 4.5 4.5l-1 1M9 11.5l-1 1A3.1 3.1 0 0 1 3.5 8l1-1",
  leave: "M6.5 2.5H3v11h3.5M7 8h7M11.5 5.5L14 8l-2.5 2.5",
  info: `${RING}M8 7.5V11M8 5.1v.1`,
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
