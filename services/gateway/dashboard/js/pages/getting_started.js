// What the overview shows while nothing runs.

import { h } from "../dom.js";
import { feed } from "../feed.js";
import { empty } from "../parts/basics.js";

const STEPS = [
  [
    "Run a group of workers that follows the depth of a queue.",
    "tidelog apply -f examples/queue-workers.yaml",
  ],
  [
    "Say that the queue is busy, and watch the group grow here.",
    "for i in 1 2 3 4 5; do\n  tidelog publish QueueDepth 95 --metric-namespace shop; sleep 1\ndone",
  ],
  ["Click a decision to see why it was made, and drag the slider below to go back in time."],
];

export function gettingStarted() {
  if (feed.at)
    return h(
      "section.card",
      empty("Nothing was running at this moment.", "Move the slider to a later one."),
    );
  // Any other role would be refused the steps.
  if (feed.session?.role !== "admin")
    return h("section.card", empty("Nothing is running yet", "Workloads will appear here."));
  return h(
    "section.card.start",
    h("h2", "Nothing is running yet"),
    h("p", "This page follows along as soon as you apply a file. From Tidelog's folder:"),
    h(
      "ol",
      STEPS.map(([words, command]) => h("li", h("p", words), command && h("pre", command))),
    ),
    h(
      "p.faint",
      "Under Compose, put ",
      h("code", "docker compose exec -T gateway"),
      " before ",
      h("code", "tidelog"),
      ", and give a file as ",
      h("code", "-f - <FILE"),
      ".",
    ),
  );
}
