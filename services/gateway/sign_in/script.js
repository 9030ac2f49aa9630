// The ticket is in the URL's fragment, so it appears in no server log or Referer header.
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
  // A used link still works in a browser that already has a session.
  if (localStorage.getItem(PROOF) && (await fetch(SESSION)).ok) return enter();
  explain(ticket ? "This link has been used, or is too old." : "");
}

/** Go to the page that the user wanted before signing in, such as a shared link. */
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
