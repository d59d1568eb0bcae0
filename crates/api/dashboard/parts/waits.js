// What a queue's backlog waits for, told by the first message of each state.

import { actionButton } from "../actions.js";
import { messageAddress } from "../addresses.js";
import { getQueue, listMessages } from "../api.js";
import { card, element, hint, link, table } from "../dom.js";
import { number } from "../format.js";
import { redraw } from "../redraw.js";
import { APPLIES_TO, LIVE, wordPill } from "../states.js";
import { excerpt } from "../text.js";
import { situation } from "../words.js";

const COLUMNS = { State: "tight", Count: "number tight", "The first of them": "long", "": "buttons" };

/** @param {string} queue @param {Counts} counts @param {MessageRecord} first @returns {Row} */
function row(queue, counts, first) {
  const { state, id, last_error } = first;
  const retry =
    APPLIES_TO.Retry.includes(state) && actionButton("Retry", queue, { state }, { subject: `All that are ${state}.` });
  const cells = [
    wordPill(state),
    number(counts[state]),
    [element("p", "", situation(queue, first)), last_error && hint("Last error: ", excerpt(last_error, 200))],
    [link(messageAddress(queue, id), "Open"), retry],
  ];
  return { key: state, cells };
}

/** @param {string} name */
export function waits(name) {
  const region = element("div", "");

  async function refresh() {
    const { counts } = await getQueue(name);
    const states = LIVE.filter((state) => counts[state] > 0);
    const pages = await Promise.all(states.map((state) => listMessages(name, { state, limit: "1" })));
    const rows = pages.flatMap(({ messages }) => messages).map((first) => row(name, counts, first));
    redraw(region, rows.length > 0 && card("What the backlog waits for", table(COLUMNS, rows)));
  }

  return { region, refresh };
}
