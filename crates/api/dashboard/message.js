// One message: what it waits for, what is in it, and what has happened to it.

import { actionButton } from "./actions.js";
import { call, queuePath } from "./api.js";
import { card, element, facts, fill, link, table } from "./dom.js";
import { bodyText, duration, listHref, number, queueHref, time } from "./format.js";
import { situation, wordPill } from "./words.js";

/** @param {string} name @param {MessageRecord} record */
function buttons(name, { id, state }) {
  return [
    ["scheduled", "retrying", "accepted"].includes(state) && actionButton("Retry", name, { ids: [id] }),
    ["dead", "done"].includes(state) && actionButton("Replay", name, { ids: [id] }),
    !["done", "cancelled"].includes(state) && actionButton("Cancel", name, { ids: [id] }),
  ];
}

/** @param {string} name @param {MessageRecord} record */
function details(name, record) {
  /** @param {"lane" | "tag" | "order_key"} key */
  const sharing = (key) => record[key] && link(listHref(name, { [key]: record[key] }), record[key]);
  return facts({
    Sent: time(record.created_at),
    Due: time(record.due_at),
    Expires: time(record.expires_at),
    Deliveries: number(record.deliveries),
    Failures: number(record.failures),
    Lane: sharing("lane"),
    Tag: sharing("tag"),
    "Order key": sharing("order_key"),
    "Dedup key": record.dedup_key,
  });
}

/** @param {MessageRecord} record */
function history(record) {
  const rows = record.history
    .toReversed()
    .map(({ delivery, at, ended_at, outcome, worker, error }) => [
      number(delivery),
      wordPill(outcome),
      time(at),
      duration((Date.parse(ended_at) - Date.parse(at)) / 1000),
      worker,
      error,
    ]);
  const columns = { "#": "tight", Outcome: "tight", When: "tight", Took: "tight wide", Worker: "wide", Error: "" };
  return card("History", rows.length ? table(columns, rows) : element("p", "faint", "No delivery has ended yet."));
}

/** @param {string} name @param {string} id @returns {Page} */
export function messagePage(name, id) {
  const [heading, now, body, about, past] = ["bar", "", "", "columns", ""].map((className) =>
    element("div", className),
  );

  async function refresh() {
    /** @type {MessageRecord} */
    const record = await call(`${queuePath(name)}/messages/${encodeURIComponent(id)}?base64=true`);
    const text = bodyText(record);
    fill(heading, element("h1", "", id), wordPill(record.state), element("span", "end"), buttons(name, record));
    fill(
      now,
      card(
        "Now",
        element("p", "", situation(name, record)),
        record.last_error && element("p", "faint", `Last error: ${record.last_error}`),
      ),
    );
    fill(
      body,
      card(
        text === undefined ? "Body, in base64 since it is not UTF-8" : "Body",
        element("pre", { id: "body" }, text ?? record.body_base64),
      ),
    );
    fill(about, card("Details", details(name, record)), record.headers && card("Headers", facts(record.headers)));
    fill(past, history(record));
  }

  return {
    title: id,
    trail: [link(queueHref(name), name), element("span", "", id)],
    content: [heading, now, body, about, past],
    refresh,
  };
}
