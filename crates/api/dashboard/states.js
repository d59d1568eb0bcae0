// The states of a message, and which action applies to which.

import { pill } from "./dom.js";

/** @type {State[]} Those of a message that has yet to end. */
export const LIVE = ["ready", "leased", "retrying", "blocked", "scheduled", "accepted"];
/** @type {State[]} */
export const STATES = [...LIVE, "dead", "done", "cancelled"];

/** @type {Record<Verb, State[]>} */
export const APPLIES_TO = {
  Retry: ["scheduled", "retrying", "accepted"],
  Replay: ["dead", "done"],
  Cancel: [...LIVE, "dead"],
};

/** @type {Record<string, string>} The colour of each state and outcome. */
export const TONES = {
  done: "green",
  leased: "blue",
  accepted: "violet",
  retrying: "amber",
  busy: "amber",
  contended: "amber",
  unavailable: "amber",
  dead: "red",
  failed: "red",
  rejected: "red",
  lease_expired: "red",
};

/** @param {string} word A state or an outcome. */
export const wordPill = (word) => pill(TONES[word] ?? "", word);

/** @param {Counts} counts @param {State[]} states */
export const sumOf = (counts, states) => states.reduce((sum, state) => sum + counts[state], 0);

/** @param {Counts} counts */
export const backlog = (counts) => sumOf(counts, LIVE);
