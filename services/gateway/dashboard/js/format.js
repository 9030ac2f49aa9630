// Formats times and numbers. Times are in epoch seconds, and are shown in the local zone.

export const seconds = (text) => Date.parse(text) / 1000;
export const iso = (time) => new Date(Math.round(time * 1000)).toISOString();

const timeFormat = (options) => {
  const format = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
  return (time) => format.format(time * 1000);
};
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit" };
const DAY = { month: "short", day: "numeric" };

export const clock = timeFormat(CLOCK);
export const minute = timeFormat({ ...CLOCK, second: undefined });
export const day = timeFormat(DAY);
export const moment = timeFormat({ ...DAY, ...CLOCK, timeZoneName: "short" });

export function age(length) {
  const whole = Math.max(0, Math.floor(length));
  const [size, unit] = [
    [86_400, "d"],
    [3600, "h"],
    [60, "m"],
  ].find(([s]) => whole >= 2 * s) ?? [1, "s"];
  return `${Math.floor(whole / size)}${unit}`;
}

const plain = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat(undefined, {
  maximumSignificantDigits: 3,
  notation: "compact",
});

export function formatValue(value, unit) {
  if (!Number.isFinite(value)) return "–";
  if (unit === "Percent") return `${plain.format(value)}%`;
  if (unit === "Seconds")
    return value < 1 ? `${formatValue(value * 1000)} ms` : `${formatValue(value)} s`;
  if (unit === "Bytes") {
    const power = Math.min(4, Math.floor(Math.log2(Math.abs(value) || 1) / 10));
    return `${plain.format(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power] ?? "B"}`;
  }
  if (Math.abs(value) >= 10_000) return compact.format(value);
  return Math.abs(value) >= 1000 ? Math.round(value).toLocaleString() : plain.format(value);
}

export const count = (number, noun) =>
  `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const capitalise = (words) => words.charAt(0).toUpperCase() + words.slice(1);
/** Convert the UTC timestamps in a message from the API to local time. */
export const localised = (words) =>
  words.replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g, (text) =>
    seconds(text) ? `${day(seconds(text))}, ${clock(seconds(text))}` : text,
  );
export const withSigns = (words) => words.replaceAll(">=", "≥").replaceAll("<=", "≤");
export const percent = (fraction) => `${(100 * fraction).toFixed(3)}%`;
