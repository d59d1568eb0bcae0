// The deliveries of a message that have ended, the latest first.

import { card, element, facts, hint, keyed } from "../dom.js";
import { duration, fullTime, number, plural } from "../format.js";
import { wordPill } from "../states.js";
import { exact, exactBlock } from "../text.js";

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
    Error: error && exactBlock(error),
    Reply: reply && exactBlock(reply),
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
