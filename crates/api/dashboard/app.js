// Shows the page that the address names, and keeps it fresh.

import { Refusal, call, setToken, token } from "./api.js";
import { byId, element, fill } from "./dom.js";
import { messagePage } from "./message.js";
import { messagesPage } from "./messages.js";
import { overview } from "./overview.js";
import { queuePage } from "./queue.js";

/** Stops the refreshing of the page that is shown. */
let shown = new AbortController();

function addressedPage() {
  const address = new URL(location.hash.slice(1), "http://dashboard");
  const [, , queue, messages, id] = address.pathname.split("/");
  if (id) return messagePage(queue, id);
  if (messages) return messagesPage(queue, Object.fromEntries(address.searchParams));
  return queue ? queuePage(queue) : overview();
}

/** @param {string} value */
function useToken(value) {
  setToken(value);
  show();
}

function askForToken() {
  const input = element("input", {
    type: "password",
    ariaLabel: "Token",
    placeholder: "Token",
    required: true,
    pattern: "[ -~]*",
  });
  const hint = token()
    ? "That token is not valid."
    : "Looking needs the scope “read”, and mending “operate”. It is kept in this tab alone.";
  const form = element(
    "form",
    "card stack narrow",
    element("h1", "", "This server needs a token"),
    element("p", "faint", hint),
    input,
    element("button", "primary", "Continue"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    useToken(input.value.trim());
  };
  fill(byId("page"), form);
  input.focus();
}

/** Returns after `millis`, or as soon as the user has changed something. @param {number} millis */
function rest(millis) {
  return new Promise((resolve) => {
    const signal = AbortSignal.timeout(millis);
    signal.onabort = resolve;
    addEventListener("changed", resolve, { once: true, signal });
  });
}

/** @param {Page} page @param {AbortSignal} left */
async function keepFresh(page, left) {
  for (let first = true; !left.aborted; first = false) {
    const began = performance.now();
    if (first || !document.hidden) {
      const failure = await page
        .refresh()
        .then(() => call("readyz"))
        .then(
          () => undefined,
          (error) => error,
        );
      if (left.aborted) return;
      const needsToken = failure instanceof Refusal && failure.status === 401;
      Object.assign(byId("trouble"), { textContent: failure?.message, hidden: !failure || needsToken });
      if (needsToken) return askForToken();
    }
    // A page that is costly to fill asks less often.
    await rest(Math.max(1000, Math.round(5 * (performance.now() - began))));
  }
}

function show() {
  shown.abort();
  shown = new AbortController();
  const [page, main] = [addressedPage(), byId("page")];
  document.title = `${page.title} · Doggedly`;
  byId("forget").hidden = !token();
  fill(byId("trail"), page.trail);
  main.replaceChildren();
  fill(main, page.content);
  main.focus({ preventScroll: true });
  keepFresh(page, shown.signal);
}

byId("forget").onclick = () => useToken("");
addEventListener("hashchange", show);
addEventListener("keydown", (event) => {
  const filter = document.querySelector("input[type=search]");
  if (event.key === "/" && filter instanceof HTMLElement && filter !== document.activeElement) {
    event.preventDefault();
    filter.focus();
  }
});
show();
