// The list of decisions. Clicking one opens its chain of causes.

import { h } from "../dom.js";
import { localised } from "../format.js";
import { idOf, updateUrl } from "../url_state.js";
import { ago } from "./basics.js";
import { icon } from "./icons.js";

const SIGNS = {
  out: ["up", "busy"],
  in: ["down", "good"],
  both: ["upAndDown", "busy"], // A chart mark that covers both scale-out and scale-in.
  held: ["dash", "quiet"],
  heal: ["heal", "warn"],
  alarm: ["bell", "warn"],
  rollout: ["flag", "new"],
  release: ["tag", "new"],
  crash: ["bolt", "bad"],
  resolved: ["check", "good"],
  host: ["host", "quiet"],
  trouble: ["warning", "bad"],
  other: ["dot", "quiet"],
};

export function decisionIcon(decision) {
  const [shape, tone] = SIGNS[decision.sort];
  return h("span.sign", { class: tone }, icon(shape));
}

/** `about` is the page's own workload, whose name is left out of the entries. */
export function decisionList(decisions, about) {
  if (!decisions.length) return h("p.nothing", about ? "None in the slider's range." : "None yet.");
  return h(
    "ol.rows.decisions.scrolls",
    decisions.map((each) => h("li", { key: idOf(each) }, entry(each, about))),
  );
}

function entry(decision, about) {
  const { resource, message, reason, time } = decision;
  const name = resource.name !== about?.name && h("strong", resource.name);
  return h(
    "button.row",
    { onclick: () => updateUrl({ why: idOf(decision) }) },
    decisionIcon(decision),
    h("span.words", name, h("span", localised(message)), reason && h("small.clipped", reason)),
    ago(time, ""),
  );
}

/** A workload's decisions up to the time being viewed, newest first. */
export const latestOf = (timeline, at, most, wanted = () => true) =>
  (timeline?.decisions ?? [])
    .filter((each) => wanted(each) && (!at || each.at <= at))
    .slice(-most)
    .reverse();
