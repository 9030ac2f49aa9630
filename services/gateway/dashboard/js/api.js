// The HTTP API. The session cookie is enough to read. Commands also send the CSRF proof.

const TIMEOUT_MS = 15_000;
const IDLE_TIMEOUT_MS = 12_000; // A stream sends an empty line every five seconds.

export class ApiError extends Error {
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
  // Retry once: a browser aborts requests when any network interface changes, even Docker's.
  const response = await asOutageIfFailed(attempt().catch(attempt));
  if (response.ok) return response;
  if (response.status === 401) {
    localStorage.setItem("tidelog-wanted", location.hash); // To return here after signing in.
    location.replace("/sign-in");
  }
  const body = await response.json().catch(() => ({}));
  throw new ApiError(response.status, body.detail ?? response.statusText);
}

const asOutageIfFailed = (promise) =>
  promise.catch(() => Promise.reject(new ApiError(0, "Tidelog is not answering.")));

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

export async function get(route, query = {}, signal = AbortSignal.timeout(TIMEOUT_MS)) {
  return asOutageIfFailed((await send(route, query, { signal })).json());
}

export async function post(route, query) {
  return asOutageIfFailed((await send(route, query, asCommand())).json());
}

/** The lines of a stream, a batch at a time. With a body, it is a POST. */
export async function* lines(route, query, signal, body) {
  const response = await send(route, query, { signal, ...(body && asCommand(body)) });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const silence = setTimeout(() => reader.cancel(), IDLE_TIMEOUT_MS);
    const { value, done } = await asOutageIfFailed(reader.read()).finally(() =>
      clearTimeout(silence),
    );
    if (done) return;
    const whole = (rest + value).split("\n");
    rest = whole.pop();
    const batch = whole.filter(Boolean).map((line) => JSON.parse(line));
    const { problem: error } = batch.at(-1) ?? {};
    if (error) throw new ApiError(error.status, error.detail);
    yield batch;
  }
}

export async function signOut() {
  await send("session", {}, { ...asCommand(), method: "DELETE" });
  localStorage.removeItem("tidelog-proof");
  location.replace("/sign-in");
}
