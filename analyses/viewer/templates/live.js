"use strict";

// A page that follows the ledger asks for itself again, and takes over the parts that have changed.
const POLL_MILLISECONDS = 150;
const liveParts = (page) => [...page.querySelectorAll("[data-live]")];
const served = new Map(liveParts(document).map((part) => [part.id, part.innerHTML]));

/** The reader keeps the focus, and whatever they had opened. */
function replace(part, fresh) {
  const stops = () => [...part.querySelectorAll("a, summary, [tabindex]")];
  const [focused, place] = [document.activeElement, stops().indexOf(document.activeElement)];
  const opened = [...part.querySelectorAll("details[open]")].map((details) => details.id);
  served.set(part.id, fresh.innerHTML);
  part.replaceChildren(...fresh.childNodes);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  if (place < 0) return;
  const same = stops().find((stop) => stop.href && stop.href === focused.href);
  (same ?? stops()[place])?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href, { headers: { "x-seen": document.body.dataset.version } });
  if (response.status === 204) return;
  if (response.status === 403) throw new Error("Another viewer has taken this port.");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const fresh of liveParts(page)) {
    if (served.get(fresh.id) !== fresh.innerHTML) replace(document.getElementById(fresh.id), fresh);
  }
  if (response.ok) document.body.dataset.version = page.body.dataset.version ?? "";
}

async function follow() {
  while (document.body.dataset.version) {
    const started = performance.now();
    if (!document.hidden && !document.getElementById("held")?.checked) {
      document.getElementById("lost").hidden = await refresh().then(() => true, () => false);
    }
    // A slow page asks less often, so that it never keeps the viewer busy.
    await new Promise((resume) => setTimeout(resume, Math.max(POLL_MILLISECONDS, performance.now() - started)));
  }
}

document.querySelector("textarea")?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.requestSubmit();
});
follow();
