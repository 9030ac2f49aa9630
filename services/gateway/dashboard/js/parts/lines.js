// SVG paths for `[time, value]` points. They are drawn in a square that is stretched to fit, so
// nothing has to be measured. A stepped line holds each value until the next.

import { h } from "../dom.js";
import { fractionOf } from "./scales.js";

const SIDE = 1000;
const GAP = 5; // A gap of this many times the median spacing breaks the line.

export function drawing(lines, axis, end, low, high) {
  const x = (time) => (SIDE * Math.max(0, fractionOf(axis, time))).toFixed(1);
  const y = (value) => (SIDE * (1 - (value - low) / (high - low))).toFixed(1);
  const paths = lines.map((line) => {
    const points = line.points.filter(([time]) => time <= end);
    const runs = line.stepped ? [corners(points, end)] : unbroken(points);
    const traced = runs
      .filter((run) => run.length)
      .map((run) => [`M${run.map(([time, value]) => `${x(time)} ${y(value)}`).join("L")}h0`, run]);
    const closed = traced.map(([path, [[start]]]) => `${path}V${y(0)}H${x(start)}z`);
    return h(
      "g",
      { class: line.look },
      line.filled && h("path.area", { d: closed.join("") }),
      h("path.line", { d: traced.map(([path]) => path).join("") }),
    );
  });
  return h(
    "svg.drawing",
    { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    paths,
  );
}

const corners = (points, end) =>
  points.flatMap(([time, value], n) => [
    [time, value],
    [points[n + 1]?.[0] ?? end, value],
  ]);

function longestGap(points) {
  const gaps = points.slice(1).map(([time], n) => time - points[n][0]);
  return GAP * (gaps.sort((a, b) => a - b)[gaps.length >> 1] ?? 12);
}

function unbroken(points) {
  const [runs, longest] = [[], longestGap(points)];
  points.forEach((point, n) => {
    if (!n || point[0] - points[n - 1][0] > longest) runs.push([]);
    runs.at(-1).push(point);
  });
  return runs;
}

/** A line's value at a time, or undefined if it has no data there. */
export function valueAt(line, time) {
  const point = line.points.findLast(([start]) => start <= time);
  return point && (line.stepped || time - point[0] <= longestGap(line.points))
    ? point[1]
    : undefined;
}

/** The two lines of a timeline's `[time, desired, ready]` points. */
export const sizeLines = (sizes = []) => [
  {
    name: "Ready",
    look: "ready",
    stepped: true,
    filled: true,
    points: sizes.map(([time, , ready]) => [time, ready]),
  },
  {
    name: "Desired",
    look: "desired",
    stepped: true,
    points: sizes.map(([time, desired]) => [time, desired]),
  },
];
