// The overview's lists of Jobs and CronJobs, and of the claims that hold data.

import { h } from "../dom.js";
import { capitalise } from "../format.js";
import { ago, badge, byName, kindAndPlace, list, whyRow } from "./basics.js";

const LOOKS_LIKE = {
  Running: "Progressing",
  Suspended: "Paused",
  Failing: "Failed",
  Complete: "Successful",
  Scheduled: "Asleep",
  Bound: "Ready",
  Pending: "Paused",
};
const hasFailed = ({ state }) => state.startsWith("Fail") || state === "Lost";
const failedFirst = (rows) =>
  rows.toSorted((a, b) => hasFailed(b) - hasFailed(a) || byName(a.ref.name, b.ref.name));
const joined = (...facts) => facts.filter(Boolean).join(" · ");

export const jobList = (jobs) =>
  list("jobs", failedFirst(jobs), (job) => {
    const { ref, state, message, completions, started, schedule, nextRun } = job;
    const facts = joined(kindAndPlace(ref), schedule ?? `${completions} completed`);
    return whyRow(
      job,
      [facts, nextRun && `Next on ${nextRun}`, capitalise(message)],
      [badge(state, LOOKS_LIKE[state]), started && h("small", "began ", ago(started))],
    );
  });

export const claimList = (claims) =>
  list("claims", failedFirst(claims), (claim) => {
    const { ref, state, message, host, data, usedBy } = claim;
    const facts = joined(
      ref.namespace !== "default" && `in ${ref.namespace}`,
      host && `on ${host}`,
      usedBy.length ? `used by ${usedBy.join(", ")}` : "not in use",
    );
    return whyRow(claim, [facts, data, capitalise(message)], badge(state, LOOKS_LIKE[state]));
  });
