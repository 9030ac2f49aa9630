// The overview's table of Ingresses and Services: where each listens, and how its requests fare.

import { h } from "../dom.js";
import { feed } from "../feed.js";
import { capitalise, count, formatValue } from "../format.js";
import { byName, card, kindAndPlace, scrolling, table } from "./basics.js";
import { toneOf } from "./problems.js";

const ADDRESSES_SHOWN = 3;
const FAILING_SHARE = 0.05; // As for the problem RequestsFailing.
const HEADINGS = ["Name", "Address", "Requests", "Errors", "Latency, p95"];

export const isFailing = ({ errorRate }) => errorRate >= FAILING_SHARE;

export function networkTable(network, problems) {
  const { services = [], seconds, errorMessage } = feed.traffic ?? {};
  const measured = new Map(services.map((each) => [`${each.namespace}/${each.service}`, each]));
  const rows = network.map((row) => ({
    ...row,
    ...combined(row.services.flatMap((name) => measured.get(`${row.ref.namespace}/${name}`) ?? [])),
    problem: problems.find((each) => each.ref.uid === row.ref.uid),
  }));
  const isWell = (row) => !row.problem && !row.message;
  rows.sort(
    (a, b) =>
      isWell(a) - isWell(b) || byName(a.ref.kind, b.ref.kind) || byName(a.ref.name, b.ref.name),
  );
  const note = errorMessage
    ? h("span.faint", { title: capitalise(errorMessage) }, "No metrics")
    : seconds && h("span.faint", `Over ${seconds} s`);
  return card(
    "Services and Ingresses",
    note,
    scrolling("network", rows, (some) => table("network", HEADINGS, some.map(entry))),
  );
}

/** An Ingress has the figures of its Services together, and the latency of the slowest. */
function combined(parts) {
  if (parts.length < 2) return parts[0];
  const sum = (value) => parts.reduce((total, each) => total + value(each), 0);
  const requestsPerSecond = sum((each) => each.requestsPerSecond);
  return {
    requestsPerSecond,
    errorRate: sum((each) => each.requestsPerSecond * each.errorRate) / requestsPerSecond,
    latency: Math.max(...parts.map((each) => each.latency ?? -Infinity)),
  };
}

function entry(row) {
  const { ref, addresses, message, services, ready, problem, errorRate } = row;
  const rate = row.requestsPerSecond;
  const behind = ready === null ? `to ${services.join(", ")}` : count(ready, "ready pod");
  const more = addresses.length - ADDRESSES_SHOWN;
  const figure = (label, text, look) => h("td.figure", { "data-label": label, class: look }, text);
  return h(
    "tr",
    { key: ref.uid },
    h(
      "td",
      h("strong", ref.name),
      h("small", `${kindAndPlace(ref)} · ${behind}`),
      problem && h("small.trouble", { class: toneOf(problem) }, problem.reason),
    ),
    h(
      "td.addresses",
      addresses.slice(0, ADDRESSES_SHOWN).map(address),
      more > 0 && h("small", `and ${more} more`),
      message && h("small.trouble", capitalise(message)),
      !message && !addresses.length && h("small", "No address"),
    ),
    figure("Requests", Number.isFinite(rate) ? `${formatValue(rate)}/s` : "–"),
    figure("Errors", formatValue(100 * (errorRate ?? NaN), "Percent"), isFailing(row) && "failing"),
    figure("Latency, p95", formatValue(row.latency, "Seconds")),
  );
}

/** A link, unless a browser could not open it. */
export const address = (url) =>
  /^https?:\/\/[^*]+$/.test(url)
    ? h("a.address", { href: url, target: "_blank", rel: "noreferrer" }, url)
    : h("span.address", url);
