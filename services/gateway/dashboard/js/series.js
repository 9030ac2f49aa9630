// Metric history for the charts. A series is read once for the whole axis, and then only its end.

import { get } from "./api.js";
import { redraw } from "./dom.js";
import { now } from "./feed.js";
import { iso, seconds } from "./format.js";

const FINE_PERIODS = [1, 2, 5, 10];
const FINE_SECONDS = 10_000; // Periods under a minute reach back three hours.
const POINTS = 200;
const LATE_SECONDS = 5;
const RETRY_SECONDS = 5;
const KEPT = 40;

const kept = new Map();

/** A gauge's `[time, value]` pairs as far as they are known. It fetches the rest, and redraws. */
export function pointsOf(gauge, axis, finest = 1) {
  const period = periodFor(axis);
  const tracks = gauge.series.map((series) => track(series, gauge.statistic, period, axis));
  const sums = new Map();
  for (const [time, value] of tracks.flatMap((each) => [...each.values])) {
    const [total, number] = sums.get(time) ?? [0, 0];
    sums.set(time, [total + value, number + 1]);
  }
  const scale = (gauge.scale ?? 1) * (gauge.period ? gauge.period / period : 1);
  // A sum is short until its period is over.
  const last = axis.until - (gauge.period ? period : 0);
  const points = [...sums]
    .filter(([time]) => time >= axis.since - period && time <= last)
    .map(([time, [total, number]]) => [time, (scale * total) / (gauge.combine === "Average" ? number : 1)])
    .sort(([a], [b]) => a - b);
  const trouble = tracks.find((each) => each.trouble)?.trouble;
  return { points, trouble, loading: !points.length && tracks.some((each) => !each.until && !each.trouble) };

  function periodFor({ since, until }) {
    const least = Math.max((until - since) / POINTS, gauge.period ?? finest);
    const fine = since > now() - FINE_SECONDS && FINE_PERIODS.find((each) => each >= least);
    return fine || 60 * 2 ** Math.max(0, Math.ceil(Math.log2(least / 60)));
  }
}

function track(series, statistic, period, axis) {
  const name = JSON.stringify([series, statistic]);
  const key = `${period} ${name}`;
  // Until it has been read at a new period, it is drawn at the old one.
  const coarser = () => [...kept.values()].findLast((each) => each.name === name)?.values;
  const found = kept.get(key) ?? { name, values: coarser() ?? new Map(), since: 0, until: 0, retry: 0 };
  kept.delete(key);
  kept.set(key, found);
  if (kept.size > KEPT) kept.delete(kept.keys().next().value);
  const carriesOn = found.since <= axis.since && axis.since <= found.until;
  const lacking = !carriesOn || found.until < axis.until - Math.max(1, period / 10);
  if (lacking && !found.reading && now() >= found.retry) {
    read(found, series, statistic, period, axis, carriesOn);
  }
  return found;
}

async function read(found, series, statistic, period, axis, carriesOn) {
  const start = Math.floor((carriesOn ? found.until - LATE_SECONDS : axis.since) / period) * period;
  found.reading = true;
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
    const values = carriesOn ? [...found.values].filter(([time]) => time >= axis.since - period) : [];
    const fresh = datapoints.map((each) => [seconds(each.time), Object.values(each.values)[0]]);
    found.values = new Map([...values, ...fresh].filter(([, value]) => Number.isFinite(value)));
    Object.assign(found, { since: axis.since, until: axis.until, trouble: null });
  } catch (problem) {
    Object.assign(found, { trouble: problem.message, retry: now() + RETRY_SECONDS });
  }
  found.reading = false;
  redraw();
}
