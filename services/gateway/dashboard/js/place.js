// Where the reader is. All of it is in the address, so any view can be shared or reloaded:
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
const USUAL_RANGE = "15m";
const PAGES = ["workload", "rollout", "what-if"];
const SETTLE_MS = 150; // Browsers refuse to change the address as fast as a slider moves.

export const place = read();
let onMove = () => {};
let settling = 0;

function read() {
  const [path, query] = location.hash.slice(1).split("?");
  const [, page, namespace, kind, name] = path.split("/").map(decode);
  const given = new URLSearchParams(query);
  const known = PAGES.includes(page) && name;
  return {
    page: known ? page : "overview",
    ref: known ? { namespace, kind, name } : null,
    at: Date.parse(given.get("at")) / 1000 || null,
    range: Object.hasOwn(RANGES, given.get("range")) ? given.get("range") : USUAL_RANGE,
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

/** The address of this place with some changes. Any other page keeps the moment and the range. */
export function address(changes) {
  const { page, ref, at, range, why } = {
    ...place,
    ...("page" in changes && { why: null }),
    ...changes,
  };
  const parts = page === "overview" ? [] : [page, ref.namespace, ref.kind, ref.name];
  const given = { at: at && iso(at), range: range !== USUAL_RANGE && range, why };
  const query = Object.entries(given)
    .filter(([, value]) => value)
    .map((pair) => pair.join("="));
  return `#/${parts.map(encodeURIComponent).join("/")}${query.length ? "?" : ""}${query.join("&")}`;
}

/** Change the moment, the range or the open explanation. None is a step for the Back button. */
export function move(changes) {
  Object.assign(place, changes);
  clearTimeout(settling);
  settling = setTimeout(() => history.replaceState(null, "", address({})), SETTLE_MS);
  onMove();
}

export function whenMoved(listener) {
  onMove = listener;
  addEventListener("hashchange", () => {
    clearTimeout(settling);
    Object.assign(place, read());
    listener();
  });
}

export const nameOf = (ref) => `${ref.namespace}/${ref.kind}/${ref.name}`;
export const queryFor = (ref) => ({
  resource: `${ref.kind}/${ref.name}`,
  namespace: ref.namespace,
});
export const idOf = (event) => `${event.position}.${event.index}`;
