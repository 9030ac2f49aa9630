// What is wrong, at the top of a page. Only the overview also says when nothing is.

import { h } from "../dom.js";
import { feed } from "../feed.js";
import { count } from "../format.js";
import { idOf, updateUrl, urlFor } from "../url_state.js";
import { ago, list, richText, sentence } from "./basics.js";
import { icon } from "./icons.js";

const UNSCROLLED = 10; // Any that a box would hide might be missed.

export const toneOf = (problem) => (problem.severity === "critical" ? "bad" : "warn");

export function problemList(problems) {
  return (
    problems.length > 0 &&
    h(
      "section.card.problems",
      { "aria-label": "Problems", class: toneOf(problems[0]) },
      h("header", icon("warning"), h("h2", count(problems.length, "problem"))),
      problems.length > UNSCROLLED
        ? list("problems", problems, entry)
        : h("ul.rows", problems.map(entry)),
    )
  );
}

/** `symptoms` names what is failing, but has not lasted long enough to be a problem. */
export function verdict(problems, symptoms) {
  if (problems.length) return problemList(problems);
  const line = (tone, shape, title, words) =>
    h(
      "section.card.problems",
      { "aria-label": "Problems", class: tone },
      h("header", icon(shape), h("h2", title), words && h("p", words)),
    );
  if (feed.error) return line("quiet", "unknown", "Problems unknown", "This page is out of date.");
  const namespace = feed.session?.namespace;
  const scope = namespace && `This sign-in sees only the namespace ${namespace}.`;
  if (!symptoms.length) return line("good", "ok", "No problems", scope || null);
  const more = symptoms.length > 1 ? `, and ${symptoms.length - 1} more` : "";
  return line("warn", "warning", "No lasting problem yet", `${symptoms[0]}${more}.`);
}

function entry(problem) {
  const { ref, reason, since, message, command, because } = problem;
  const [name, href] = [`${ref.kind}/${ref.name}`, pageAbout(problem)];
  return h(
    "li.problem",
    { key: `${ref.uid} ${reason}` },
    h(
      "p.subject",
      h("span.badge", { class: toneOf(problem) }, icon("warning"), reason),
      href && href !== urlFor({ why: null }) ? h("a", { href }, name) : h("strong", name),
      h(
        "small",
        !["", "default"].includes(ref.namespace) && `in ${ref.namespace}, `,
        "for ",
        ago(since, ""),
      ),
    ),
    h("p.said", richText(sentence(message))),
    h("p.next", h("small", "Next"), h("code", command)),
    because &&
      h(
        "button",
        {
          "aria-label": `Why ${reason} of ${name}`,
          onclick: () => updateUrl({ why: idOf(because) }),
        },
        "Why",
      ),
  );
}

function pageAbout({ ref, reason, workloads }) {
  if (ref.kind === "Stack") return urlFor({ page: "releases", ref });
  const page = reason.startsWith("Rollout") && ref.kind !== "StatefulSet" ? "rollout" : "workload";
  return workloads.length > 0 && urlFor({ page, ref: workloads[0] });
}
