// The "Why" drawer: an event, and its chain of causes.

import { get } from "../api.js";
import { h, redraw } from "../dom.js";
import { feed } from "../feed.js";
import { moment, seconds, capitalise } from "../format.js";
import { urlFor, idOf, updateUrl, urlState } from "../url_state.js";
import { dialog, richText } from "./basics.js";
import { decisionIcon } from "./decisions.js";
import { icon } from "./icons.js";

const JUST_BEFORE = 0.001;

let asked = { id: null };

async function ask(id) {
  const [position, index] = id.split(".");
  const question = (asked = { id, chain: asked.id && asked.chain });
  try {
    question.chain = (await get("dashboard/causes", { position, index })).chain;
  } catch (error) {
    Object.assign(question, { chain: null, errorMessage: capitalise(error.message) });
  }
  redraw();
}

export function whyDrawer() {
  if (!urlState.why) {
    asked = { id: null };
    return null;
  }
  if (asked.id !== urlState.why) ask(urlState.why);
  const { chain, errorMessage } = asked;
  const body = chain ? explanation(chain) : h("p.nothing", errorMessage ?? "Loading…");
  return dialog("drawer", "Why", () => updateUrl({ why: null }), body);
}

function explanation(chain) {
  const { by } = chain.at(-1);
  const time = seconds(chain[0].time);
  const person =
    by &&
    h("li", h("span.sign.quiet", icon("person")), h("div", h("p.lead", "by ", h("strong", by))));
  return [
    h("ol.chain", chain.map(link), person),
    h(
      "footer",
      h(
        "button",
        { onclick: () => updateUrl({ at: time - JUST_BEFORE, why: null }) },
        icon("history"),
        "Rewind to just before",
      ),
      neighbours(),
    ),
  ];
}

function link(event, n) {
  const { resource, workload } = event;
  const name = `${resource.kind}/${resource.name}`;
  const subject = workload
    ? h("a", { href: urlFor({ page: "workload", ref: workload }) }, name)
    : name;
  return h(
    "li",
    decisionIcon(event),
    h(
      "div",
      h("p.lead", n > 0 && "because ", h("strong", subject)),
      h("p.said", richText(event.message)),
      h("small", `${moment(seconds(event.time))} · ${event.type} · #${event.position}`),
    ),
  );
}

/** Buttons for the previous and next decision, since one chart mark can cover several. */
function neighbours() {
  const decisions = (feed.timeline?.decisions ?? []).filter(
    (each) => !urlState.at || each.at <= urlState.at,
  );
  const index = decisions.findIndex((each) => idOf(each) === urlState.why);
  const button = (words, other) =>
    h(
      "button",
      { "aria-disabled": String(!other), onclick: () => other && updateUrl({ why: idOf(other) }) },
      words,
    );
  return (
    index >= 0 &&
    h("div.buttons", button("Earlier", decisions[index - 1]), button("Later", decisions[index + 1]))
  );
}
