// Keeps the page current, and copies coordinates. The pages are complete without it.
"use strict";

const PAUSE_MS = 1000 * document.body.dataset.refreshS;
const PATIENCE_MS = 30000;
const lost = document.getElementById("lost");
const partsOf = (page) => [page.getElementById("status"), ...page.querySelector("main").children];
let served = new Map(partsOf(document).map((part) => [part.id, part.outerHTML]));

// Parts that have not changed stay in place, with their selection, focus and scrolling.
function show(page) {
  const parts = partsOf(page);
  const before = served;
  served = new Map(parts.map((part) => [part.id, part.outerHTML]));
  for (const id of before.keys()) if (!served.has(id)) document.getElementById(id).remove();
  for (const part of parts) {
    if (served.get(part.id) === before.get(part.id)) continue;
    for (const details of part.querySelectorAll("details")) {
      details.open = document.getElementById(details.id)?.open;
    }
    if (before.has(part.id)) document.getElementById(part.id).replaceWith(part);
    else document.querySelector("main").append(part);
  }
  document.title = page.title;
}

function warn(trouble) {
  const readAt = document.querySelector("#status time").textContent;
  lost.textContent = `${trouble}. This page was read at ${readAt} and is not being updated.`;
  lost.hidden = !trouble;
}

async function refresh() {
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (reply.status === 503 && !served.has("error")) {
      warn(page.querySelector("h1").textContent);
    } else {
      show(page);
      warn("");
    }
  } catch {
    warn("The board does not answer");
  }
}

async function keepCurrent() {
  for (;;) {
    await new Promise((resume) => {
      setTimeout(resume, PAUSE_MS);
      document.onvisibilitychange = resume; // a phone that wakes up must not show old news
    });
    if (!document.hidden) await refresh();
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copy")) return;
  getSelection().selectAllChildren(target);
  // Browsers offer navigator.clipboard only on localhost and over HTTPS.
  if (navigator.clipboard) await navigator.clipboard.writeText(target.textContent);
  else if (!document.execCommand("copy")) return;
  target.classList.add("copied");
  setTimeout(() => target.classList.remove("copied"), 1200);
});

keepCurrent();
