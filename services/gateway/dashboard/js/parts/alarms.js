import { h } from "../dom.js";
import { capitalise, withSigns } from "../format.js";
import { ago, badge, byName, list, whyRow } from "./basics.js";

const ORDER = ["ALARM", "INSUFFICIENT_DATA", "OK"];

export function alarmList(alarms) {
  if (!alarms.length) return h("p.nothing", "There are no alarms.");
  const sorted = alarms.toSorted(
    (a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state) || byName(a.ref.name, b.ref.name),
  );
  return list("alarms", sorted, entry);
}

function entry(alarm) {
  const { state, rule, reason, since, onlyScales } = alarm;
  return whyRow(
    alarm,
    [withSigns(rule)],
    [badge(state, onlyScales ? "Progressing" : state), h("small", "for ", ago(since, ""))],
    capitalise(reason),
  );
}
