// Fetches the page's data and keeps it current. Events from the log's stream only trigger a
// refetch. The browser never computes state from them.

import { ApiError, get, lines } from "./api.js";
import { redraw } from "./dom.js";
import { iso, seconds } from "./format.js";
import { RANGES, updateUrl, nameOf, urlState, queryFor } from "./url_state.js";

const TICK_MS = 2000; // Metrics and ages change even when the log does not.
const MIN_INTERVAL_MS = 250;
const TRAFFIC_SECONDS = 5; // It is read from raw samples, which costs more than a page.

export const feed = {
  /** The overview, a workload or a stack. It is null if there is none, and undefined until read. */
  page: undefined,
  /** The moment that `page` was asked for, or null for the present. */
  at: null,
  timeline: null,
  /** The requests of each Service at the overview's moment, or null until they are read. */
  traffic: null,
  /** The sign-in's `role`, and its token's name and `namespace`. */
  session: null,
  error: null,
  fetchedAt: null,
};

let skew = 0;
let source = null;
let workloadName = null;
let timelineRange = null;

/** By Tidelog's clock, since this machine's may be wrong. */
export const now = () => Date.now() / 1000 + skew;

export const canSteer = () => ["deploy", "admin"].includes(feed.session?.role);
export const canTryWhatIf = () => feed.session?.role === "admin";

function sourceOf({ page, ref }) {
  if (!ref) return ["dashboard/overview", {}];
  if (page !== "releases") return ["dashboard/workload", queryFor(ref)];
  return ["dashboard/releases", { stack: ref.name, namespace: ref.namespace }];
}

const readPage = oneAtATime(async () => {
  const [requested, { at }, [route, query]] = [source, urlState, sourceOf(urlState)];
  const [page, session] = await Promise.all([
    get(route, { ...query, at: at && iso(at) }),
    feed.session ?? get("session"),
  ]);
  if (requested !== source) return;
  if (at !== feed.at) feed.traffic = null;
  Object.assign(feed, { page, session, at, error: null, fetchedAt: now() });
  readTimeline();
  if (page?.network?.length) readTraffic();
});

// The page is still of use without it, so a failure is shown only in its table.
const readTraffic = oneAtATime(async () => {
  const { at, traffic } = feed;
  if (traffic && Math.abs(now() - traffic.fetchedAt) < TRAFFIC_SECONDS) return;
  const found = await get("dashboard/traffic", { at: at && iso(at) }).catch((error) => ({
    errorMessage: error.message,
  }));
  if (at === feed.at) feed.traffic = { ...found, fetchedAt: now() };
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
    decisions: found.decisions.map(timed),
    crashes: found.crashes.map(timed),
  };
});

const timed = (event) => ({ ...event, at: seconds(event.time) });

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
  const wanted = JSON.stringify(sourceOf(urlState));
  if (wanted !== source) {
    [source, timelineRange] = [wanted, null];
    workloadName = urlState.ref ? nameOf(urlState.ref) : "";
    [feed.page, feed.traffic] = [undefined, null];
    feed.timeline &&= { ...feed.timeline, sizes: {}, decisions: [], crashes: [], activity: [] };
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
    try {
      const { namespace } = feed.session; // A token may be confined to one.
      const after = feed.timeline.end;
      const query = { follow: true, namespace, allNamespaces: !namespace, after };
      for await (const events of lines("log", query, stream.signal)) if (events.length) wakeUp();
    } catch {
      // The page request below reports the error.
    }
    if (!document.hidden) await Promise.all([readPage(), sleep(TICK_MS)]);
  }
}
