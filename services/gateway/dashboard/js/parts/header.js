// The page header, and the banners under it for viewing the past and for a lost connection.

import { signOut } from "../api.js";
import { h, redraw } from "../dom.js";
import { feed, now } from "../feed.js";
import { age, clock, moment, capitalise } from "../format.js";
import { urlFor, updateUrl, urlState } from "../url_state.js";
import { iconButton } from "./basics.js";
import { icon } from "./icons.js";

const THEME = "tidelog-theme";
const root = document.documentElement;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : systemIsDark.matches);

root.dataset.theme = localStorage.getItem(THEME) ?? "";
systemIsDark.onchange = redraw;

/** Choosing the system's own theme goes back to following the system. */
function switchTheme() {
  const other = isDark() ? "light" : "dark";
  root.dataset.theme = isDark() === systemIsDark.matches ? other : "";
  localStorage.setItem(THEME, root.dataset.theme);
  redraw();
}

export function header() {
  const { ref } = urlState;
  const home = urlFor({ page: "overview" });
  return h(
    "header.masthead",
    h(
      "a.brand",
      { href: home },
      h("img", { src: "/icon.svg", alt: "", width: 24, height: 24 }),
      "Tidelog",
    ),
    h(
      "nav.crumbs",
      { "aria-label": "Where you are" },
      h("a", { href: home, "aria-current": !ref && "page" }, "Overview"),
      ref && h("span", { "aria-current": "page" }, ref.name),
    ),
    feed.session?.role === "read" &&
      h("span.tag", { title: `Token ${feed.session.token}` }, "Read-only"),
    iconButton(
      isDark() ? "sun" : "moon",
      `Switch to the ${isDark() ? "light" : "dark"} theme`,
      switchTheme,
    ),
    iconButton("leave", "Sign out", () => signOut().catch(() => {})),
  );
}

export const notices = () => [
  h("div", { role: "alert" }, feed.error && errorBanner(feed.error)),
  urlState.at && past(urlState.at),
];

function errorBanner(error) {
  const stale =
    feed.page && !urlState.at ? ` This is how things stood at ${clock(feed.fetchedAt)}.` : "";
  const title = error.isOutage ? "Connection lost." : "This page cannot be read.";
  const words = ` ${capitalise(error.message)}${stale} Trying again…`;
  return h("div.notice.bad", icon("warning"), h("p", h("strong", title), words));
}

let copied = null;

async function copyLink() {
  const link = new URL(urlFor({}), location).href;
  try {
    await navigator.clipboard.writeText(link);
    copied = urlState.at;
  } catch {
    prompt("The link to this moment:", link); // The clipboard API needs HTTPS or localhost.
  }
  redraw();
}

const past = (at) =>
  h(
    "div.notice.warn",
    { role: "region", "aria-label": "The past" },
    icon("history"),
    h(
      "p",
      h("strong", "The past, read-only."),
      ` ${moment(at)}`,
      h("span.wide", `, ${age(now() - at)} ago`),
    ),
    h(
      "button",
      { onclick: copyLink },
      icon(copied === at ? "check" : "link"),
      copied === at ? "Copied" : "Copy link",
    ),
    h("button.wide", { onclick: () => updateUrl({ at: null }) }, "Back to now"),
  );
