// Chart scales and tick labels. An axis is `{since, until}`.

import { h } from "../dom.js";
import { clock, day, minute, percent } from "../format.js";

const TIME_STEPS = [
  5, 10, 15, 30, 60, 120, 180, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400,
  172_800,
];
const LABEL_PIXELS = 90;
const NARROW_PIXELS = 400;

export const fractionOf = ({ since, until }, time) => (time - since) / (until - since);

/** Labels at round local times, spaced to fit an axis that is `width` pixels wide. */
export function timeLabels(axis, width) {
  const room = width < NARROW_PIXELS ? 54 : LABEL_PIXELS; // Or a phone may get only one label.
  const least = ((axis.until - axis.since) * room) / width;
  const step = TIME_STEPS.find((each) => each >= least) ?? TIME_STEPS.at(-1);
  const zone = new Date(axis.until * 1000).getTimezoneOffset() * 60;
  const labels = [];
  for (
    let time = Math.ceil((axis.since - zone) / step) * step + zone;
    time < axis.until;
    time += step
  ) {
    const fraction = fractionOf(axis, time);
    const words = step < 60 ? clock : (time - zone) % 86_400 ? minute : day;
    if (Math.min(fraction, 1 - fraction) * width < LABEL_PIXELS / 4) continue;
    labels.push(h("span", { key: time, style: { left: percent(fraction) } }, words(time)));
  }
  return h("div.times", labels);
}

/** Round ticks that span zero and `values`. Pods use whole numbers, and bytes powers of 1,024. */
export function valueTicks(values, unit) {
  const [low, high] = [
    Math.min(0, ...values),
    Math.max(0, ...values) || Number(!values.some(Boolean)),
  ];
  const rough = (high - low) / 3.5;
  const base = unit === "Bytes" ? 1024 ** Math.floor(Math.log2(rough) / 10) : 1;
  const power = base * 10 ** Math.floor(Math.log10(rough / base));
  const round = [1, 2, 5, 10].map((each) => each * power).find((each) => each >= rough);
  const step = unit === "Pods" ? Math.max(1, round) : round;
  const [first, last] = [Math.floor(low / step), Math.max(1, Math.ceil(high / step))];
  return Array.from({ length: last - first + 1 }, (_, n) => (first + n) * step);
}
