// The overview page: workloads, rollouts, alarms, hosts and recent decisions.

import { h, redraw } from "../dom.js";
import { feed } from "../feed.js";
import { count, formatValue, capitalise } from "../format.js";
import { alarmList } from "../parts/alarms.js";
import { badge, card, list, scrolling, table } from "../parts/basics.js";
import { claimList } from "../parts/claims.js";
import { decisionList } from "../parts/decisions.js";
import { icon } from "../parts/icons.js";
import { jobList } from "../parts/jobs.js";
import { drawing, sizeLines } from "../parts/lines.js";
import { split } from "../parts/split.js";
import { bounds } from "../parts/workload_head.js";
import { urlFor, nameOf, urlState } from "../url_state.js";
import { gettingStarted } from "./getting_started.js";

const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const isDegraded = (workload) => workload.health === "Degraded";

let filter = "";

export function overviewPage({ workloads, alarms, rollouts, jobs, claims, hosts, decisions }) {
  return [
    h("h1.unseen", "Overview"),
    workloads.length > 0 && totals(workloads, alarms, hosts),
    h(
      "div.columns",
      h(
        "div.stack",
        workloads.length ? workloadTable(workloads) : !jobs.length && gettingStarted(),
        rollouts.length > 0 && card("Rollouts", null, list("rollouts", rollouts, rolloutEntry)),
        jobs.length > 0 && card("Jobs", null, jobList(jobs)),
        claims.length > 0 && card("Claims", null, claimList(claims)),
        h(
          "div.pair",
          card("Alarms", null, alarmList(alarms)),
          card("Hosts", null, hostList(hosts)),
        ),
      ),
      card("Recent decisions", null, decisionList(decisions)),
    ),
  ];
}

function totals(workloads, alarms, hosts) {
  const sum = (field) => workloads.reduce((total, each) => total + each[field], 0);
  const degraded = workloads.filter(isDegraded).length;
  const firing = alarms.filter((alarm) => alarm.state === "ALARM").length;
  const lost = hosts.filter((host) => host.state === "Lost").length;
  const lacking = workloads.reduce(
    (total, each) => total + Math.max(0, each.desired - each.ready),
    0,
  );
  const total = (name, number, failing, word, tone = "bad") =>
    h(
      "div",
      h("dt", name),
      h(
        "dd",
        h("strong", number.toLocaleString()),
        h(
          "span",
          { class: failing ? tone : "fine" },
          icon(failing ? "warning" : "check"),
          `${failing || "none"} ${word}`,
        ),
      ),
    );
  return h(
    "dl.card.totals",
    total("Workloads", workloads.length, degraded, "degraded"),
    total("Ready pods", sum("ready"), lacking, "lacking", "warn"),
    total("Alarms", alarms.length, firing, "firing"),
    total("Hosts", hosts.length, lost, "lost"),
  );
}

function workloadTable(workloads) {
  const wanted = filter.trim().toLowerCase();
  const shown = workloads
    .filter((each) => `${nameOf(each.ref)} ${each.health}`.toLowerCase().includes(wanted))
    .sort((a, b) => isDegraded(b) - isDegraded(a) || byName(a.ref.name, b.ref.name));
  const search = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter workloads",
    value: filter,
    oninput: (event) => {
      filter = event.target.value;
      redraw();
    },
  });
  const rows = (some) =>
    table(
      "workloads",
      ["Name", "Health", "Ready", "Bounds", "Ready over time"],
      some.map(workloadRow),
    );
  return card(
    "Workloads",
    search,
    shown.length ? scrolling("workloads", shown, rows) : h("p.nothing", "No workload matches."),
  );
}

function workloadRow(workload) {
  const { ref, health, message, ready, desired } = workload;
  const where = ref.namespace === "default" ? ref.kind : `${ref.kind} in ${ref.namespace}`;
  return h(
    "tr",
    { key: ref.uid, title: capitalise(message) || null },
    h(
      "td",
      h("a.whole", { href: urlFor({ page: "workload", ref }) }, ref.name),
      h("small.clipped", where),
      isDegraded(workload) && h("small.trouble", capitalise(message)),
    ),
    h("td", badge(health)),
    h("td.size", h("strong", ready), ` / ${desired}`),
    bounds(workload) ? h("td.bounds", bounds(workload)) : h("td.unbounded", "–"),
    h("td", sparkline(ref)),
  );
}

function sparkline(ref) {
  const axis = feed.timeline;
  const sizes = axis?.sizes[nameOf(ref)] ?? [];
  const most = Math.max(1, ...sizes.flatMap(([, ...both]) => both));
  const end = Math.min(urlState.at ?? Infinity, axis?.until);
  return h(
    "div.sparkline",
    sizes.length > 0 && drawing(sizeLines(sizes).slice(0, 1), axis, end, 0, most),
  );
}

const rolloutEntry = ({ ref, phase, message, revision, weight }) =>
  h(
    "li",
    { key: ref.uid },
    h(
      "a.row.rollout",
      { href: urlFor({ page: "rollout", ref }) },
      h(
        "span.words",
        h("strong", ref.name, h("span.faint", ` revision ${revision}`)),
        h("small", capitalise(message)),
      ),
      split(weight, "Stable", "New"),
      badge(phase),
    ),
  );

function hostList(hosts) {
  if (!hosts.length) return h("p.nothing", "No host has joined.");
  const sorted = hosts.toSorted(
    (a, b) => (a.state === "Ready") - (b.state === "Ready") || byName(a.ref.name, b.ref.name),
  );
  const entry = ({ ref, state, zone, cpus, memoryBytes, pods }) =>
    h(
      "li.row",
      { key: ref.uid },
      h(
        "span.words",
        h("strong", ref.name),
        h(
          "small",
          [zone, count(cpus, "CPU"), formatValue(memoryBytes, "Bytes")].filter(Boolean).join(" · "),
        ),
      ),
      h("span.aside", badge(state), h("small", count(pods, "pod"))),
    );
  return list("hosts", sorted, entry);
}
