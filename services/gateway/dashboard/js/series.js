// Metric history for the charts. A series is read once for the whole axis, and then only its end.
//
// Whole minutes come from rollups, and at once. Shorter periods take a search of every sample, so
// a line is drawn by the minute until they are there, and stays so where they take too long.

import { get } from "./api.js";
import { redraw } from "./dom.js";
import { now } from "./feed.js";
import { iso, seconds } from "./format.js";

const FINE_PERIODS = [1, 2, 5, 10];
const FINE_REACH_SECONDS = 10_000; // The API's is three hours.
const POINTS = 200;
const LATE_SECONDS = 5;
const RETRY_SECONDS = 5;
const RETRY_SEARCH_SECONDS = 120;
const AT_ONCE = 2; // The browser's other connections are for the page itself.
const KEPT = 100;

const kept = new Map();
let reading = 0;

/** A gauge's `[time, value]` pairs as far as they are known. It fetches the rest, and redraws. */
export function pointsOf(gauge, axis, finest = 1) {
  const least = Math.max((axis.until - axis.since) / POINTS, gauge.period ?? finest);
  const minutes = 60 * 2 ** Math.max(0, Math.ceil(Math.log2(least / 60)));
  const fine =
    axis.since > now() - FINE_REACH_SECONDS && FINE_PERIODS.find((each) => each >= least);
  const tracksAt = (period) => gauge.series.map((series) => track(series, gauge.statistic, period));
  const areRead = (period) => tracksAt(period).every((each) => carriesOn(each, axis));

  const period = fine && areRead(fine) ? fine : minutes;
  const tracks = tracksAt(period);
  const next = fine && period !== fine && areRead(minutes) ? tracksAt(fine) : [];
  for (const each of [...next, ...tracks]) if (isDue(each, axis)) read(each, axis);
  const trouble = tracks.find((each) => each.trouble)?.trouble;
  return { points: combined(gauge, tracks, period, axis), trouble, loading: !areRead(period) };
}

function combined(gauge, tracks, period, axis) {
  const byStart = Map.groupBy(
    tracks.flatMap((each) => [...each.values]),
    ([start]) => start,
  );
  const scale = (gauge.scale ?? 1) * (gauge.period ? gauge.period / period : 1);
  const last = axis.until - (gauge.period ? period : 0); // A sum is short until its period is over.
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
  const found = kept.get(key) ?? { series, statistic, period, values: new Map(), retry: 0 };
  kept.delete(key);
  kept.set(key, found);
  if (kept.size > KEPT) kept.delete(kept.keys().next().value);
  return found;
}

/** Whether what has been read reaches from the start of the axis. */
const carriesOn = ({ since, until, period }, axis) =>
  since <= axis.since + period && axis.since <= until;

function isDue(track, axis) {
  const lacking =
    !carriesOn(track, axis) || track.until < axis.until - Math.max(1, track.period / 10);
  return lacking && !track.reading && reading < AT_ONCE && now() >= track.retry;
}

async function read(track, axis) {
  const { series, statistic, period } = track;
  const isMore = carriesOn(track, axis);
  const start = Math.floor((isMore ? track.until - LATE_SECONDS : axis.since) / period) * period;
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
    const old = isMore ? [...track.values].filter(([time]) => time >= axis.since - period) : [];
    const fresh = datapoints.map((each) => [seconds(each.time), Object.values(each.values)[0]]);
    const values = new Map([...old, ...fresh].filter(([, value]) => Number.isFinite(value)));
    Object.assign(track, { values, since: axis.since, until: axis.until, trouble: null });
  } catch (problem) {
    const wait = period < 60 && !isMore ? RETRY_SEARCH_SECONDS : RETRY_SECONDS;
    Object.assign(track, { trouble: problem.message, retry: now() + wait });
  }
  track.reading = false;
  reading -= 1;
  redraw();
}
