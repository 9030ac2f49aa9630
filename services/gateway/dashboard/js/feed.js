// What the page shows, and keeping it current. The log's stream only says when to look again: the
// gateway has the world, so nothing is folded here.

import { Problem, get, lines } from "./api.js";
import { redraw } from "./dom.js";
import { iso, seconds } from "./format.js";
import { RANGES, move, nameOf, place, queryFor } from "./place.js";

const TICK_MS = 2000; // Metrics and ages move on with nothing in the log.
const REST_MS = 250;

export const feed = {
  /** The overview or a workload. It is null if there is no such workload, and undefined until read. */
  page: undefined,
  /** The moment that `page` was asked for, or null for the present. */
  at: null,
  timeline: null,
  trouble: null,
  heard: null,
};

let skew = 0;
let subject = null;
let covered = null;

/** By Tidelog's clock, since this machine's may be wrong. */
export const now = () => Date.now() / 1000 + skew;

const readPage = oneAtATime(async () => {
  const [asked, { ref, at }] = [subject, place];
  const route = ref ? "dashboard/workload" : "dashboard/overview";
  const page = await get(route, { ...(ref && queryFor(ref)), at: at && iso(at) });
  if (asked !== subject) return;
  Object.assign(feed, { page, at, trouble: null, heard: now() });
  readTimeline();
});

// In the past the axis stands still, and only the moment moves along it.
const readTimeline = oneAtATime(async () => {
  const [asked, { at, range }] = [subject, place];
  const { since, until } = feed.timeline ?? {};
  if (at && covered === range && since <= at && at <= until) return;
  const length = RANGES[range];
  const ending = (end) =>
    get("dashboard/timeline", {
      workload: asked || null,
      since: end ? iso(end - length) : range,
      at: end && iso(end),
    });
  let found = await ending(at && at < now() - length ? at + length / 2 : null);
  if (at && at < seconds(found.since)) found = await ending(at);
  if (asked !== subject) return;
  skew = seconds(found.now) - Date.now() / 1000;
  // A time to come means now. Only Tidelog's clock can tell that it is one.
  if (place.at === at && at > seconds(found.now)) move({ at: null });
  covered = range;
  feed.timeline = {
    ...found,
    since: seconds(found.since),
    until: seconds(found.until),
    reachesNow: found.until === found.now,
    decisions: found.decisions.map((each) => ({ ...each, at: seconds(each.time) })),
  };
});

/** Calls that come while the task runs make it run once more, so the last one is never lost. */
function oneAtATime(task) {
  let running = null;
  let again = false;
  const run = async () => {
    do {
      again = false;
      await task().catch(noteTrouble);
      redraw();
    } while (again);
    running = null;
  };
  return () => {
    again = true;
    return (running ??= run());
  };
}

function noteTrouble(error) {
  if (!(error instanceof Problem)) reportError(error);
  feed.trouble = error;
}

export function followPlace() {
  const wanted = place.ref ? nameOf(place.ref) : "";
  if (wanted !== subject) {
    [subject, covered] = [wanted, null];
    feed.page = undefined;
    feed.timeline &&= { ...feed.timeline, sizes: {}, decisions: [], activity: [] };
  }
  if (feed.page === undefined || feed.at !== place.at) readPage();
  else readTimeline();
  redraw();
}

export const refresh = readPage;

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
let stir = () => {};

export async function keepCurrent() {
  listen();
  for (;;) {
    const stirred = new Promise((wake) => (stir = wake));
    const started = performance.now();
    if (!document.hidden && (feed.trouble || (feed.heard && !place.at))) await readPage();
    else redraw();
    // A busy system must not spend most of its gateway on being watched.
    await sleep(Math.min(TICK_MS, Math.max(REST_MS, 3 * (performance.now() - started))));
    await Promise.race([stirred, sleep(TICK_MS - REST_MS)]);
  }
}

// A hidden tab gives its stream up, since a browser opens only six connections to a host.
async function listen() {
  let stream = new AbortController();
  document.addEventListener("visibilitychange", () => (document.hidden ? stream.abort() : stir()));
  for (; ; await sleep(REST_MS)) {
    if (document.hidden || !feed.timeline || feed.trouble) continue;
    stream = new AbortController();
    const query = { follow: true, allNamespaces: true, after: feed.timeline.end };
    try {
      for await (const events of lines("log", query, stream.signal)) if (events.length) stir();
    } catch {
      // The page's own request finds out what is wrong.
    }
    if (!document.hidden) await Promise.all([readPage(), sleep(TICK_MS)]);
  }
}
