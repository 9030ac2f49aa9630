// The ticket is in the fragment, which reaches no server's log and no referrer.
const SESSION = "/api/v1/session";
const PROOF = "tidelog-proof";
const WANTED = "tidelog-wanted";

document.documentElement.dataset.theme = localStorage.getItem("tidelog-theme") ?? "";

async function signIn() {
  const ticket = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  if (ticket) {
    const answer = await fetch(SESSION, { method: "POST", body: JSON.stringify({ ticket }) });
    if (answer.ok) localStorage.setItem(PROOF, (await answer.json()).proof);
  }
  // A link that this browser has used before still leads to the dashboard.
  if (localStorage.getItem(PROOF) && (await fetch(SESSION)).ok) return enter();
  explain(ticket ? "This link has been used, or is too old." : "");
}

/** At the place that this browser was turned away from, such as a link that someone shared. */
function enter() {
  const url = new URL("/", location);
  url.hash = localStorage.getItem(WANTED) ?? "";
  localStorage.removeItem(WANTED);
  location.replace(url);
}

function explain(trouble) {
  document.querySelector("#trouble").textContent = trouble;
  document.querySelector("main").hidden = false;
}

const start = () => signIn().catch(() => explain("Tidelog is not answering."));
addEventListener("hashchange", start);
start();
