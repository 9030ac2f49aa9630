// One workload: its metrics above its size, what has been decided, and its pods by version.

import { h } from "../dom.js";
import { feed } from "../feed.js";
import { count, formatValue, capitalise, withSigns } from "../format.js";
import { alarmList } from "../parts/alarms.js";
import { ago, badge, card, richText, scrolling, table } from "../parts/basics.js";
import { chart } from "../parts/chart.js";
import { decisionList, latestOf } from "../parts/decisions.js";
import { forecastPanel } from "../parts/forecast.js";
import { icon } from "../parts/icons.js";
import { sizeLines, valueAt } from "../parts/lines.js";
import { openLogs } from "../parts/logs.js";
import { problemList } from "../parts/problems.js";
import { workloadHead } from "../parts/workload_head.js";
import { idOf, updateUrl, nameOf, urlState } from "../url_state.js";
import { pointsOf } from "../series.js";

const STARTING = /^(Running|Pending|ContainerCreating|PodInitializing|Init:\d)/;

export function workloadPage(page) {
  const { workload, alarms, remarks, versions } = page;
  return [
    workloadHead(page),
    problemList(page.problems),
    h(
      "section.card.charted",
      { "aria-label": "Chart" },
      feed.timeline && scalingChart(page, feed.timeline),
    ),
    h(
      "div.columns",
      h(
        "div.stack",
        card(
          "Pods",
          null,
          versions.filter((each) => each.total || each.role !== "old").map(version),
        ),
        h(
          "div.pair",
          card("Standing", null, remarkList(remarks, workload.ref)),
          alarms.length > 0 && card("Alarms", null, alarmList(alarms)),
        ),
      ),
      card("Decisions", null, decisionList(latestOf(feed.timeline, urlState.at, 50), workload.ref)),
    ),
  ];
}

function scalingChart({ workload, gauges, forecasts }, axis) {
  const lines = sizeLines(axis.sizes[nameOf(workload.ref)]);
  const peak = Math.max(1, ...lines[1].points.map(([, desired]) => desired));
  // A maximum that is far away would only flatten the lines.
  const limits =
    workload.maximum && workload.maximum <= 3 * peak
      ? [{ label: `maximum ${workload.maximum}`, value: workload.maximum, look: "quiet" }]
      : [];
  const pods = { title: "Pods", unit: "Pods", lines, limits, emptyText: "Loading…" };
  return chart({
    axis,
    panels: [
      ...gauges.map((gauge) => gaugePanel(gauge, axis, lines[0])),
      ...forecasts.map((forecast) => forecastPanel(forecast, axis)),
      pods,
    ],
    decisions: axis.decisions,
    crashes: axis.crashes,
  });
}

export function gaugePanel(gauge, axis, ready) {
  const { points, errorMessage, loading } = pointsOf(gauge, axis);
  const shared = ([time, value]) => [time, value / (valueAt(ready, time) || 1)];
  const note = [
    gauge.perPod && "per ready pod",
    gauge.period && `per ${gauge.period} s`,
    gauge.unit === "Cores" && "cores",
  ];
  return {
    title: gauge.name,
    note: note.filter(Boolean).join(", "),
    unit: gauge.unit,
    lines: [
      {
        name: gauge.statistic,
        look: "metric",
        filled: true,
        points: gauge.perPod ? points.map(shared) : points,
      },
    ],
    limits: gauge.thresholds.map(({ name, sign, value }) => ({
      label: `${sign === "=" ? "target" : `${name} ${withSigns(sign)}`} ${formatValue(value, gauge.unit)}`,
      value,
      look: sign.startsWith(">") ? "bad" : sign === "=" ? "quiet" : "warn",
    })),
    emptyText: errorMessage ? capitalise(errorMessage) : loading ? "Loading…" : undefined,
  };
}

function version({ revision, role, runs, total, ready, pods }) {
  const name = revision === null ? `${capitalise(role)} template` : `Revision ${revision}`;
  return h(
    "div.version",
    { key: name, role: "group", "aria-label": name },
    h(
      "header",
      h("h3", name),
      revision !== null && h("span.tag", { class: role }, role),
      h("code.clipped", { title: runs.join("\n") }, runs.join(", ")),
      h("span.faint", `${ready} of ${total} ready`),
    ),
    pods.length > 0 && scrolling(name, pods, podTable),
    total > pods.length && h("p.nothing", `And ${count(total - pods.length, "more pod")}.`),
  );
}

const podTable = (pods) =>
  table(
    "pods",
    ["Pod", "Status", "Restarts", "Host", "Age", h("span.unseen", "Actions")],
    pods.map(podRow),
  );

function badgeStyle({ status, ready }) {
  if (ready) return "Ready";
  if (STARTING.test(status)) return "Starting";
  return ["Terminating", "Completed"].includes(status) ? status : "Failed";
}

function podRow(pod) {
  const { name, status, message, ready, restarts, host, created } = pod;
  return h(
    "tr",
    { key: pod.uid },
    h("td", h("code", name)),
    h(
      "td",
      badge(status === "Running" ? (ready ? "Ready" : "Not ready") : status, badgeStyle(pod)),
      message && h("small.clipped", { title: message }, message),
    ),
    h("td", restarts),
    h("td", host ?? "–"),
    h("td", ago(created, "")),
    h(
      "td.actions",
      h(
        "button.plain",
        { "aria-label": `Why ${name}`, onclick: () => updateUrl({ why: idOf(pod.because) }) },
        "Why",
      ),
      host &&
        h(
          "button.plain",
          { "aria-label": `Logs of ${name}`, onclick: () => openLogs(pod) },
          "Logs",
        ),
    ),
  );
}

const remarkList = (remarks, ref) =>
  h(
    "ul.remarks",
    remarks.map(({ resource, message, obstacle }) =>
      h(
        "li",
        h("span", { class: obstacle ? "warn" : "quiet" }, icon(obstacle ? "warning" : "info")),
        h("p", resource !== `${ref.kind}/${ref.name}` && h("strong", resource), richText(message)),
      ),
    ),
  );
