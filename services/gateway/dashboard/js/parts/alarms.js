import { h } from "../dom.js";
import { capitalise, withSigns } from "../format.js";
import { idOf, updateUrl } from "../url_state.js";
import { ago, badge, list } from "./basics.js";

const ORDER = ["ALARM", "INSUFFICIENT_DATA", "OK"];

export function alarmList(alarms) {
  if (!alarms.length) return h("p.nothing", "There are no alarms.");
  const sorted = alarms.toSorted(
    (a, b) =>
      ORDER.indexOf(a.state) - ORDER.indexOf(b.state) || a.ref.name.localeCompare(b.ref.name),
  );
  return list("alarms", sorted, (alarm) => h("li", { key: alarm.ref.uid }, entry(alarm)));
}

const entry = ({ ref, state, rule, reason, since, because }) =>
  h(
    "button.row",
    { title: capitalise(reason), onclick: () => updateUrl({ why: idOf(because) }) },
    h("span.words", h("strong", ref.name), h("small", withSigns(rule))),
    h("span.aside", badge(state), h("small", "for ", ago(since, ""))),
  );
