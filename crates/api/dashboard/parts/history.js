// The deliveries of a message that have ended, the latest first.

import { card, element, facts, hint, keyed } from "../dom.js";
import { duration, fullTime, number, plural } from "../format.js";
import { wordPill } from "../states.js";
import { exact, exactBlock } from "../text.js";

/** The server keeps 2 KiB of an error or a reply, less a character that would be cut in two. */
const FULL_AT_BYTES = 2045;

/** An error or a reply, and whether more of it may have been sent. @param {string} text @returns {Content} */
export function keptText(text) {
  const isFull = new TextEncoder().encode(text).length >= FULL_AT_BYTES;
  return [exactBlock(text), isFull && hint("No more than 2 KiB of it is kept.")];
}

/** @param {Attempt} attempt */
function entry({ delivery, at, ended_at, outcome, worker, error, url, status, reply, duration_seconds }) {
  const seconds = duration_seconds ?? (Date.parse(ended_at) - Date.parse(at)) / 1000;
  const heading = element(
    "div",
    "bar",
    element("b", "", `Delivery ${number(delivery)}`),
    wordPill(outcome),
    element("span", "", fullTime(at)),
    element("span", "faint", `took ${duration(seconds)}`),
  );
  const details = facts({
    Worker: exact(worker),
    URL: exact(url),
    Status: status?.toString(),
    Error: error && keptText(error),
    Reply: reply && keptText(reply),
  });
  return keyed(`${delivery} ${at}`, element("div", "attempt stack", heading, details));
}

/** @param {MessageRecord} record */
export function historyCard({ history, history_omitted }) {
  const omitted =
    history_omitted !== undefined &&
    hint(
      `Left out: ${plural(history_omitted, "delivery", "deliveries")}. The first failure and the last ten are kept.`,
    );
  const entries = history.toReversed().map(entry);
  return card("History", omitted, entries.length > 0 ? entries : hint("No delivery has ended yet."));
}
