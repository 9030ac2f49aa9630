// Components that every page uses: badges, cards, tables, dialogs and lists.

import { h, redraw } from "../dom.js";
import { feed, now } from "../feed.js";
import { age, capitalise, localised, moment, seconds } from "../format.js";
import { idOf, updateUrl } from "../url_state.js";
import { icon } from "./icons.js";

const STATES = {
  good: ["ok", "Healthy", "OK", "Ready", "Running", "Successful", "Succeeded"],
  bad: ["warning", "Degraded", "ALARM", "Lost", "Failed", "Error"],
  busy: ["moving", "Progressing", "Draining", "Starting"],
  warn: ["paused", "Paused", "Cordoned", "Inconclusive", "RollingBack"],
};
const QUIET = {
  Asleep: "moon",
  Stopped: "stopped",
  Terminating: "stopped",
  Completed: "stopped",
  Superseded: "stopped",
  Pending: "paused",
  Waiting: "stopped",
};

export const byName = new Intl.Collator(undefined, { numeric: true }).compare;
export const kindAndPlace = ({ kind, namespace }) =>
  namespace === "default" ? kind : `${kind} in ${namespace}`;
export const sentence = (words) => capitalise(words).replace(/(?<![.?!])$/, ".");

/** A status badge. `like` is a known state whose icon and colour it takes. */
export function badge(state, like = state) {
  const [tone, [shape]] = Object.entries(STATES).find(([, names]) => names.includes(like)) ?? [
    "quiet",
    [QUIET[like] ?? "unknown"],
  ];
  return h(
    "span.badge",
    { class: tone },
    icon(shape),
    state === "INSUFFICIENT_DATA" ? "No data" : state,
  );
}

export const card = (title, aside, ...body) =>
  h("section.card", { "aria-label": title, key: title }, h("header", h("h2", title), aside), body);

export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", advice));

export const iconButton = (shape, label, onclick, props) =>
  h("button.plain", { "aria-label": label, title: label, onclick, ...props }, icon(shape));

/** The age of a timestamp, relative to the time that is being viewed. */
export function ago(text, suffix = " ago") {
  const time = seconds(text);
  const length = age((feed.at ?? now()) - time);
  return h("time", { datetime: text, title: moment(time) }, length + suffix);
}

/** Render a message from the API: local times, and backticks as code. */
export const richText = (words) =>
  localised(words)
    .split(/`([^`]+)`/)
    .map((part, n) => (n % 2 ? h("code", part) : part));

/** A list's entry for a resource. A click on it shows why the resource is in its state. */
export const whyRow = ({ ref, because }, lines, aside, title) =>
  h(
    "li",
    { key: ref.uid },
    h(
      "button.row",
      { title, onclick: () => updateUrl({ why: idOf(because) }) },
      h(
        "span.words",
        h("strong", ref.name),
        lines.map((line) => line && h("small", richText(line))),
      ),
      h("span.aside", aside),
    ),
  );

export const table = (name, headings, rows) =>
  h(
    `table.${name}`,
    h(
      "thead",
      h(
        "tr",
        headings.map((heading) => h("th", { scope: "col" }, heading)),
      ),
    ),
    h("tbody", rows),
  );

/** A modal dialog, which stays open for as long as it is rendered. */
export function dialog(kind, title, close, ...body) {
  const props = {
    "aria-label": title,
    drawn: (element) => element.open || element.showModal(),
    oncancel: (event) => {
      event.preventDefault();
      close();
    },
    onmousedown: (event) => event.target === event.currentTarget && close(),
  };
  const head = h("header", h("h2", title), iconButton("close", "Close", close));
  return h(`dialog.${kind}`, props, h("div.sheet", head, body));
}

const BATCH = 20;
const lengths = new Map();

/** A scrolling box that renders more items as the user nears the end. */
export function scrolling(name, items, draw) {
  const length = lengths.get(name) ?? BATCH;
  const onscroll = ({ target }) => {
    if (
      length >= items.length ||
      target.scrollTop < target.scrollHeight - 1.5 * target.clientHeight
    )
      return;
    lengths.set(name, length + 2 * BATCH);
    redraw();
  };
  return h("div.scrolls", { onscroll }, draw(items.slice(0, length)));
}

export const list = (name, items, entry) =>
  scrolling(name, items, (some) => h("ul.rows", some.map(entry)));
