// Panels stacked on one time axis, with a mark for each decision, release and crash.
// When viewing the past, the lines end at the selected time.
//
// A panel is `{title, note, unit, lines, limits, emptyText}`, a line `{name, look, points, stepped,
// filled}`, and a limit `{label, value, look}`.

import { h, redraw } from "../dom.js";
import { clock, formatValue, percent } from "../format.js";
import { idOf, updateUrl, urlState } from "../url_state.js";
import { decisionIcon } from "./decisions.js";
import { icon } from "./icons.js";
import { drawing, valueAt } from "./lines.js";
import { fractionOf, timeLabels, valueTicks } from "./scales.js";

const MARK_PIXELS = 26;
const RELEASE_PIXELS = 52;
const LABEL_ROOM = 0.12; // Of a panel's height.

const isHeld = (decision) => decision.sort === "held";
const isOfRelease = (decision) => decision.resource.kind === "Release";

let pointer = null;
let width = 800;
let focused = null;

export function chart({ axis, panels, decisions, crashes = [] }) {
  const { at } = urlState;
  const end = Math.min(at ?? axis.until, axis.until);
  const pointed = pointer === null ? null : axis.since + pointer * (axis.until - axis.since);
  const time = pointed !== null && pointed <= end ? pointed : null;
  const left = (when) => ({ left: percent(Math.max(0, fractionOf(axis, when))) });
  const chosen = [...(decisions ?? []), ...crashes].find((each) => idOf(each) === urlState.why);
  const soFar = (events) => events.filter((each) => each.at <= end);
  const made = soFar(decisions ?? []).filter((each) => !isOfRelease(each));
  const releases = clustered(releasesIn(soFar(decisions ?? [])), axis, RELEASE_PIXELS);
  const crashed = clustered(soFar(crashes).map((each) => ({ ...each, sort: "crash" })), axis);
  const clusters = clustered(
    made.filter((each) => !isHeld(each)),
    axis,
  );
  const overlay = () => [
    clusters.map(([first]) => h("div.guide", { style: left(first.at) })),
    releases.map(([first]) => h("div.guide.of-release", { style: left(first.at) })),
    at && h("div.future", { style: left(end) }),
    chosen && h("div.cursor.chosen", { style: left(chosen.at) }),
    time && h("div.cursor", { style: left(time) }),
  ];
  return h(
    "div.chart",
    { onpointermove: point, onpointerleave: point, drawn: measure },
    panels.map((each) => panel(each, axis, end, time, overlay())),
    decisions &&
      h(
        "div.marks",
        { role: "group", "aria-label": "Decision marks" },
        [...clusters, ...clustered(made.filter(isHeld), axis)].map((each) => mark(each, axis)),
      ),
    lane("Releases", releases.map((each) => releaseMark(each, axis))),
    lane("Crashes", crashed.map((each) => mark(each, axis))),
    h(
      "div.time-axis",
      timeLabels(axis, width),
      time && h("span.chip", { style: left(time) }, clock(time)),
    ),
  );
}

const lane = (name, marks) =>
  marks.length > 0 &&
  h("div.marks.lane", { key: name, role: "group", "aria-label": name }, h("small", name), marks);

function point(event) {
  const box = event.currentTarget.querySelector(".plot").getBoundingClientRect();
  const fraction = (event.clientX - box.left) / box.width;
  pointer = event.type === "pointermove" && fraction >= 0 && fraction <= 1 ? fraction : null;
  redraw();
}

/** Track the plot's width, which is needed only to keep labels and marks from overlapping. */
function measure(element) {
  const measured = element.querySelector(".plot").clientWidth;
  if (measured && measured !== width) redraw();
  width = measured || width;
}

function panel({ title, note, unit, lines, limits = [], emptyText }, axis, end, time, overlay) {
  const values = lines.flatMap((line) => line.points.map(([, value]) => value));
  const ticks = valueTicks([...values, ...limits.map((limit) => limit.value)], unit);
  const [low, high] = [ticks[0], ticks.at(-1)];
  const height = (value) => (value - low) / (high - low);
  const level = (value) => ({ bottom: percent(height(value)) });
  const readings = lines.map((line) => [line, valueAt(line, time ?? end)]);
  const sorted = limits.toSorted((a, b) => b.value - a.value);
  const isCrowded = (n) =>
    n > 0 && height(sorted[n - 1].value) - height(sorted[n].value) < LABEL_ROOM;
  const isByLimit = (tick) =>
    limits.some((limit) => Math.abs(height(limit.value) - height(tick)) < LABEL_ROOM);
  const isBare = !values.length && !limits.length;
  const said = readings
    .map(([line, value]) => `${line.name} ${formatValue(value, unit)}`)
    .join(", ");
  return h(
    "figure",
    { class: unit === "Pods" && "of-pods" },
    h(
      "figcaption",
      h("h3", title, note && h("small", note)),
      h(
        "div.legends",
        readings.map(([line, value]) =>
          h(
            "span.legend",
            { class: line.look },
            h("i"),
            line.name,
            h("b", formatValue(value, unit)),
          ),
        ),
        sorted.map((limit) =>
          h("span.legend.of-limit", { class: limit.look }, h("i"), limit.label),
        ),
      ),
    ),
    h(
      "div.plot",
      {
        role: "img",
        "aria-label": [`${title}: ${said}`, ...limits.map((limit) => limit.label)].join(". "),
      },
      (isBare ? [low, high] : ticks).map((tick) =>
        h(
          "div.tick",
          { style: level(tick) },
          !isBare && !isByLimit(tick) && h("span", formatValue(tick, unit)),
        ),
      ),
      drawing(lines, axis, end, low, high),
      overlay,
      sorted.map((limit, n) =>
        h(
          "div.limit",
          { class: limit.look, style: level(limit.value) },
          !isCrowded(n) && h("span", formatValue(limit.value, unit)),
        ),
      ),
      readings.map(
        ([line, value]) =>
          time &&
          value !== undefined &&
          h("i.spot", {
            class: line.look,
            style: { ...level(value), left: percent(fractionOf(axis, time)) },
          }),
      ),
      !values.length && h("p.vacant", emptyText ?? "No samples in this time"),
    ),
  );
}

/** Marks that would overlap become one. */
function clustered(decisions, axis, pixels = MARK_PIXELS) {
  const clusters = [];
  for (const decision of decisions) {
    const open = clusters.at(-1);
    const near =
      open && (fractionOf(axis, decision.at) - fractionOf(axis, open[0].at)) * width < pixels;
    if (near) open.push(decision);
    else clusters.push([decision]);
  }
  return clusters;
}

/** The mark for a cluster of decisions. A decision not to scale is drawn as a small dot. */
function mark(cluster, axis) {
  const shown = cluster.find((each) => each.sort === "trouble") ?? cluster[0];
  const has = (sort) => cluster.some((each) => each.sort === sort);
  const sort = !has("trouble") && has("out") && has("in") ? "both" : shown.sort;
  const more = cluster.length > 1 ? ` And ${cluster.length - 1} more.` : "";
  const pod = sort === "crash" ? `${shown.resource.name}: ` : "";
  const label = `${clock(shown.at)} ${pod}${shown.message}${more}`;
  const props = {
    key: idOf(cluster[0]),
    style: { left: percent(fractionOf(axis, cluster[0].at)) },
    title: label,
    "aria-label": label,
    onclick: () => updateUrl({ why: idOf(shown) }),
    onfocus: ({ target }) => (focused = { element: target, id: idOf(shown) }),
    drawn: (element) => inheritFocus(element, cluster),
  };
  return isHeld(shown)
    ? h("button.held", props)
    : h("button.mark", props, decisionIcon({ sort }), more && h("b", cluster.length));
}

/** Each release as its latest event, placed where it began. */
const releasesIn = (decisions) =>
  [...Map.groupBy(decisions.filter(isOfRelease), (each) => each.resource.uid).values()].map(
    (events) => ({ ...events.at(-1), at: events[0].at }),
  );

function releaseMark(cluster, axis) {
  const numbered = (each) => each.resource.name.split(".").at(-1);
  const latest = cluster.at(-1);
  const label = cluster.map((each) => `${each.resource.name}: ${each.message}`).join("\n");
  return h(
    "button.mark.of-release",
    {
      key: cluster[0].resource.uid,
      class: latest.sort === "trouble" ? "bad" : "new",
      style: { left: percent(fractionOf(axis, cluster[0].at)) },
      title: label,
      "aria-label": label,
      onclick: () => updateUrl({ why: idOf(latest) }),
    },
    h("span.sign", icon(latest.sort === "trouble" ? "warning" : "tag"), numbered(latest)),
    cluster.length > 1 && h("b", cluster.length),
  );
}

/** Clusters change with time and width. Keep the focus on the one with the same decision. */
function inheritFocus(element, cluster) {
  const isLost =
    focused && !focused.element.isConnected && document.activeElement === document.body;
  if (isLost && cluster.some((each) => idOf(each) === focused.id))
    element.focus({ preventScroll: true });
}
