// One message: what it waits for, what is in it, and what has happened to it.

import { actionButton } from "../actions.js";
import { listAddress, messageAddress, queueAddress } from "../addresses.js";
import { get, queuePath } from "../api.js";
import { card, element, facts, hint, keyed, link } from "../dom.js";
import { fullTime, number } from "../format.js";
import { FIRST_BYTES, bodyCard } from "../parts/body.js";
import { VERBS } from "../parts/bulk-actions.js";
import { historyCard, keptText } from "../parts/history.js";
import { redraw } from "../redraw.js";
import { APPLIES_TO, wordPill } from "../states.js";
import { exact, exactBlock } from "../text.js";
import { situation } from "../words.js";

/** @param {string} queue @param {MessageRecord} record */
function buttons(queue, { id, state }) {
  return VERBS.filter((verb) => APPLIES_TO[verb].includes(state)).map((verb) => {
    // A replay is of the message as it is shown: not of a dead one that has since been replayed, and is done.
    /** @type {Selector} */
    const selector = verb === "Replay" ? { ids: [id], state } : { ids: [id] };
    return actionButton(verb, queue, selector, { subject: element("code", "", id) });
  });
}

/** @param {MessageRecord} record */
function sourceOf({ source }) {
  if (!source) return undefined;
  return [
    link(messageAddress(source.queue, source.id), element("code", "", source.id)),
    source.dead_letter ? ", which died in " : " in ",
    link(queueAddress(source.queue), source.queue),
  ];
}

/** @param {string} queue @param {MessageRecord} record */
function details(queue, record) {
  /** A link to all messages that have the same, ended ones too.
   * @param {"type" | "lane" | "tag" | "order_key" | "dedup_key"} key */
  function sharing(key) {
    const value = record[key];
    return value && link(listAddress(queue, { [key]: value, state: "any" }), exact(value));
  }
  return facts({
    Queue: link(queueAddress(queue), queue),
    Type: sharing("type"),
    Lane: sharing("lane"),
    Tag: sharing("tag"),
    "Order key": sharing("order_key"),
    "Dedup key": sharing("dedup_key"),
    Priority: record.priority?.toString(),
    Source: sourceOf(record),
    Sent: fullTime(record.created_at),
    Due: !record.ended_at && fullTime(record.due_at),
    Expires: fullTime(record.expires_at),
    Ended: fullTime(record.ended_at),
    Deliveries: number(record.deliveries),
    Failures: number(record.failures),
  });
}

/** @param {MessageRecord} record */
function attachments({ headers, progress, result }) {
  const values = Object.entries(headers ?? {}).map(([name, value]) => [name, exact(value) ?? hint("(empty)")]);
  return [
    headers && keyed("headers", card("Headers", facts(Object.fromEntries(values)))),
    progress && keyed("progress", card("Progress", exactBlock(progress))),
    result && keyed("result", card("Result", exactBlock(result))),
  ];
}

/** @param {string} queue @param {string} id @returns {Page} */
export function messagePage(queue, id) {
  const path = `${queuePath(queue)}/messages/${encodeURIComponent(id)}`;
  const heading = element("div", "bar");
  const now = element("div", "");
  const body = bodyCard(path);
  const about = element("div", "columns");
  const past = element("div", "");

  async function refresh() {
    /** @type {MessageRecord} */
    const record = await get(path, { preview: String(FIRST_BYTES) });
    redraw(
      heading,
      element("h1", "", record.id),
      wordPill(record.state),
      element("span", "end"),
      buttons(queue, record),
    );
    const lastError = facts({ "Last error": record.last_error && keptText(record.last_error) });
    redraw(now, card("Now", element("p", "", situation(queue, record)), lastError));
    body.draw(record);
    redraw(about, card("Details", details(queue, record)), attachments(record));
    redraw(past, historyCard(record));
  }

  const trail = hint(link(queueAddress(queue), queue), " / ", link(listAddress(queue, {}), "messages"));
  return {
    title: id,
    whenMissing: "This message is gone",
    content: [trail, heading, now, body.region, about, past],
    parts: [refresh],
  };
}
