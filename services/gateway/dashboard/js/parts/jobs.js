// The overview's list of Jobs and CronJobs. A click on one shows why it is in its state.

import { h } from "../dom.js";
import { localised } from "../format.js";
import { idOf, updateUrl } from "../url_state.js";
import { ago, badge, list, richText } from "./basics.js";

const LOOKS_LIKE = {
  Running: "Progressing",
  Suspended: "Paused",
  Failing: "Failed",
  Complete: "Successful",
  Scheduled: "Asleep",
};
const hasFailed = (job) => job.state.startsWith("Fail");

export function jobList(jobs) {
  const sorted = jobs.toSorted(
    (a, b) => hasFailed(b) - hasFailed(a) || a.ref.name.localeCompare(b.ref.name),
  );
  return list("jobs", sorted, (job) => h("li", { key: job.ref.uid }, entry(job)));
}

function entry({ ref, state, message, completions, started, schedule, nextRun, because }) {
  const facts = [
    ref.namespace === "default" ? ref.kind : `${ref.kind} in ${ref.namespace}`,
    schedule ?? `${completions} completed`,
    nextRun && `next ${localised(nextRun)}`,
  ];
  return h(
    "button.row",
    { onclick: () => updateUrl({ why: idOf(because) }) },
    h(
      "span.words",
      h("strong", ref.name),
      h("small", facts.filter(Boolean).join(" · ")),
      message && h("small", richText(message)),
    ),
    h("span.aside", badge(state, LOOKS_LIKE[state]), started && h("small", "began ", ago(started))),
  );
}
