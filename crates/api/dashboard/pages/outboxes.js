// The outboxes that the server sweeps, and the rows that could not become messages.

import { get } from "../api.js";
import { element, facts, hint, keyed, link, pill, table } from "../dom.js";
import { duration, plural, time } from "../format.js";
import { pageQuery, pager } from "../parts/paging.js";
import { redraw } from "../redraw.js";
import { exact, exactBlock } from "../text.js";

/** A row that has waited so many seconds is worth a look. */
const OLD_AFTER = 300;
/** The server gives no more characters of a dead row's columns. */
const ROW_LENGTH = 2000;

/** @param {OutboxInfo} outbox */
function healthPill({ error, stuck_rows, dead_rows, oldest_age_seconds }) {
  if (error) return pill("red", "Can't be swept");
  if (stuck_rows > 0) return pill("red", "Rows are stuck");
  if (oldest_age_seconds > OLD_AFTER) return pill("amber", "Ageing");
  return dead_rows > 0 ? pill("amber", "Dead rows") : pill("green", "Healthy");
}

/** @param {OutboxInfo} outbox */
function outboxCard(outbox) {
  const { name, source, error, oldest_age_seconds, stuck_rows, complaints, dead_rows } = outbox;
  const causes = complaints.map((complaint) => element("p", "", exact(complaint)));
  const details = facts({
    Table: exact(source),
    Error: error && exactBlock(error),
    "Oldest row": oldest_age_seconds > 0 ? `Has waited ${duration(oldest_age_seconds)}` : "None is known to wait",
    Stuck: stuck_rows > 0 && [`${plural(stuck_rows, "row")} can't leave the table:`, causes],
    Dead: dead_rows > 0 ? link(`#/outboxes/${encodeURIComponent(name)}`, plural(dead_rows, "row")) : "No rows",
  });
  const heading = element("div", "bar", element("b", "", exact(name)), healthPill(outbox));
  const isOnlyOld = !error && stuck_rows === 0 && oldest_age_seconds > OLD_AFTER;
  const advice = isOnlyOld && hint("Either the row's queue is at limits.messages, or a backlog is being swept.");
  return keyed(name, element("section", "card stack", heading, details, advice));
}

/** @returns {Page} */
export function outboxesPage() {
  const list = element("div", "stack");

  async function refresh() {
    /** @type {{outboxes: OutboxInfo[]}} */
    const { outboxes } = await get("v1/outboxes");
    const none = hint("This server sweeps none. An outbox is a table of your own database whose rows become messages.");
    redraw(list, outboxes.length > 0 ? outboxes.map(outboxCard) : none);
  }

  return { title: "Outboxes", content: [element("h1", "", "Outboxes"), list], parts: [refresh] };
}

/** @param {DeadRow} dead @returns {Row} */
function deadRow({ id, error, dead_at, row }) {
  const cutOff = row && [...row].length === ROW_LENGTH && hint("The rest is in doggedly.outbox_dead.");
  const columns = row && element("details", "", element("summary", "", "Its columns"), exactBlock(row), cutOff);
  return { key: id, cells: [element("code", "", exact(id)), [exact(error), columns], time(dead_at)] };
}

/** @param {string} name @returns {Page} */
export function deadRowsPage(name) {
  const list = element("section", "card stack");

  async function refresh() {
    /** @type {{rows: DeadRow[], cursor?: string}} */
    const { rows, cursor } = await get(`v1/outboxes/${encodeURIComponent(name)}/dead`, { ...pageQuery(), limit: "25" });
    const columns = { Id: "name", Why: "long", "Given up": "number" };
    redraw(list, rows.length > 0 ? table(columns, rows.map(deadRow)) : hint("There are none."), pager(cursor));
  }

  const advice = hint(
    "These rows could not become messages, and are kept in the outbox's dead table. Mend the cause, and then ",
    element("code", "", "doggedly outbox replay"),
    " puts them back.",
  );
  return {
    title: `Dead rows of ${name}`,
    whenMissing: "This outbox is not there",
    content: [element("h1", "", "Dead rows of ", exact(name)), advice, list],
    parts: [refresh],
  };
}
