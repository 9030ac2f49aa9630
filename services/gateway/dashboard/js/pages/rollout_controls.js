// Promote, abort, retry and undo. Each needs confirming, and is disabled when viewing the past.
// A sign-in that may not steer is shown none of them.

import { post } from "../api.js";
import { h, redraw } from "../dom.js";
import { canSteer, feed, refresh } from "../feed.js";
import { capitalise } from "../format.js";
import { dialog } from "../parts/basics.js";
import { idOf, updateUrl, urlState, queryFor } from "../url_state.js";

let pendingAction = null;

/** The available actions. If the rollout moves on, their text changes, which closes the dialog. */
function actionsFor({ rollout, versions }) {
  const { revision, underWay, aborted, steps } = rollout;
  const stable = versions.find((each) => each.role === "stable")?.revision;
  const before = aborted ? stable : versions.find((each) => each.revision < revision)?.revision;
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
      query: { action: "retry" },
      words: `Revision ${revision} starts again from its first step, unchanged.`,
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
  const actions = canSteer() ? actionsFor(page) : [];
  const { abortedBy } = page.rollout;
  const locked = Boolean(urlState.at || feed.at);
  const isStillValid =
    pendingAction && !locked && actions.some((each) => each.words === pendingAction.words);
  if (!isStillValid && !pendingAction?.sending) pendingAction = null;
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
  return [
    h("div.buttons", abortedBy && why(abortedBy), actions.map(button)),
    pendingAction && confirmDialog(pendingAction, page.workload.ref),
  ];
}

const why = (event) =>
  h("button.primary", { onclick: () => updateUrl({ why: idOf(event) }) }, "Why it was aborted");

function ask(action) {
  pendingAction = action;
  redraw();
}

addEventListener("hashchange", () => ask(null));

function confirmDialog(action, ref) {
  const { name, look, words, errorMessage, sending } = action;
  return dialog(
    "confirm",
    `${name} ${ref.name}?`,
    () => ask(null),
    h("p", words),
    errorMessage && h("p.refusal", { role: "alert" }, errorMessage),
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
  } catch (error) {
    Object.assign(action, { sending: false, errorMessage: capitalise(error.message) });
    redraw();
  }
}
