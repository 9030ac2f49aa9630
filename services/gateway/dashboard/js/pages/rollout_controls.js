// Promote, abort, retry and undo. Each is confirmed first, and none can be given in the past.

import { post } from "../api.js";
import { h, redraw } from "../dom.js";
import { feed, refresh } from "../feed.js";
import { sentence } from "../format.js";
import { dialog } from "../parts/basics.js";
import { place, queryFor } from "../place.js";

let asking = null;

/** What can be done now. If the rollout moves on, the words change, and an open question lapses. */
function actionsFor({ rollout, versions }) {
  const { revision, underWay, aborted, steps } = rollout;
  const stable = versions.find((each) => each.role === "stable")?.revision;
  const before = versions.find((each) => each.revision < revision)?.revision;
  const step = steps.findIndex((each) => each.state === "current");
  const past =
    step < 0 ? "what it waits for" : `step ${step + 1} of ${steps.length} (${steps[step].action})`;
  const all = [
    before && {
      name: "Undo",
      query: { action: "undo", toRevision: before },
      words: `Revision ${before} is rolled out again, in place of revision ${revision}.`,
    },
    underWay && {
      name: "Abort",
      look: "danger",
      query: { action: "abort" },
      words: `Revision ${revision} stops, and all traffic goes back to revision ${stable}.`,
    },
    aborted && {
      name: "Retry",
      look: "primary",
      query: { action: "retry" },
      words: `Revision ${revision} starts again from its first step.`,
    },
    underWay &&
      step >= 0 && {
        name: "Promote fully",
        query: { action: "promote", full: true },
        words: `Revision ${revision} skips its remaining steps and all analysis, and takes all the traffic.`,
      },
    underWay &&
      (step >= 0 || rollout.phase === "Paused") && {
        name: "Promote",
        look: "primary",
        query: { action: "promote" },
        words: `Revision ${revision} moves past ${past}.`,
      },
  ];
  return all.filter(Boolean);
}

export function controls(page) {
  const actions = actionsFor(page);
  const locked = Boolean(place.at || feed.at);
  const stands = asking && !locked && actions.some((each) => each.words === asking.words);
  if (!stands && !asking?.sending) asking = null;
  const button = (action) =>
    h(
      "button",
      {
        key: action.name,
        class: action.look,
        disabled: locked,
        title: locked && "The past is read-only",
        onclick: () => ask({ ...action }),
      },
      action.name,
    );
  return [h("div.buttons", actions.map(button)), asking && question(asking, page.workload.ref)];
}

function ask(action) {
  asking = action;
  redraw();
}

addEventListener("hashchange", () => ask(null));

function question(action, ref) {
  const { name, look, words, trouble, sending } = action;
  return dialog(
    "confirm",
    `${name} ${ref.name}?`,
    () => ask(null),
    h("p", words),
    trouble && h("p.refusal", { role: "alert" }, trouble),
    h(
      "footer",
      h("button", { autofocus: true, onclick: () => ask(null) }, "Cancel"),
      h(
        "button",
        { class: look ?? "primary", disabled: sending, onclick: () => send(action, ref) },
        name,
      ),
    ),
  );
}

async function send(action, ref) {
  if (action.sending) return;
  action.sending = true;
  redraw();
  try {
    await post("rollout", { ...queryFor(ref), ...action.query });
    await refresh();
    ask(null);
  } catch (problem) {
    Object.assign(action, { sending: false, trouble: sentence(problem.message) });
    redraw();
  }
}
