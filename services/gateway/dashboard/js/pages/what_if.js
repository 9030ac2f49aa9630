// Edit what scales a workload, and see what it would have done with the same history.

import { get, lines } from "../api.js";
import { h, redraw } from "../dom.js";
import { canTryWhatIf, feed } from "../feed.js";
import { clock, formatValue, iso, seconds, capitalise } from "../format.js";
import { card, empty, richText, table } from "../parts/basics.js";
import { chart } from "../parts/chart.js";
import { icon } from "../parts/icons.js";
import { workloadHead } from "../parts/workload_head.js";
import { nameOf, urlState, queryFor } from "../url_state.js";
import { gaugePanel } from "./workload.js";

const MEASURES = [
  ["Pod-hours", "podHours"],
  ["Changes of size", "scalingActions"],
  ["Most pods", "peakPods"],
  ["Time with too few pods", "underTimeshare", "Percent", 100],
  ["Time with too many", "overTimeshare", "Percent", 100],
];

/** Drafts by workload, so that edits survive a visit to another page. */
const drafts = new Map();

export function whatIfPage(page) {
  if (!canTryWhatIf()) {
    const refusal = empty("What if needs an admin's token.", "This sign-in has another role.");
    return [workloadHead(page), h("section.card", refusal)];
  }
  const { ref } = page.workload;
  if (!drafts.has(nameOf(ref))) drafts.set(nameOf(ref), { text: "", at: undefined });
  const draft = drafts.get(nameOf(ref));
  if (draft.at !== feed.at && !draft.edited) load(draft, ref);
  return [
    workloadHead(page),
    h(
      "div.trial",
      editor(draft, ref),
      h(
        "div.stack",
        draft.errorMessage && h("p.card.refusal", { role: "alert" }, draft.errorMessage),
        outcome(draft, page),
      ),
    ),
  ];
}

async function load(draft, ref) {
  const at = (draft.at = feed.at);
  try {
    const { yaml } = await get("dashboard/policies", { ...queryFor(ref), at: at && iso(at) });
    if (draft.at === at && !draft.edited) draft.text = yaml;
  } catch (error) {
    draft.errorMessage = capitalise(error.message);
  }
  redraw();
}

async function run(draft, ref) {
  if (!draft.text.trim() || !feed.timeline) return;
  draft.running?.abort();
  const running = new AbortController();
  Object.assign(draft, { running, progress: 0, errorMessage: null });
  redraw();
  const query = {
    namespace: ref.namespace,
    since: iso(feed.timeline.since),
    until: urlState.at && iso(urlState.at),
    progress: true,
  };
  let result;
  let errorMessage = "The answer was cut off. Try again.";
  try {
    for await (const batch of lines("what-if", query, running.signal, draft.text)) {
      draft.progress = batch.at(-1)?.progress ?? draft.progress;
      result ??= batch.at(-1)?.result;
      redraw();
    }
  } catch (error) {
    errorMessage = error.message;
  }
  if (running.signal.aborted) return;
  Object.assign(draft, { running: null }, result ? { result } : { errorMessage });
  redraw();
}

function editor(draft, ref) {
  const change = (changes) => {
    Object.assign(draft, changes);
    redraw();
  };
  const reset = () => change({ edited: false, at: undefined, errorMessage: null });
  const stop = () => {
    draft.running?.abort();
    change({ running: null });
  };
  const numbers = draft.text.split("\n").map((_, n) => n + 1);
  const text = h("textarea", {
    rows: numbers.length + 1,
    "aria-label": "Policies",
    placeholder: "Paste a policy or an autoscaler to try.",
    spellcheck: "false",
    autocapitalize: "off",
    wrap: "off",
    value: draft.text,
    oninput: (event) => change({ text: event.target.value, edited: true }),
    onkeydown: (event) =>
      event.key === "Enter" && (event.ctrlKey || event.metaKey) && run(draft, ref),
  });
  return card(
    "Policies",
    h("span.faint", "Nothing is applied"),
    h("div.editor", h("pre", { "aria-hidden": "true" }, numbers.join("\n")), text),
    h(
      "footer",
      h("button", { disabled: !draft.edited, onclick: reset }, "Reset"),
      draft.running
        ? h("button", { onclick: stop }, `Stop (${Math.round(100 * draft.progress)}%)`)
        : h(
            "button.primary",
            { disabled: !draft.text.trim(), title: "Ctrl+Enter", onclick: () => run(draft, ref) },
            "Try it on history",
          ),
    ),
  );
}

function outcome({ result }, { workload: { ref }, gauges }) {
  if (!result) {
    const advice =
      "Change a threshold, a target or a cooldown. The real rules then run again on the recorded metrics, over the slider's range.";
    return h("section.card.waiting", empty("What would another policy have done?", advice));
  }
  const isOurs = (course) =>
    course.namespace === ref.namespace && course.target === `${ref.kind}/${ref.name}`;
  const [actual, proposed] = [result.actual, result.proposed].map((side) =>
    side.targets.find(isOurs),
  );
  if (!actual)
    return h(
      "section.card.waiting",
      empty("These files do not affect this workload.", "Check their targets."),
    );
  const axis = { since: seconds(result.actual.start), until: seconds(result.actual.end) };
  const pods = {
    title: "Desired pods",
    unit: "Pods",
    lines: [
      { name: "Real", look: "ready", stepped: true, filled: true, points: actual.desired },
      { name: "Proposed", look: "proposed", stepped: true, points: proposed.desired },
    ],
  };
  const ready = { stepped: true, points: actual.ready };
  const panels = [...gauges.map((gauge) => gaugePanel(gauge, axis, ready)), pods];
  const notes = [...result.warnings, ...result.proposed.notes];
  return [
    card(
      result.estimated ? "Proposed against real, estimated" : "Proposed against real",
      h("span.faint", `${clock(axis.since)} – ${clock(axis.until)}`),
      chart({ axis, panels }),
    ),
    h(
      "section.card",
      { "aria-label": "Summary" },
      table(
        "summary",
        [h("span.unseen", "Measure"), "Real", "Proposed", "Change"],
        MEASURES.map((each) => measure(each, actual.summary, proposed.summary)),
      ),
      notes.length > 0 &&
        h(
          "ul.remarks",
          notes.map((note) => h("li", h("span.quiet", icon("info")), h("p", richText(note)))),
        ),
    ),
  ];
}

function measure([name, field, unit, scale = 1], actual, proposed) {
  if (actual[field] === null || proposed[field] === null) return null;
  const [real, other] = [scale * actual[field], scale * proposed[field]];
  const change =
    other === real
      ? "None"
      : `${other > real ? "+" : "−"}${formatValue(Math.abs(other - real), unit)}`;
  return h(
    "tr",
    h("th", { scope: "row" }, name),
    h("td", formatValue(real, unit)),
    h("td", formatValue(other, unit)),
    h("td", change),
  );
}
