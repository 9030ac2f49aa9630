// A ForecastScaling policy's panel: each minute's load, and what had been forecast for it.

import { capitalise, formatValue } from "../format.js";
import { pointsOf } from "../series.js";
import { urlState } from "../url_state.js";

const MINUTE = 60;

export function forecastPanel(forecast, axis) {
  const read = (gauge) => pointsOf(gauge, axis, MINUTE);
  const line = (gauge, look) => ({ name: gauge.name, look, points: read(gauge).points });
  const { errorMessage, loading } = read(forecast.load);
  return {
    title: `Forecast of ${forecast.policy}`,
    note: ["in pods", timeShort(forecast, read(forecast.short).points)].filter(Boolean).join(", "),
    lines: [
      { ...line(forecast.load, "metric"), filled: true },
      line(forecast.expected, "proposed"),
      line(forecast.withMargin, "desired"),
    ],
    emptyText: errorMessage ? capitalise(errorMessage) : loading ? "Loading…" : undefined,
  };
}

function timeShort({ shortAtMost, dryRun }, points) {
  const shown = points.filter(([time]) => time <= (urlState.at ?? Infinity));
  if (!shown.length) return "";
  const mean = shown.reduce((sum, [, share]) => sum + share, 0) / shown.length;
  const aim = dryRun ? "dry run" : `objective ${shortAtMost}`;
  return `short for ${formatValue(mean, "Percent")} of this time (${aim})`;
}
