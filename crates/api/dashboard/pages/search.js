// The messages of all queues that have one text as their id, as a key or as their tag.

import { currentAddress, queueAddress } from "../addresses.js";
import { get } from "../api.js";
import { element, hint, link, table } from "../dom.js";
import { plural } from "../format.js";
import { MESSAGE_COLUMNS, messageCells } from "../parts/message-rows.js";
import { redraw } from "../redraw.js";
import { exact } from "../text.js";

const NOTHING =
  "No message has that as its whole id, dedup key, order key or tag. " +
  "One that has ended is found only for as long as its queue keeps it.";

/** @param {MessageRecord} record @returns {Row} */
function row(record) {
  const { queue = "", id } = record;
  return { key: `${queue} ${id}`, cells: [link(queueAddress(queue), queue), ...messageCells(queue, record)] };
}

/** @returns {Page} */
export function searchPage() {
  const text = currentAddress().query.get("text") ?? "";
  const results = element("section", "card stack", hint("Searching…"));

  async function refresh() {
    /** @type {{messages: MessageRecord[], has_more: boolean, is_incomplete: boolean}} */
    const { messages, has_more, is_incomplete } = await get("v1/search", { text });
    const found = plural(messages.length, "message");
    redraw(
      results,
      is_incomplete && element("p", "warning", "Some queues could not be searched: they load, or their node is down."),
      messages.length > 0 && table({ Queue: "tight", ...MESSAGE_COLUMNS }, messages.map(row)),
      messages.length === 0 && hint(NOTHING),
      messages.length > 0 && hint(has_more ? `The first ${found}. A queue's own list has all of them.` : found),
    );
  }

  return { title: "Search", content: [element("h1", "", "Search for “", exact(text), "”"), results], parts: [refresh] };
}
