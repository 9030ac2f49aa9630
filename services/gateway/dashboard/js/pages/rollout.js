// A rollout: its steps, its traffic, and the new version against the stable one.

import { h } from "../dom.js";
import { feed } from "../feed.js";
import { count, capitalise } from "../format.js";
import { badge, card, empty, richText, sentence } from "../parts/basics.js";
import { chart } from "../parts/chart.js";
import { decisionList, latestOf } from "../parts/decisions.js";
import { icon } from "../parts/icons.js";
import { problemList } from "../parts/problems.js";
import { split } from "../parts/split.js";
import { workloadHead } from "../parts/workload_head.js";
import { urlState } from "../url_state.js";
import { pointsOf } from "../series.js";
import { controls } from "./rollout_controls.js";

const FIGURES = [
  { title: "Requests", note: "per second", name: "requests_per_second", statistic: "Average" },
  { title: "Errors", name: "error_rate", statistic: "Average", unit: "Percent", scale: 100 },
  { title: "Latency", note: "95th percentile", name: "latency", statistic: "p95", unit: "Seconds" },
];
const STATES = {
  done: "Done",
  current: "Now",
  waiting: "Waiting",
  skipped: "Skipped",
  failed: "Failed",
  unreached: "Not reached",
};
const SIGNS = { done: "check", skipped: "dash", failed: "close" };

const isAboutRollout = (decision) => ["rollout", "release", "trouble"].includes(decision.sort);

export function rolloutPage(page) {
  const { rollout, versions, analyses, workload } = page;
  if (!rollout) {
    return [
      workloadHead(page),
      h("section.card", empty("It has no rollouts.", "Only a Deployment or a Rollout does.")),
    ];
  }
  const stable = versions.find((each) => each.role === "stable");
  const canary = versions.find((each) => ["new", "aborted"].includes(each.role));
  const names = [
    stable ? `Stable, revision ${stable.revision}` : "Stable",
    canary ? `New, revision ${canary.revision}` : "New",
  ];
  const [headline, detail] = headlineOf(rollout);
  const about = [`${rollout.strategy} strategy`, detail].filter(Boolean).join(" · ");
  return [
    workloadHead(page),
    problemList(page.problems.filter((each) => each.reason !== "RolloutAborted")),
    h(
      "section.card.progress",
      { "aria-label": "Progress" },
      h(
        "div.standing",
        h("div", h("h2", capitalise(headline)), h("p.faint", about)),
        controls(page),
      ),
      rollout.aborted && h("p.outcome.bad", richText(sentence(rollout.abortReason))),
      rollout.steps.length > 0 &&
        (canary || rollout.aborted) &&
        h("ol.steps", { "aria-label": "Steps" }, rollout.steps.map(step)),
      split(canary ? rollout.weight : 0, ...names),
    ),
    h(
      "div.columns",
      h(
        "div.stack",
        card(canary ? "New against stable" : "Traffic", null, comparison(stable, canary)),
      ),
      h(
        "div.stack",
        analyses.length > 0 && card("Analysis", null, h("ul.rows", analyses.map(analysis))),
        card("Revisions", null, h("ul.rows.scrolls", versions.map(revision))),
        card(
          "Decisions",
          null,
          decisionList(latestOf(feed.timeline, urlState.at, 50, isAboutRollout), workload.ref),
        ),
      ),
    ),
  ];
}

function headlineOf({ revision, message, aborted, steps }) {
  if (!aborted) return message.match(/^(.*?)(?: \((AnalysisRun.*)\))?$/s).slice(1);
  const failed = steps.findIndex((each) => each.state === "failed");
  const where = failed < 0 ? "" : ` at step ${failed + 1} of ${steps.length}`;
  return [`Revision ${revision} was aborted${where}`];
}

const step = ({ state, action }, n) =>
  h(
    "li",
    { class: state, "aria-current": state === "current" && "step" },
    h("span.number", SIGNS[state] ? icon(SIGNS[state]) : n + 1),
    h("span.words", h("small", STATES[state]), capitalise(action)),
  );

function comparison(stable, canary) {
  const axis = feed.timeline;
  const sides = [
    ["Stable", "stable", stable],
    ["New", "canary", canary],
  ].filter(([, , version]) => version?.traffic);
  if (!sides.length)
    return h("p.nothing", "No Service selects its pods, so there are no requests to compare.");
  if (!axis) return h("p.nothing", "Loading…");
  // A canary gets few requests, so short periods are mostly noise.
  const finest = Math.max(5, (axis.until - axis.since) / 90);
  const panels = FIGURES.map((each) => {
    const lines = sides.map(([name, look, { traffic }]) => {
      const series = [{ namespace: "tidelog", name: each.name, dimensions: traffic }];
      return { name, look, ...pointsOf({ ...each, series }, axis, finest) };
    });
    return {
      ...each,
      lines,
      emptyText:
        lines[0].errorMessage ?? (lines[0].loading ? "Loading…" : "No requests in this time"),
    };
  });
  const decisions = axis.decisions.filter(isAboutRollout);
  return h("div.compact", chart({ axis, panels, decisions, crashes: axis.crashes }));
}

const analysis = ({ name, phase, summary }) =>
  h(
    "li.row",
    h("span.words", h("strong", name), h("small", capitalise(summary))),
    badge(phase, phase === "Running" ? "Progressing" : phase),
  );

const revision = ({ revision: number, role, runs, changeCause, total, ready }) =>
  h(
    "li.row",
    { key: number },
    h(
      "span.words",
      h("strong", `Revision ${number} `, h("span.tag", { class: role }, role)),
      h("small.clipped", { title: runs.join("\n") }, changeCause || runs.join(", ")),
    ),
    h("small", total ? `${ready} of ${count(total, "pod")}` : "No pods"),
  );
