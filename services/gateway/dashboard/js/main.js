// The entry point. Renders the header, the current page, the time bar and any open drawer.

import { h, mount, redraw } from "./dom.js";
import { feed, followUrl, keepCurrent } from "./feed.js";
import { overviewPage } from "./pages/overview.js";
import { empty } from "./parts/basics.js";
import { header, notices } from "./parts/header.js";
import { closeLogs, logsDrawer } from "./parts/logs.js";
import { timeBar } from "./parts/time_bar.js";
import { whyDrawer } from "./parts/why.js";
import { urlFor, nameOf, urlState, onUrlChange } from "./url_state.js";

const pages = { overview: overviewPage };
let fetching = null;
let loadFailed = false;

/** Loaded after the overview, so it is not delayed, but early enough to work in an outage. */
async function fetchOtherPages() {
  const [{ workloadPage }, { rolloutPage }, { whatIfPage }, { releasesPage }] = await Promise.all(
    ["workload", "rollout", "what_if", "releases"].map((name) => import(`./pages/${name}.js`)),
  );
  Object.assign(pages, {
    workload: workloadPage,
    rollout: rolloutPage,
    "what-if": whatIfPage,
    releases: releasesPage,
  });
  redraw();
}

/** A browser never retries a module that failed to load, so the user has to reload. */
function onLoadFailed() {
  loadFailed = true;
  redraw();
}

let shown = "";

function view() {
  if (urlState.ref || feed.page)
    fetching ??= setTimeout(() => fetchOtherPages().catch(onLoadFailed));
  const loading = feed.page === undefined || !pages[urlState.page];
  const busy = loading || feed.at !== urlState.at;
  return [
    h("div.top", header(), notices()),
    timeBar(), // Before <main>, so that it comes early in the tab order.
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
  if (loadFailed && !pages[urlState.page])
    return empty("This page failed to load.", "Reload to try again.");
  return !feed.error && h("p.loading", "Loading…");
}

function content() {
  if (feed.page) return pages[urlState.page](feed.page);
  const { kind, name, namespace } = urlState.ref;
  return h(
    "section.card",
    empty(
      `There ${feed.at ? "was" : "is"} no ${kind}/${name} in ${namespace}${feed.at ? " at this moment" : ""}.`,
      "Move the slider to a time when there was, or ",
      h("a", { href: urlFor({ page: "overview" }) }, "see all workloads"),
      ".",
    ),
  );
}

function onNavigate() {
  const page = urlState.ref ? `${urlState.page} ${nameOf(urlState.ref)}` : urlState.page;
  if (page !== shown && shown) {
    closeLogs();
    scrollTo(0, 0);
    requestAnimationFrame(() =>
      setTimeout(() => document.querySelector("main").focus({ preventScroll: true })),
    );
  }
  shown = page;
  document.title = [urlState.ref?.name, urlState.at && "the past", "Tidelog"]
    .filter(Boolean)
    .join(" · ");
  document.body.classList.toggle("past", Boolean(urlState.at));
  followUrl();
}

mount(document.querySelector("#app"), view);
onUrlChange(onNavigate);
addEventListener("resize", redraw);
onNavigate();
keepCurrent();
