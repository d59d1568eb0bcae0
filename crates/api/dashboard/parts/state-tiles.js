// How many messages are in each state, each with a link to them.

import { listAddress } from "../addresses.js";
import { element, link } from "../dom.js";
import { number } from "../format.js";
import { STATES } from "../states.js";

/** @param {string} queue @param {Counts} counts @param {Query} filters The links keep all of them but the state. */
export function stateTiles(queue, counts, filters) {
  return STATES.map((state) => {
    const tile = link(listAddress(queue, { ...filters, state }), element("b", "", number(counts[state])), state);
    tile.className = `card tile ${state === "dead" && counts.dead > 0 ? "red" : ""}`;
    tile.ariaCurrent = state === filters.state ? "true" : null;
    return tile;
  });
}
