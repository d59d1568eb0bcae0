// A topic's subscribers, and the messages that are on their way between it and other queues.

import { queueAddress } from "../addresses.js";
import { get, queuePath } from "../api.js";
import { card, element, hint, link, table } from "../dom.js";
import { duration, number } from "../format.js";
import { pageQuery, pager } from "../parts/paging.js";
import { queueHeading } from "../parts/queue-heading.js";
import { redraw } from "../redraw.js";
import { exact } from "../text.js";

const TRANSFER_COLUMNS = { "From → to": "name", "Held up": "long", Waiting: "number", Oldest: "number" };

/** @param {string} queue */
const queueLink = (queue) => link(queueAddress(queue), queue);

/** @param {Subscription} subscription @returns {Row} */
function subscriberRow({ queue, types, lanes, tags, headers = {} }) {
  const conditions = [
    { what: "type", patterns: types },
    { what: "lane", patterns: lanes },
    { what: "tag", patterns: tags },
    ...Object.entries(headers).map(([name, pattern]) => ({ what: `header ${name}`, patterns: [pattern] })),
  ];
  const lines = conditions.flatMap(({ what, patterns }) =>
    patterns ? [element("p", "", `${what} `, element("code", "", exact(patterns.join(", "))))] : [],
  );
  return { key: queue, cells: [queueLink(queue), lines.length > 0 ? lines : "every message"] };
}

/** @param {Transfer} transfer @returns {Row} */
const transferRow = ({ from, to, cause, waiting, oldest_age_seconds }) => ({
  key: `${from} ${to}`,
  cells: [[queueLink(from), " → ", queueLink(to)], exact(cause), number(waiting), duration(oldest_age_seconds)],
});

/** @param {string} name @returns {Page} */
export function subscribersPage(name) {
  const heading = queueHeading(name, "Subscribers");
  const subscribers = element("section", "card stack");
  const transfers = element("div", "");

  async function refreshSubscribers() {
    /** @type {{subscriptions: Subscription[], cursor?: string}} */
    const { subscriptions, cursor } = await get(`${queuePath(name)}/subscriptions`, { ...pageQuery(), limit: "50" });
    const rows = subscriptions.map(subscriberRow);
    const none = hint("There are none. A queue with subscribers is a topic: each of them gets copies of its messages.");
    redraw(subscribers, rows.length > 0 ? table({ Subscriber: "name", Gets: "long" }, rows) : none, pager(cursor));
  }

  async function refreshTransfers() {
    /** @type {{outgoing: Transfer[], incoming: Transfer[]}} */
    const { outgoing, incoming } = await get(`${queuePath(name)}/transfers`);
    const rows = [...outgoing, ...incoming].map(transferRow);
    redraw(transfers, rows.length > 0 && card("On their way between queues", table(TRANSFER_COLUMNS, rows)));
  }

  return {
    title: `Subscribers of ${name}`,
    whenMissing: "This queue is not there",
    content: [heading.region, transfers, subscribers],
    parts: [heading.refresh, refreshSubscribers, refreshTransfers],
  };
}
