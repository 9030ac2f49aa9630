// The overview's list of PersistentVolumeClaims. A click on one shows why it is in its state.

import { h } from "../dom.js";
import { idOf, updateUrl } from "../url_state.js";
import { badge, list, richText } from "./basics.js";

const LOOKS_LIKE = { Bound: "Ready", Pending: "Paused" };

export function claimList(claims) {
  const sorted = claims.toSorted((a, b) => a.ref.name.localeCompare(b.ref.name));
  return list("claims", sorted, (claim) => h("li", { key: claim.ref.uid }, entry(claim)));
}

function entry({ ref, state, message, host, data, usedBy, because }) {
  const facts = [
    ref.namespace !== "default" && `in ${ref.namespace}`,
    host && `on ${host}`,
    usedBy.length ? `used by ${usedBy.join(", ")}` : "not in use",
  ];
  return h(
    "button.row",
    { onclick: () => updateUrl({ why: idOf(because) }) },
    h(
      "span.words",
      h("strong", ref.name),
      h("small", facts.filter(Boolean).join(" · ")),
      data && h("small", data),
      message && h("small", richText(message)),
    ),
    h("span.aside", badge(state, LOOKS_LIKE[state])),
  );
}
