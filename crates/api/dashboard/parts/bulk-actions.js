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

/** @param {Verb} verb @param {string} queue @param {MessageRecord[]} chosen @param {string} label @param {State} [state] */
function buttonFor(verb, queue, chosen, label, state) {
  const selector = { ids: chosen.map(({ id }) => id), ...(state && { state }) };
  const words = { label: `${verb} ${number(chosen.length)} ${label}`, subject: "Those that you have ticked." };
  return chosen.length > 0 && actionButton(verb, queue, selector, words);
}

/** A dead message that someone else replays meanwhile, and that is then done, must not be replayed again.
 * So a replay names its messages' state, and dead and done ones have a button each.
 * @param {string} queue @param {MessageRecord[]} ticked */
function replayButtons(queue, ticked) {
  const states = APPLIES_TO.Replay.filter((state) => ticked.some((record) => record.state === state));
  return states.map((state) => {
    const chosen = ticked.filter((record) => record.state === state);
    return buttonFor("Replay", queue, chosen, states.length > 1 ? `ticked and ${state}` : "ticked", state);
  });
}

/** @param {string} queue @param {MessageRecord[]} ticked */
export function buttonsForTicked(queue, ticked) {
  return VERBS.flatMap((verb) => {
    if (verb === "Replay") return replayButtons(queue, ticked);
    const chosen = ticked.filter(({ state }) => APPLIES_TO[verb].includes(state));
    return [buttonFor(verb, queue, chosen, "ticked")];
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
