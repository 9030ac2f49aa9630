// The traffic's split between the stable version and the new one.

import { h } from "../dom.js";
import { formatValue, percent } from "../format.js";

export function split(weight, stable = "Stable", canary = "Canary") {
  const side = (look, name, share) =>
    h("span.legend", { class: look }, h("i"), name, h("b", formatValue(share, "Percent")));
  return h(
    "div.split",
    h("div.shares", side("stable", stable, 100 - weight), side("canary", canary, weight)),
    h(
      "div.bar",
      { "aria-hidden": "true" },
      weight < 100 && h("i.stable", { style: { width: percent(1 - weight / 100) } }),
      weight > 0 && h("i.canary", { style: { width: percent(weight / 100) } }),
    ),
  );
}
