// The HTTP API. The cookie that signing in left is enough to read; a command also needs the proof.

const PATIENCE_MS = 15_000;
const SILENCE_MS = 12_000; // A stream sends an empty line every five seconds.

export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  /** Whether Tidelog could not be reached, or could not reach its log. */
  get isOutage() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

async function send(route, query, options) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values]
      .flat()
      .filter((value) => value != null)
      .map((value) => [name, value]),
  );
  const attempt = () => fetch(`/api/v1/${route}?${new URLSearchParams(pairs)}`, options);
  // A browser drops its requests when any network changes, even one of Docker's.
  const response = await reaching(attempt().catch(attempt));
  if (response.ok) return response;
  if (response.status === 401) {
    localStorage.setItem("tidelog-wanted", location.hash); // Signing in leads back here.
    location.replace("/sign-in");
  }
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? response.statusText);
}

const reaching = (promise) =>
  promise.catch(() => Promise.reject(new Problem(0, "Tidelog is not answering.")));

const asCommand = (body) => ({
  method: "POST",
  body,
  headers: {
    "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-"),
    "Tidelog-Proof": localStorage.getItem("tidelog-proof") ?? "",
    "Tidelog-User": "the dashboard",
    ...(body && { "Content-Type": "application/yaml" }),
  },
});

export async function get(route, query = {}, signal = AbortSignal.timeout(PATIENCE_MS)) {
  return reaching((await send(route, query, { signal })).json());
}

export async function post(route, query) {
  return reaching((await send(route, query, asCommand())).json());
}

/** The lines of a stream, a batch at a time. With a body, it is a POST. */
export async function* lines(route, query, signal, body) {
  const response = await send(route, query, { signal, ...(body && asCommand(body)) });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const silence = setTimeout(() => reader.cancel(), SILENCE_MS);
    const { value, done } = await reaching(reader.read()).finally(() => clearTimeout(silence));
    if (done) return;
    const whole = (rest + value).split("\n");
    rest = whole.pop();
    const batch = whole.filter(Boolean).map((line) => JSON.parse(line));
    const { problem } = batch.at(-1) ?? {};
    if (problem) throw new Problem(problem.status, problem.detail);
    yield batch;
  }
}

export async function signOut() {
  await send("session", {}, { ...asCommand(), method: "DELETE" });
  localStorage.removeItem("tidelog-proof");
  location.replace("/sign-in");
}
