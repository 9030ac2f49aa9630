// The overview page: what is wrong, and then everything that runs.

import { h, redraw } from "../dom.js";
import { feed } from "../feed.js";
import { count, formatValue, capitalise } from "../format.js";
import { alarmList } from "../parts/alarms.js";
import {
  ago,
  badge,
  byName,
  card,
  kindAndPlace,
  list,
  scrolling,
  sentence,
  table,
} from "../parts/basics.js";
import { decisionList } from "../parts/decisions.js";
import { icon } from "../parts/icons.js";
import { claimList, jobList } from "../parts/jobs_and_claims.js";
import { drawing, sizeLines } from "../parts/lines.js";
import { isFailing, networkTable } from "../parts/network.js";
import { toneOf, verdict } from "../parts/problems.js";
import { split } from "../parts/split.js";
import { bounds } from "../parts/workload_head.js";
import { urlFor, nameOf, urlState } from "../url_state.js";
import { gettingStarted } from "./getting_started.js";

const isDegraded = (workload) => workload.health === "Degraded";

let filter = "";

export function overviewPage(page) {
  const { problems, workloads, network, releases, rollouts, jobs, claims, alarms, hosts } = page;
  return [
    h("h1.unseen", "Overview"),
    verdict(problems, symptoms(page)),
    workloads.length > 0 && totals(workloads, alarms, hosts),
    h(
      "div.columns",
      h(
        "div.stack",
        workloads.length ? workloadTable(workloads) : !jobs.length && gettingStarted(),
        network.length > 0 && networkTable(network, problems),
        releases.length > 0 && card("Releases", null, releaseList(releases)),
        rollouts.length > 0 && card("Rollouts", null, list("rollouts", rollouts, rolloutEntry)),
        jobs.length + claims.length > 0 &&
          h(
            "div.pair",
            jobs.length > 0 && card("Jobs", null, jobList(jobs)),
            claims.length > 0 && card("Claims", null, claimList(claims)),
          ),
        h(
          "div.pair",
          card("Alarms", null, alarmList(alarms)),
          card("Hosts", null, hostList(hosts, problems)),
        ),
      ),
      card("Recent decisions", null, decisionList(page.decisions)),
    ),
  ];
}

const isFiring = (alarm) => alarm.state === "ALARM" && !alarm.onlyScales;
const hasFailed = (release) => ["RollingBack", "Failed"].includes(release.phase);
const isNotListening = (row) => row.message;
const isLost = (host) => host.state === "Lost";

function symptoms({ workloads, network, releases, alarms, hosts }) {
  const named = (rows, words) => rows.map(({ ref }) => `${ref.kind}/${ref.name} ${words}`);
  const failing = (feed.traffic?.services ?? []).filter(isFailing);
  return [
    ...failing.map(({ service }) => `Service/${service} is failing requests`),
    ...named(workloads.filter(isDegraded), "is degraded"),
    ...named(releases.filter(hasFailed), "has a failed release"),
    ...named(network.filter(isNotListening), "is not listening"),
    ...named(alarms.filter(isFiring), "is firing"),
    ...named(hosts.filter(isLost), "is lost"),
  ];
}

function totals(workloads, alarms, hosts) {
  const sum = (value) => workloads.reduce((total, each) => total + value(each), 0);
  const among = (rows, test) => rows.filter(test).length;
  // Each note is `[number, words, tone]`. The first also says when there is none of any.
  const total = (name, number, ...notes) => {
    const found = notes.filter(([many]) => many);
    const note = ([many, words, tone]) =>
      h("span", { class: tone }, icon(tone === "quiet" ? "info" : "warning"), `${many} ${words}`);
    return h(
      "div",
      h("dt", name),
      h(
        "dd",
        h("strong", number.toLocaleString()),
        found.map(note),
        !found.length && number > 0 && h("span.fine", icon("check"), `none ${notes[0][1]}`),
      ),
    );
  };
  return h(
    "dl.card.totals",
    total("Workloads", workloads.length, [among(workloads, isDegraded), "degraded", "bad"]),
    total(
      "Ready pods",
      sum((each) => each.ready),
      [sum((each) => Math.max(0, each.desired - each.ready)), "lacking", "warn"],
    ),
    total(
      "Alarms",
      alarms.length,
      [among(alarms, isFiring), "firing", "bad"],
      [among(alarms, (each) => each.state === "INSUFFICIENT_DATA"), "with no data", "warn"],
      [among(alarms, (each) => each.onlyScales), "scaling", "quiet"],
    ),
    total("Hosts", hosts.length, [among(hosts, isLost), "lost", "bad"]),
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
  return h(
    "tr",
    { key: ref.uid, title: capitalise(message) || null },
    h(
      "td",
      h("a.whole", { href: urlFor({ page: "workload", ref }) }, ref.name),
      h("small.clipped", kindAndPlace(ref)),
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
        h("small.brief", capitalise(message)),
      ),
      split(weight, "Stable", "New"),
      badge(phase),
    ),
  );

const releaseList = (releases) =>
  list(
    "releases",
    releases.toSorted((a, b) => b.created.localeCompare(a.created)),
    ({ ref, number, phase, who, created, changes, message }) =>
      h(
        "li",
        { key: ref.uid },
        h(
          "a.row.release",
          { href: urlFor({ page: "releases", ref }) },
          h("strong", ref.name, h("span.faint", ` release ${number}`)),
          badge(phase),
          h("small", `By ${who} · `, ago(created)),
          h("small.brief", { title: changes }, capitalise(changes)),
          phase !== "Succeeded" && h("span.brief", sentence(message)),
        ),
      ),
  );

function hostList(hosts, problems) {
  if (!hosts.length) return h("p.nothing", "No host has joined.");
  const sorted = hosts.toSorted(
    (a, b) => (a.state === "Ready") - (b.state === "Ready") || byName(a.ref.name, b.ref.name),
  );
  const trouble = (ref) =>
    problems
      .filter((each) => each.ref.uid === ref.uid && each.reason !== "HostLost")
      .map((each) => h("small.trouble", { class: toneOf(each) }, each.reason));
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
        trouble(ref),
      ),
      h("span.aside", badge(state), h("small", count(pods, "pod"))),
    );
  return list("hosts", sorted, entry);
}
