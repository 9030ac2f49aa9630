// The slider that rewinds the whole view. Its bars show when decisions were made.

import { h, redraw } from "../dom.js";
import { feed, now } from "../feed.js";
import { clock, day, moment, percent } from "../format.js";
import { RANGES, updateUrl, urlState } from "../url_state.js";
import { iconButton } from "./basics.js";
import { icon } from "./icons.js";
import { fractionOf, timeLabels } from "./scales.js";

const STEPS = 1000;
const KEY_STEPS = { ArrowLeft: -10, ArrowDown: -10, ArrowRight: 10, ArrowUp: 10 };

let width = 800;

function measure(track) {
  if (track.clientWidth !== width) redraw();
  width = track.clientWidth;
}

export function timeBar() {
  const axis = feed.timeline ?? {
    since: now() - 60,
    until: now(),
    decisions: [],
    activity: [],
    reachesNow: true,
  };
  const at = urlState.at ?? axis.until;
  const fraction = Math.min(1, Math.max(0, fractionOf(axis, at)));
  const earlier = axis.decisions.findLast((each) => each.at < at);
  const later = urlState.at && axis.decisions.find((each) => each.at > at);
  const goTo = (decision) => decision && updateUrl({ at: decision.at });
  return h(
    "footer.time-bar",
    { "aria-label": "Time" },
    h(
      "div.moment",
      iconButton("earlier", "Previous decision", () => goTo(earlier), {
        "aria-disabled": String(!earlier),
      }),
      h(
        "div.reading",
        h("strong", clock(urlState.at ?? now())),
        h("span", day(urlState.at ?? now())),
      ),
      iconButton("later", "Next decision", () => goTo(later), { "aria-disabled": String(!later) }),
    ),
    slider(axis, fraction),
    h(
      "div.choices",
      h(
        "select",
        {
          "aria-label": "Time range",
          onchange: (event) => updateUrl({ range: event.target.value }),
        },
        Object.keys(RANGES).map((range) =>
          h("option", { selected: range === urlState.range }, range),
        ),
      ),
      liveButton(),
    ),
  );
}

function liveButton() {
  const props = { "aria-pressed": String(!urlState.at), onclick: () => updateUrl({ at: null }) };
  if (urlState.at) return h("button.live", props, icon("later"), "Go live");
  const isOffline = feed.error?.isOutage;
  return h(
    "button.live",
    { ...props, class: isOffline ? "bad" : "ready" },
    h("i"),
    isOffline ? "Offline" : "Live",
  );
}

function slider(axis, fraction) {
  const value = Math.round(fraction * STEPS);
  const slideTo = (step) => {
    const time =
      axis.since + ((axis.until - axis.since) * Math.min(STEPS, Math.max(0, step))) / STEPS;
    updateUrl({ at: step >= STEPS && axis.reachesNow ? null : Math.round(time * 1000) / 1000 });
  };
  const onkeydown = (event) => {
    if (!(event.key in KEY_STEPS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const from = Math.round(fractionOf(axis, urlState.at ?? axis.until) * STEPS);
    slideTo(from + KEY_STEPS[event.key] / (event.shiftKey ? 10 : 1));
  };
  const most = Math.max(2, ...axis.activity);
  const bar = (number, part) =>
    h("i", {
      class: part / axis.activity.length > fraction && "later",
      style: { height: number ? percent(0.25 + 0.75 * Math.sqrt(number / most)) : "0" },
    });
  return h(
    "div.slider",
    h("input", {
      type: "range",
      max: STEPS,
      value,
      disabled: !feed.timeline,
      "aria-label": "Time",
      "aria-valuetext": urlState.at ? moment(urlState.at) : "Now",
      oninput: (event) => slideTo(event.target.valueAsNumber),
      onkeydown,
    }),
    h(
      "div.track",
      { "aria-hidden": "true", drawn: measure },
      h("div.activity", axis.activity.map(bar)),
      h("div.rail", h("i", { style: { width: percent(fraction) } })),
      h("div.thumb", { style: { left: percent(fraction) } }),
      timeLabels(axis, width),
    ),
  );
}
