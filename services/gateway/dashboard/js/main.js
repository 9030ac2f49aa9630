// Puts the page together: the header, one of the pages, the time bar, and whatever is open over them.

import { h, mount, redraw } from "./dom.js";
import { feed, followPlace, keepCurrent } from "./feed.js";
import { overviewPage } from "./pages/overview.js";
import { empty } from "./parts/basics.js";
import { header, notices } from "./parts/header.js";
import { closeLogs, logsDrawer } from "./parts/logs.js";
import { timeBar } from "./parts/time_bar.js";
import { whyDrawer } from "./parts/why.js";
import { address, nameOf, place, whenMoved } from "./place.js";

const pages = { overview: overviewPage };
let fetching = null;
let isIncomplete = false;

/** The overview does not wait for the other pages. They follow it, and so are there in an outage. */
async function fetchOtherPages() {
  const [{ workloadPage }, { rolloutPage }, { whatIfPage }] = await Promise.all(
    ["workload", "rollout", "what_if"].map((name) => import(`./pages/${name}.js`)),
  );
  Object.assign(pages, { workload: workloadPage, rollout: rolloutPage, "what-if": whatIfPage });
  redraw();
}

/** A browser never asks again for a module that it once failed to get. */
function giveUp() {
  isIncomplete = true;
  redraw();
}

let shown = "";

function view() {
  if (place.ref || feed.page) fetching ??= setTimeout(() => fetchOtherPages().catch(giveUp));
  const loading = feed.page === undefined || !pages[place.page];
  const busy = loading || feed.at !== place.at;
  return [
    h("div.top", header(), notices()),
    timeBar(), // Before the page, so that the keyboard need not cross all of that to reach it.
    h(
      "main",
      { key: shown, tabindex: -1, "aria-busy": String(busy) },
      loading ? waiting() : content(),
    ),
    whyDrawer(),
    logsDrawer(),
  ];
}

function waiting() {
  if (isIncomplete && !pages[place.page])
    return empty("This page did not arrive.", "Reload to try again.");
  return !feed.trouble && h("p.loading", "Loading…");
}

function content() {
  if (feed.page) return pages[place.page](feed.page);
  const { kind, name, namespace } = place.ref;
  return h(
    "section.card",
    empty(
      `There ${feed.at ? "was" : "is"} no ${kind}/${name} in ${namespace}${feed.at ? " at this moment" : ""}.`,
      "Move the slider to a time when there was, or ",
      h("a", { href: address({ page: "overview" }) }, "see all workloads"),
      ".",
    ),
  );
}

function arrive() {
  const page = place.ref ? `${place.page} ${nameOf(place.ref)}` : place.page;
  if (page !== shown && shown) {
    closeLogs();
    scrollTo(0, 0);
    requestAnimationFrame(() =>
      setTimeout(() => document.querySelector("main").focus({ preventScroll: true })),
    );
  }
  shown = page;
  document.title = [place.ref?.name, place.at && "the past", "Tidelog"].filter(Boolean).join(" · ");
  document.body.classList.toggle("past", Boolean(place.at));
  followPlace();
}

mount(document.querySelector("#app"), view);
whenMoved(arrive);
addEventListener("resize", redraw);
arrive();
keepCurrent();
