// The header of a workload's pages: its name, its status and the tabs.

import { h } from "../dom.js";
import { canTryWhatIf } from "../feed.js";
import { capitalise } from "../format.js";
import { urlFor, urlState } from "../url_state.js";
import { badge } from "./basics.js";

export function bounds({ minimum, maximum }) {
  if (maximum !== null) return `${minimum} – ${maximum}`;
  return minimum ? `${minimum} or more` : null;
}

export function workloadHead({ workload, labels, rollout, stack, problems }) {
  const { ref, health, message, ready, desired } = workload;
  const tab = (page, words, about = ref) =>
    h("a", { href: urlFor({ page, ref: about }), "aria-current": page === urlState.page && "page" }, words);
  const isToldBelow =
    urlState.page === "rollout" || (urlState.page === "workload" && problems.length > 0);
  const fact = (name, value) => h("div", h("dt", name), h("dd", value));
  return h(
    "div.head",
    h(
      "div.identity",
      h("div.title", h("h1", ref.name), badge(health)),
      h(
        "p",
        h("span", `${ref.kind} in ${ref.namespace}`),
        Object.entries(labels).map((pair) => h("code.tag", pair.join("="))),
      ),
      message && !isToldBelow && h("p.faint", capitalise(message)),
    ),
    h(
      "dl.facts",
      fact("Ready", ready),
      fact("Desired", desired),
      bounds(workload) && fact("Bounds", bounds(workload)),
      rollout && fact("Revision", rollout.revision),
    ),
    h(
      "nav.tabs",
      { "aria-label": "Views" },
      tab("workload", "Scaling"),
      rollout && tab("rollout", "Rollout"),
      stack && tab("releases", "Releases", stack),
      canTryWhatIf() && tab("what-if", "What if"),
    ),
  );
}
