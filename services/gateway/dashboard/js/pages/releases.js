// A stack's releases, newest first: who made each, what it changed, and how it ended.

import { h } from "../dom.js";
import { age, capitalise, seconds } from "../format.js";
import { ago, badge, empty, richText, sentence, table } from "../parts/basics.js";
import { openLogs } from "../parts/logs.js";
import { address } from "../parts/network.js";
import { problemList } from "../parts/problems.js";
import { idOf, updateUrl, urlFor } from "../url_state.js";

export function releasesPage({ ref, problems, releases }) {
  const current = releases.find(({ release }) => release.current)?.release;
  const urls = (current?.addresses ?? []).map((each) => each.url).filter(Boolean);
  return [
    h(
      "div.head",
      h(
        "div.identity",
        h("div.title", h("h1", ref.name)),
        h("p", h("span", `Stack in ${ref.namespace}`), urls.map(address)),
      ),
      current && h("dl.facts", h("div", h("dt", "Current release"), h("dd", current.number))),
    ),
    // A failed release has its own card.
    problemList(problems.filter((each) => each.reason !== "ReleaseFailed")),
    releases.length
      ? releases.map(story)
      : h("section.card", empty("It has no releases.", richText("`tidelog deploy` makes them."))),
  ];
}

function story({ release, because, failedAt, hasLogs }, n) {
  const { number, phase, who, created, ended, current, rollbackTo, message, failedPod } = release;
  const name = `Release ${number}`;
  const logs = () => openLogs({ ...failedPod, containers: [failedPod.container] });
  return h(
    "section.card.story",
    { key: number, "aria-label": name },
    h(
      "header",
      h(
        "div.words",
        h("div.title", h("h2", name), badge(phase), current && h("span.tag.stable", "current")),
        h(
          "small",
          rollbackTo ? `A rollback to release ${rollbackTo}, by ` : "By ",
          h("strong", who),
          " · ",
          ago(created),
          ended && ` · took ${age(seconds(ended) - seconds(created))}`,
        ),
      ),
      h(
        "div.buttons",
        hasLogs && h("button", { onclick: logs }, "Logs"),
        h("button", { onclick: () => updateUrl({ why: idOf(because) }) }, "Why"),
      ),
    ),
    phase !== "Succeeded" &&
      h("p.outcome", { class: release.reason ? "bad" : "quiet" }, richText(sentence(message))),
    h(
      "details",
      { open: n === 0 },
      h("summary", summary(release.changes)),
      h("div.pair", changeTable(release), partTable(release, failedAt)),
    ),
  );
}

function summary(changes) {
  const names = changes.slice(0, 3).map((each) => each.resource);
  const more = changes.length > names.length ? ` and ${changes.length - names.length} more` : "";
  return `Changes ${names.join(", ") || "nothing"}${more}`;
}

const changeTable = ({ changes }) =>
  changes.length > 0 &&
  h(
    "div",
    table(
      "changes",
      ["Resource", "Change"],
      changes.map(({ resource, change, detail }) =>
        h("tr", h("td", resource), h("td", detail || change)),
      ),
    ),
  );

function partTable({ workloads, namespace }, failedAt) {
  const row = ({ resource, hook, state, message }) => {
    const [kind, name] = resource.split("/");
    const page = kind === "Rollout" ? "rollout" : "workload";
    const place = { page, ref: { namespace, kind, name } };
    const href = kind !== "Job" && urlFor(place);
    const then = href && failedAt && urlFor({ ...place, at: seconds(failedAt) });
    const rewind = then && h("a", { href: then }, "Rewind to the failure");
    return h(
      "tr",
      h("td", href ? h("a", { href }, resource) : [resource, " ", hook && h("span.tag", "hook")]),
      h("td", badge(state), h("small", state === "Failed" ? rewind : capitalise(message))),
    );
  };
  const rows = workloads.map(row);
  return rows.length > 0 && h("div", table("changes", ["Workload", "State"], rows));
}
