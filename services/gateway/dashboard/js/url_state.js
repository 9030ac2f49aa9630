// The current page, time and range. All are kept in the URL, so a view can be shared:
//   #/workload/default/Deployment/web?at=2026-01-31T09:00:00.000Z&range=1h&why=94.0

import { iso } from "./format.js";

export const RANGES = {
  "5m": 300,
  "15m": 900,
  "1h": 3600,
  "6h": 21_600,
  "24h": 86_400,
  "7d": 604_800,
};
const DEFAULT_RANGE = "15m";
const PAGES = ["workload", "rollout", "what-if", "releases"];
const DEBOUNCE_MS = 150; // Browsers throttle URL changes, which a slider makes quickly.

export const urlState = read();
let onChange = () => {};
let debounceTimer = 0;

function read() {
  const [path, query] = location.hash.slice(1).split("?");
  const [, page, namespace, kind, name] = path.split("/").map(decode);
  const given = new URLSearchParams(query);
  const known = PAGES.includes(page) && name;
  return {
    page: known ? page : "overview",
    ref: known ? { namespace, kind, name } : null,
    at: Date.parse(given.get("at")) / 1000 || null,
    range: Object.hasOwn(RANGES, given.get("range")) ? given.get("range") : DEFAULT_RANGE,
    why: given.get("why")?.match(/^[1-9]\d{0,14}\.\d{1,9}$/)?.[0] ?? null,
  };
}

function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** The current URL with some changes. A link to another page keeps the time and the range. */
export function urlFor(changes) {
  const { page, ref, at, range, why } = {
    ...urlState,
    ...("page" in changes && { why: null }),
    ...changes,
  };
  const parts = page === "overview" ? [] : [page, ref.namespace, ref.kind, ref.name];
  const given = { at: at && iso(at), range: range !== DEFAULT_RANGE && range, why };
  const query = Object.entries(given)
    .filter(([, value]) => value)
    .map((pair) => pair.join("="));
  return `#/${parts.map(encodeURIComponent).join("/")}${query.length ? "?" : ""}${query.join("&")}`;
}

/** Change the time, the range or the open "Why" drawer, without adding to the browser's history. */
export function updateUrl(changes) {
  Object.assign(urlState, changes);
  clearTimeout(debounceTimer);
  const { hash } = location;
  debounceTimer = setTimeout(() => {
    // A link may have been followed since, with its `hashchange` still to come.
    if (location.hash === hash) history.replaceState(null, "", urlFor({}));
  }, DEBOUNCE_MS);
  onChange();
}

export function onUrlChange(listener) {
  onChange = listener;
  addEventListener("hashchange", () => {
    clearTimeout(debounceTimer);
    Object.assign(urlState, read());
    listener();
  });
}

export const nameOf = (ref) => `${ref.namespace}/${ref.kind}/${ref.name}`;
export const queryFor = (ref) => ({
  resource: `${ref.kind}/${ref.name}`,
  namespace: ref.namespace,
});
export const idOf = (event) => `${event.position}.${event.index}`;
