// The drawer that follows a pod's logs.

import { get } from "../api.js";
import { h, redraw } from "../dom.js";
import { capitalise } from "../format.js";
import { urlState } from "../url_state.js";
import { dialog } from "./basics.js";

const TAIL_LINES = 500;
const MAX_CHARACTERS = 200_000;
const WAIT_SECONDS = 5;
const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;

let open = null;

export function openLogs(pod, container = pod.containers[0], previous = false) {
  closeLogs();
  open = {
    pod,
    container,
    previous,
    text: "",
    state: "Loading…",
    follows: true,
    stop: new AbortController(),
  };
  follow(open);
}

export function closeLogs() {
  open?.stop.abort();
  open = null;
  redraw();
}

async function follow(reading) {
  const { pod, container, previous, stop } = reading;
  const decoder = new TextDecoder();
  try {
    for (let from = { tail: TAIL_LINES }; from; redraw()) {
      const chunk = await get(
        `pods/${pod.uid}/logs`,
        { container, previous, ...from },
        stop.signal,
      );
      const bytes = Uint8Array.from(atob(chunk.data), (character) => character.charCodeAt(0));
      const text = reading.text + decoder.decode(bytes, { stream: true });
      reading.text = text.replace(TERMINAL_CODES, "").slice(-MAX_CHARACTERS);
      reading.state = chunk.ended ? "The output has ended." : "Following…";
      from = !chunk.ended && { cursor: chunk.cursor, wait: WAIT_SECONDS };
    }
  } catch (error) {
    reading.state = capitalise(error.message);
    redraw();
  }
}

export function logsDrawer() {
  if (!open) return null;
  const reading = open;
  const { pod, container, previous, text, state } = reading;
  const output = {
    tabindex: 0,
    "aria-label": "Output",
    drawn: (element) => reading.follows && element.scrollTo(0, element.scrollHeight),
    onscroll: ({ target }) =>
      (reading.follows = target.scrollHeight - target.scrollTop - target.clientHeight < 24),
  };
  const containers = h(
    "select",
    { "aria-label": "Container", onchange: (event) => openLogs(pod, event.target.value) },
    pod.containers.map((name) => h("option", { selected: name === container }, name)),
  );
  const run = h(
    "button",
    { onclick: () => openLogs(pod, container, !previous) },
    previous ? "Latest run" : "Previous run",
  );
  return dialog(
    "drawer.logs",
    `Logs of ${pod.name}`,
    closeLogs,
    h("pre", output, text || h("em", "No output.")),
    h(
      "footer",
      h("p", { role: "status" }, state, urlState.at && " Logs are not rewound."),
      h("div.buttons", pod.containers.length > 1 && containers, pod.restarts > 0 && run),
    ),
  );
}
