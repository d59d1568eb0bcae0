// A page of a queue's messages, by state, lane or tag.

import { call, listMessages, queuePath } from "./api.js";
import { element, fill, link, table } from "./dom.js";
import { bodyText, excerpt, listHref, messageHref, queueHref, time } from "./format.js";
import { stateTiles } from "./queue.js";
import { wordPill } from "./words.js";

const COLUMNS = { Id: "", State: "tight", Body: "wide", "Last error": "wide faint", Sent: "number" };

/** @param {string} name @param {Record<string, string>} query A selector, and perhaps a cursor. @returns {Page} */
export function messagesPage(name, query) {
  const [tiles, list] = [element("div", "tiles"), element("section", "card stack")];
  const terms = Object.entries(query)
    .filter(([key]) => key !== "cursor")
    .map(([key, value]) => `${key} “${value}”`);

  /** @param {MessageRecord} record */
  function row(record) {
    const body = bodyText({ ...record, body_base64: record.body_base64.slice(0, 4096) }) ?? bodyText(record);
    return [
      link(messageHref(name, record.id), element("code", "", record.id)),
      wordPill(record.state),
      body === undefined ? element("i", "faint", "binary") : element("code", "", excerpt(body, 60)),
      excerpt(record.last_error ?? "", 80),
      time(record.created_at),
    ];
  }

  async function refresh() {
    fill(tiles, stateTiles(await call(queuePath(name)), query.state));
    const { messages, cursor } = await listMessages(name, { ...query, limit: "25" });
    const rows = messages.length ? table(COLUMNS, messages.map(row)) : element("p", "faint", "There are none.");
    fill(list, rows, cursor && link(listHref(name, { ...query, cursor }), "Next page"));
  }

  const heading = element("h1", "", terms.length ? `Messages with ${terms.join(" and ")}` : "Messages");
  return {
    title: name,
    trail: [link(queueHref(name), name), element("span", "", "messages")],
    content: [heading, tiles, list],
    refresh,
  };
}
