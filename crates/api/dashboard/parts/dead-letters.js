// A queue's dead messages, grouped by cause.

import { actionButton } from "../actions.js";
import { listAddress } from "../addresses.js";
import { get, getQueue, queuePath } from "../api.js";
import { button, card, element, hint, link, table } from "../dom.js";
import { number, plural } from "../format.js";
import { changeCount, refreshNow } from "../polling.js";
import { redraw } from "../redraw.js";
import { exactBlock, excerpt } from "../text.js";

/** Grouping reads each message's error, so it looks at this many unless the reader asks for all. */
const SAMPLE = 5000;
const COLUMNS = { Cause: "long", Count: "number", "": "buttons" };

/** @param {string} queue @param {Selector} selector @param {Content} subject */
const buttons = (queue, selector, subject) => [
  actionButton("Replay", queue, selector, { subject }),
  actionButton("Cancel", queue, selector, { subject }),
];

/** A stack trace has what went wrong in its first line or, as in Python, in its last. @param {string} cause */
function headline(cause) {
  const [first, ...others] = cause.trim().split("\n");
  return [excerpt(first, 300) ?? "(no error)", others.length > 0 && [" … ", excerpt(others.at(-1), 300)]];
}

/** @param {string} queue @param {Causes} grouped @returns {Row[]} */
function rows(queue, { causes, others, unread = 0 }) {
  const groups = causes.map(({ cause, count }) => {
    const cells = [
      link(listAddress(queue, { state: "dead", cause }), headline(cause)),
      `${number(count)}${unread > 0 ? "+" : ""}`,
      buttons(queue, { state: "dead", cause }, ["Those that died of:", exactBlock(cause)]),
    ];
    return { key: `cause ${cause}`, cells };
  });
  if (causes.length === 1 && unread === 0) return groups;
  const total = causes.reduce((sum, { count }) => sum + count, others + unread);
  const label = others > 0 ? `All, with ${plural(others, "other")}` : "All";
  const cells = [
    link(listAddress(queue, { state: "dead" }), label),
    number(total),
    buttons(queue, { state: "dead" }, "All of its dead messages."),
  ];
  return [...groups, { key: "all", cells }];
}

/** @param {string} name */
export function deadLetters(name) {
  const region = element("div", "");
  /** @type {Query} */
  let query = { among: String(SAMPLE) };
  /** @type {Causes} */
  let grouped = { causes: [], others: 0 };
  let groupedAt = "";

  function groupAll() {
    query = {};
    refreshNow();
  }

  async function refresh() {
    const { counts, outcomes } = await getQueue(name);
    if (counts.dead === 0) return redraw(region);
    // While these stay the same, so do the dead messages. Their count alone misses one that is replayed and dies again.
    const signs = [counts.dead, outcomes.failed, outcomes.rejected, outcomes.lease_expired, changeCount()].join();
    if (signs !== groupedAt) grouped = await get(`${queuePath(name)}/causes`, query);
    groupedAt = signs;
    const note =
      grouped.unread !== undefined &&
      element(
        "div",
        "bar",
        hint(`These are the causes of the first ${number(SAMPLE)}.`),
        button("Group all", groupAll),
      );
    redraw(region, card("Dead letters by cause", table(COLUMNS, rows(name, grouped)), note));
  }

  return { region, refresh };
}
