// Previous and Next. The address has the cursor of each page so far, and the last of them is the one that is shown.

import { address, currentAddress } from "../addresses.js";
import { element, keyed, link } from "../dom.js";

/** What to add to a list's query for the page that the address names. @returns {Query} */
export function pageQuery() {
  const cursor = currentAddress().query.getAll("cursor").at(-1);
  return cursor === undefined ? {} : { cursor };
}

/** @param {string | undefined} next The cursor that the server gave. */
export function pager(next) {
  const { path, query } = currentAddress();
  const cursors = query.getAll("cursor");
  if (cursors.length === 0 && !next) return undefined;

  /** @param {string} label @param {string[]} trail */
  function step(label, trail) {
    const changed = new URLSearchParams(query);
    changed.delete("cursor");
    for (const cursor of trail) changed.append("cursor", cursor);
    const made = keyed(label, link(address(path, changed), label));
    made.className = "button";
    return made;
  }

  return element(
    "div",
    "bar",
    element("span", "end faint", `Page ${cursors.length + 1}`),
    cursors.length > 0 && step("Previous", cursors.slice(0, -1)),
    next && step("Next", [...cursors, next]),
  );
}
