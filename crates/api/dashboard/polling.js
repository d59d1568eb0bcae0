// Keeps the parts of a page fresh, at next to no cost to the server.

/** A part is refreshed at most this often, in milliseconds. */
const SHORTEST_REST = 2000;
const LONGEST_REST = 60_000;
/** A part rests so many times as long as it took, so that a costly one asks less often. */
const REST_TO_WORK = 50;

let changes = 0;
/** The shortest time that any part has taken. So much of each is the network's, and no work for the server. */
let roundTrip = Infinity;

/** Has every part refreshed now, since the user has changed something. */
export function refreshNow() {
  changes += 1;
  dispatchEvent(new Event("changed"));
}

/** How often `refreshNow` was called. */
export const changeCount = () => changes;

/** Returns after `millis`, or earlier if something has changed. @param {number} millis */
function rest(millis) {
  return new Promise((resolve) => {
    const signal = AbortSignal.timeout(millis);
    signal.onabort = resolve;
    addEventListener("changed", resolve, { once: true, signal });
  });
}

// A tab that is out of sight asks for nothing, so it has to catch up.
document.addEventListener("visibilitychange", () => document.hidden || refreshNow());

/**
 * @param {Part} refresh
 * @param {AbortSignal} left Ends the refreshing.
 * @param {(failure: Error | undefined) => void} report Is told how each refresh went.
 * @param {boolean} isCheap Whether it costs the server nothing, however long it takes.
 */
export async function keepFresh(refresh, left, report, isCheap = false) {
  for (let isFirst = true; !left.aborted; isFirst = false) {
    const began = performance.now();
    const changesBefore = changes;
    let failure;
    if (isFirst || !document.hidden) {
      try {
        await refresh();
      } catch (error) {
        failure = /** @type {Error} */ (error);
      }
      if (left.aborted) return;
      report(failure);
      if (!failure) roundTrip = Math.min(roundTrip, performance.now() - began);
    }
    const took = performance.now() - began;
    // What was read before a change may not show it.
    if (changes !== changesBefore) continue;
    // A part makes up to two calls in a row.
    const earnedRest = isCheap ? 0 : Math.round(REST_TO_WORK * (took - 2 * roundTrip));
    await rest(Math.min(Math.max(earnedRest, SHORTEST_REST), LONGEST_REST));
  }
}
