// Fetches the page's data and keeps it current. Events from the log's stream only trigger a
// refetch. The browser never computes state from them.

import { ApiError, get, lines } from "./api.js";
import { redraw } from "./dom.js";
import { iso, seconds } from "./format.js";
import { RANGES, updateUrl, nameOf, urlState, queryFor } from "./url_state.js";

const TICK_MS = 2000; // Metrics and ages change even when the log does not.
const MIN_INTERVAL_MS = 250;

export const feed = {
  /** The overview or a workload. It is null if there is no such workload, and undefined until read. */
  page: undefined,
  /** The moment that `page` was asked for, or null for the present. */
  at: null,
  timeline: null,
  error: null,
  fetchedAt: null,
};

let skew = 0;
let workloadName = null;
let timelineRange = null;

/** By Tidelog's clock, since this machine's may be wrong. */
export const now = () => Date.now() / 1000 + skew;

const readPage = oneAtATime(async () => {
  const [requested, { ref, at }] = [workloadName, urlState];
  const route = ref ? "dashboard/workload" : "dashboard/overview";
  const page = await get(route, { ...(ref && queryFor(ref)), at: at && iso(at) });
  if (requested !== workloadName) return;
  Object.assign(feed, { page, at, error: null, fetchedAt: now() });
  readTimeline();
});

// When viewing the past, keep the same axis as long as it contains the selected time.
const readTimeline = oneAtATime(async () => {
  const [requested, { at, range }] = [workloadName, urlState];
  const { since, until } = feed.timeline ?? {};
  if (at && timelineRange === range && since <= at && at <= until) return;
  const length = RANGES[range];
  const ending = (end) =>
    get("dashboard/timeline", {
      workload: requested || null,
      since: end ? iso(end - length) : range,
      at: end && iso(end),
    });
  let found = await ending(at && at < now() - length ? at + length / 2 : null);
  if (at && at < seconds(found.since)) found = await ending(at);
  if (requested !== workloadName) return;
  skew = seconds(found.now) - Date.now() / 1000;
  // A time in the future means the present. Only the server's clock can tell.
  if (urlState.at === at && at > seconds(found.now)) updateUrl({ at: null });
  timelineRange = range;
  feed.timeline = {
    ...found,
    since: seconds(found.since),
    until: seconds(found.until),
    reachesNow: found.until === found.now,
    decisions: found.decisions.map((each) => ({ ...each, at: seconds(each.time) })),
  };
});

/** Serialise a task. Calls made while it runs cause one more run, so the last is never lost. */
function oneAtATime(task) {
  let running = null;
  let again = false;
  const run = async () => {
    do {
      again = false;
      await task().catch(recordError);
      redraw();
    } while (again);
    running = null;
  };
  return () => {
    again = true;
    return (running ??= run());
  };
}

function recordError(error) {
  if (!(error instanceof ApiError)) reportError(error);
  feed.error = error;
}

export function followUrl() {
  const wanted = urlState.ref ? nameOf(urlState.ref) : "";
  if (wanted !== workloadName) {
    [workloadName, timelineRange] = [wanted, null];
    feed.page = undefined;
    feed.timeline &&= { ...feed.timeline, sizes: {}, decisions: [], activity: [] };
  }
  if (feed.page === undefined || feed.at !== urlState.at) readPage();
  else readTimeline();
  redraw();
}

export const refresh = readPage;

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
let wakeUp = () => {};

export async function keepCurrent() {
  listen();
  for (;;) {
    const wokenUp = new Promise((wake) => (wakeUp = wake));
    const started = performance.now();
    if (!document.hidden && (feed.error || (feed.fetchedAt && !urlState.at))) await readPage();
    else redraw();
    // Back off when the gateway is slow, so that dashboards don't overload it.
    await sleep(Math.min(TICK_MS, Math.max(MIN_INTERVAL_MS, 3 * (performance.now() - started))));
    await Promise.race([wokenUp, sleep(TICK_MS - MIN_INTERVAL_MS)]);
  }
}

// A hidden tab closes its stream, since a browser opens only six connections to a host.
async function listen() {
  let stream = new AbortController();
  document.addEventListener("visibilitychange", () =>
    document.hidden ? stream.abort() : wakeUp(),
  );
  for (; ; await sleep(MIN_INTERVAL_MS)) {
    if (document.hidden || !feed.timeline || feed.error) continue;
    stream = new AbortController();
    const query = { follow: true, allNamespaces: true, after: feed.timeline.end };
    try {
      for await (const events of lines("log", query, stream.signal)) if (events.length) wakeUp();
    } catch {
      // The page request below reports the error.
    }
    if (!document.hidden) await Promise.all([readPage(), sleep(TICK_MS)]);
  }
}
