// Shows the page that the address names, and says when it can't be trusted.

import { address, currentAddress } from "./addresses.js";
import { Refusal, Unreachable, abandonReads, checkReadiness, setToken, token } from "./api.js";
import { byId, element, hint, link } from "./dom.js";
import { tokenForm } from "./pages/token.js";
import { keepFresh, refreshNow } from "./polling.js";
import { isForAllQueues, loadRights } from "./rights.js";
import { addressedPage } from "./routes.js";

const main = byId("page");
const banner = byId("trouble");
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));

/** Is aborted when the page that is shown is left. */
let visit = new AbortController();
let hasRights = false;

/** Ends the refreshing of what is shown, and clears it away. */
function leave() {
  visit.abort();
  abandonReads();
  visit = new AbortController();
  main.replaceChildren();
  main.className = "";
  banner.hidden = true;
  byId("notice").textContent = "";
  byId("forget").hidden = !token();
}

/** @param {string} value */
function useToken(value) {
  setToken(value);
  hasRights = false;
  show();
}

/** @param {Error | undefined} failure @param {number[]} statuses */
const isRefusal = (failure, ...statuses) => failure instanceof Refusal && statuses.includes(failure.status);

/** @param {Page} page */
function showPage(page) {
  const content = element("div", "stack", page.content);
  const refusal = element("div", { className: "stack narrow", hidden: true });
  main.append(content, refusal);
  document.title = `${page.title} · Doggedly`;

  /** @type {(Error | undefined)[]} How each part's last refresh went, and then the last check of readiness. */
  const failures = [];
  function showFailures() {
    if (failures.some((failure) => isRefusal(failure, 401))) {
      leave();
      main.append(tokenForm(useToken));
      main.querySelector("input")?.focus();
      return;
    }
    // What was shown of a thing that is gone, or that the token may not see, is no longer true.
    const refused = failures.find((failure) => isRefusal(failure, 400, 403, 404));
    content.hidden = refused !== undefined;
    refusal.hidden = !refused;
    if (refused && !refusal.textContent.includes(refused.message)) {
      const heading = isRefusal(refused, 404) ? (page.whenMissing ?? "This is not there") : "This can't be shown";
      refusal.replaceChildren(element("h1", "", heading), hint(refused.message), hint(link("#/", "See all queues")));
    }
    const other = refused ? undefined : failures.find(Boolean);
    // A server that is not ready may still answer all else.
    const isStale = !refused && (other instanceof Unreachable || failures.slice(0, page.parts.length).some(Boolean));
    main.className = isStale ? "stale" : "";
    banner.hidden = !other;
    const words = `${other?.message ?? ""}${isStale ? " What is shown may be out of date." : ""}`;
    if (banner.textContent !== words) banner.textContent = words;
  }

  // Until each part has been drawn once, what is on the page may still move.
  const undrawn = new Set(page.parts);
  content.ariaBusy = String(undrawn.size > 0);
  for (const [index, part] of page.parts.entries()) {
    keepFresh(part, visit.signal, (failure) => {
      undrawn.delete(part);
      content.ariaBusy = String(undrawn.size > 0);
      failures[index] = failure;
      showFailures();
    });
  }

  /** @param {Error | undefined} failure */
  function reportReadiness(failure) {
    if (failures[page.parts.length] && !failure) refreshNow();
    failures[page.parts.length] = failure;
    showFailures();
  }
  keepFresh(checkReadiness, visit.signal, reportReadiness, true);
}

async function loadRightsAndShow() {
  await loadRights();
  hasRights = true;
  byId("outboxes").hidden = !isForAllQueues();
  show();
}

function show() {
  const focused = document.activeElement?.id;
  leave();
  showPage(hasRights ? addressedPage() : { title: "Loading", content: [], parts: [loadRightsAndShow] });
  const { path, query } = currentAddress();
  searchBox.value = path === "#/search" ? (query.get("text") ?? "") : "";
  // Whoever has just used a filter may want to use it again.
  const control = focused && focused !== searchBox.id && document.getElementById(focused);
  (control || main).focus({ preventScroll: true });
}

byId("forget").onclick = () => useToken("");
byId("search-form").onsubmit = (event) => {
  event.preventDefault();
  location.hash = address("#/search", { text: searchBox.value.trim() });
};
addEventListener("hashchange", () => {
  show();
  scrollTo(0, 0);
});
addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLInputElement && event.target.type !== "checkbox";
  if (event.key !== "/" || isTyping) return;
  event.preventDefault();
  (document.getElementById("narrow") ?? searchBox).focus();
});
show();
