// Metric history for the charts. A series is fetched once for the whole axis, and after that only
// its newest points. Whole minutes come quickly, from rollups. Shorter periods are computed from
// raw samples, so a line is drawn by the minute until those arrive, or if they time out.
//
// Whole minutes come from rollups, and at once. Shorter periods take a search of every sample, so
// a line is drawn by the minute until they are there, and stays so where they take too long.

import { get } from "./api.js";
import { redraw } from "./dom.js";
import { now } from "./feed.js";
import { iso, seconds } from "./format.js";

const SHORT_PERIODS = [1, 2, 5, 10];
const SHORT_PERIOD_HISTORY_SECONDS = 10_000; // The API's limit is three hours.
const POINTS = 200;
const LATE_SECONDS = 5;
const RETRY_SECONDS = 5;
const RETRY_SEARCH_SECONDS = 120;
const MAX_REQUESTS = 2; // Leaves the browser's other connections free for the page.
const MAX_CACHED = 100;

const cache = new Map();
let reading = 0;

/** A gauge's cached `[time, value]` points. Missing ones are fetched, and then the page redraws. */
export function pointsOf(gauge, axis, finest = 1) {
  const least = Math.max((axis.until - axis.since) / POINTS, gauge.period ?? finest);
  const minutes = 60 * 2 ** Math.max(0, Math.ceil(Math.log2(least / 60)));
  const fine =
    axis.since > now() - SHORT_PERIOD_HISTORY_SECONDS &&
    SHORT_PERIODS.find((each) => each >= least);
  const tracksAt = (period) => gauge.series.map((series) => track(series, gauge.statistic, period));
  const areCached = (period) => tracksAt(period).every((each) => coversStart(each, axis));

  const period = fine && areCached(fine) ? fine : minutes;
  const tracks = tracksAt(period);
  const next = fine && period !== fine && areCached(minutes) ? tracksAt(fine) : [];
  for (const each of [...next, ...tracks]) if (isDue(each, axis)) read(each, axis);
  const errorMessage = tracks.find((each) => each.errorMessage)?.errorMessage;
  return {
    points: combined(gauge, tracks, period, axis),
    errorMessage,
    loading: !areCached(period),
  };
}

function combined(gauge, tracks, period, axis) {
  const byStart = Map.groupBy(
    tracks.flatMap((each) => [...each.values]),
    ([start]) => start,
  );
  const scale = (gauge.scale ?? 1) * (gauge.period ? gauge.period / period : 1);
  const last = axis.until - (gauge.period ? period : 0); // A sum is too low until its period ends.
  return [...byStart]
    .filter(([start]) => start > axis.since - period && start <= last)
    .sort(([a], [b]) => a - b)
    .map(([start, values]) => {
      const total = values.reduce((sum, [, value]) => sum + value, 0);
      const middle = Math.min(start + period / 2, axis.until);
      return [middle, (scale * total) / (gauge.combine === "Average" ? values.length : 1)];
    });
}

function track(series, statistic, period) {
  const key = JSON.stringify([series, statistic, period]);
  const found = cache.get(key) ?? { series, statistic, period, values: new Map(), retry: 0 };
  cache.delete(key);
  cache.set(key, found);
  if (cache.size > MAX_CACHED) cache.delete(cache.keys().next().value);
  return found;
}

/** Whether the cached range includes the start of the axis, so only its end needs fetching. */
const coversStart = ({ since, until, period }, axis) =>
  since <= axis.since + period && axis.since <= until;

function isDue(track, axis) {
  const isStale =
    !coversStart(track, axis) || track.until < axis.until - Math.max(1, track.period / 10);
  return isStale && !track.reading && reading < MAX_REQUESTS && now() >= track.retry;
}

async function read(track, axis) {
  const { series, statistic, period } = track;
  const isExtending = coversStart(track, axis);
  const start =
    Math.floor((isExtending ? track.until - LATE_SECONDS : axis.since) / period) * period;
  track.reading = true;
  reading += 1;
  try {
    const { datapoints } = await get("metrics/statistics", {
      namespace: series.namespace,
      name: series.name,
      dimension: Object.entries(series.dimensions ?? {}).map((pair) => pair.join("=")),
      unit: series.unit,
      start: iso(start),
      end: iso(axis.until),
      period,
      statistic,
    });
    const old = isExtending
      ? [...track.values].filter(([time]) => time >= axis.since - period)
      : [];
    const fresh = datapoints.map((each) => [seconds(each.time), Object.values(each.values)[0]]);
    const values = new Map([...old, ...fresh].filter(([, value]) => Number.isFinite(value)));
    Object.assign(track, { values, since: axis.since, until: axis.until, errorMessage: null });
  } catch (error) {
    const wait = period < 60 && !isExtending ? RETRY_SEARCH_SECONDS : RETRY_SECONDS;
    Object.assign(track, { errorMessage: error.message, retry: now() + wait });
  }
  track.reading = false;
  reading -= 1;
  redraw();
}
