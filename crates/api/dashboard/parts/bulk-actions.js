// Retry, replay and cancel for the ticked rows of a list, or for all that match its filters.

import { actionButton } from "../actions.js";
import { number } from "../format.js";
import { APPLIES_TO, LIVE, STATES, sumOf } from "../states.js";
import { describeFilters, without } from "./filters.js";

/** @type {Verb[]} */
export const VERBS = ["Retry", "Replay", "Cancel"];

/** The states that a list with these filters shows. @param {Query} filters @returns {State[]} */
export function listedStates({ state }) {
  if (state === "any") return STATES;
  return state ? STATES.filter((each) => each === state.toLowerCase()) : [...LIVE, "dead"];
}

/** @param {string} queue @param {MessageRecord[]} ticked */
export function buttonsForTicked(queue, ticked) {
  return VERBS.map((verb) => {
    const chosen = ticked.filter(({ state }) => APPLIES_TO[verb].includes(state));
    if (chosen.length === 0) return undefined;
    /** @type {Selector} */
    const selector = { ids: chosen.map(({ id }) => id) };
    // A dead message that someone else replays meanwhile, and that is then done, must not be replayed again.
    if (verb === "Replay" && chosen.every(({ state }) => state === "dead")) selector.state = "dead";
    const label = `${verb} ${number(chosen.length)} ticked`;
    return actionButton(verb, queue, selector, { label, subject: "Those that you have ticked." });
  });
}

/** @param {string} queue @param {Query} filters @param {Counts} counts Of the matches, whatever their state. */
export function buttonsForAll(queue, filters, counts) {
  return VERBS.map((verb) => {
    const chosen = filters.state === "any" ? without(filters, "state") : { ...filters };
    // Done messages are replayed only from a list of nothing else.
    if (verb === "Replay" && !chosen.state) chosen.state = "dead";
    const states = listedStates(chosen).filter((state) => APPLIES_TO[verb].includes(state));
    const count = sumOf(counts, states);
    const selector = Object.keys(chosen).length > 0 ? chosen : { all: true };
    const words = { label: `${verb} all ${number(count)}`, subject: describeFilters(chosen) };
    return count > 0 && actionButton(verb, queue, selector, words);
  });
}
