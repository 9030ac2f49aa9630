// What a workload's pages share: its name, how it stands, and the tabs between them.

import { h } from "../dom.js";
import { sentence } from "../format.js";
import { address, place } from "../place.js";
import { badge } from "./basics.js";

export const bounds = ({ minimum, maximum }) =>
  maximum !== null ? `${minimum} – ${maximum}` : minimum ? `${minimum} or more` : null;

export function workloadHead({ workload, labels, rollout }) {
  const { ref, health, message, ready, desired } = workload;
  const tab = (page, words) =>
    h("a", { href: address({ page }), "aria-current": page === place.page && "page" }, words);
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
      message && place.page !== "rollout" && h("p.faint", sentence(message)),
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
      tab("what-if", "What if"),
    ),
  );
}
