// One event, and its causes back to whoever began it all.

import { get } from "../api.js";
import { h, redraw } from "../dom.js";
import { feed } from "../feed.js";
import { moment, seconds, sentence } from "../format.js";
import { address, idOf, move, place } from "../place.js";
import { dialog, prose } from "./basics.js";
import { signOf } from "./decisions.js";
import { icon } from "./icons.js";

const JUST_BEFORE = 0.001;

let asked = { id: null };

async function ask(id) {
  const [position, index] = id.split(".");
  const question = (asked = { id, chain: asked.id && asked.chain });
  try {
    question.chain = (await get("dashboard/causes", { position, index })).chain;
  } catch (problem) {
    Object.assign(question, { chain: null, trouble: sentence(problem.message) });
  }
  redraw();
}

export function whyDrawer() {
  if (!place.why) {
    asked = { id: null };
    return null;
  }
  if (asked.id !== place.why) ask(place.why);
  const { chain, trouble } = asked;
  const body = chain ? explanation(chain) : h("p.nothing", trouble ?? "Loading…");
  return dialog("drawer", "Why", () => move({ why: null }), body);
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
        { onclick: () => move({ at: time - JUST_BEFORE, why: null }) },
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
    ? h("a", { href: address({ page: "workload", ref: workload }) }, name)
    : name;
  return h(
    "li",
    signOf(event),
    h(
      "div",
      h("p.lead", n > 0 && "because ", h("strong", subject)),
      h("p.said", prose(event.message)),
      h("small", `${moment(seconds(event.time))} · ${event.type} · #${event.position}`),
    ),
  );
}

/** One mark can stand for several decisions, and these reach the others. */
function neighbours() {
  const decisions = (feed.timeline?.decisions ?? []).filter(
    (each) => !place.at || each.at <= place.at,
  );
  const index = decisions.findIndex((each) => idOf(each) === place.why);
  const button = (words, other) =>
    h(
      "button",
      { "aria-disabled": String(!other), onclick: () => other && move({ why: idOf(other) }) },
      words,
    );
  return (
    index >= 0 &&
    h("div.buttons", button("Earlier", decisions[index - 1]), button("Later", decisions[index + 1]))
  );
}
