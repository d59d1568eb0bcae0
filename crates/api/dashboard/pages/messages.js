// A page of a queue's messages, chosen by filters.

import { currentAddress } from "../addresses.js";
import { get, listMessages, queuePath } from "../api.js";
import { element, hint, table } from "../dom.js";
import { plural } from "../format.js";
import { buttonsForAll, buttonsForTicked, listedStates } from "../parts/bulk-actions.js";
import { filterForm, filtersIn, without } from "../parts/filters.js";
import { MESSAGE_COLUMNS, messageCells } from "../parts/message-rows.js";
import { pageQuery, pager } from "../parts/paging.js";
import { queueHeading } from "../parts/queue-heading.js";
import { stateTiles } from "../parts/state-tiles.js";
import { redraw } from "../redraw.js";
import { may } from "../rights.js";
import { sumOf } from "../states.js";

const ROWS = 25;

/** @param {string} name @returns {Page} */
export function messagesPage(name) {
  const filters = filtersIn(currentAddress().query);
  const heading = queueHeading(name, "Messages");
  const tiles = element("div", "tiles");
  const toolbar = element("div", "bar toolbar");
  const list = element("div", "stack");

  /** @type {MessageRecord[]} */
  let messages = [];
  /** @type {string | undefined} */
  let nextCursor;
  /** @type {Counts | undefined} Of the messages that match all filters but the state. */
  let counts;
  /** @type {Set<string>} */
  const ticked = new Set();

  /** @param {string} label @param {MessageRecord[]} records Those that it ticks. */
  function tickBox(label, records) {
    const checked = records.every(({ id }) => ticked.has(id));
    function toggle() {
      for (const { id } of records) {
        if (checked) ticked.delete(id);
        else ticked.add(id);
      }
      drawList();
      drawToolbar();
    }
    return may("operate") && element("input", { type: "checkbox", ariaLabel: label, checked, onclick: toggle });
  }

  function drawToolbar() {
    const chosen = messages.filter(({ id }) => ticked.has(id));
    const total = counts
      ? plural(sumOf(counts, listedStates(filters)), "message matches", "messages match")
      : "Counting…";
    redraw(
      toolbar,
      messages.length > 0 && tickBox("Tick all on this page", messages),
      element("b", "", total),
      element("span", "end"),
      chosen.length > 0 ? buttonsForTicked(name, chosen) : counts && buttonsForAll(name, filters, counts),
    );
  }

  function drawList() {
    const rows = messages.map((record) => {
      const [id, ...others] = messageCells(name, record);
      return { key: record.id, cells: [[tickBox(`Tick ${record.id}`, [record]), id], ...others] };
    });
    redraw(
      list,
      rows.length > 0 ? table(MESSAGE_COLUMNS, rows) : hint("There are none on this page."),
      pager(nextCursor),
    );
  }

  async function refreshList() {
    const page = await listMessages(name, { ...filters, ...pageQuery(), limit: String(ROWS) });
    messages = page.messages;
    nextCursor = page.cursor;
    // A message that has left the list and comes back is not ticked.
    for (const id of ticked) if (!messages.some((record) => record.id === id)) ticked.delete(id);
    drawList();
    drawToolbar();
  }

  async function refreshCounts() {
    const queue = await heading.refresh();
    const narrowing = without(filters, "state");
    /** @type {Counts} */
    const found =
      Object.keys(narrowing).length > 0
        ? await get(`${queuePath(name)}/counts`, { ...narrowing, state: "any" })
        : queue.counts;
    counts = found;
    redraw(tiles, stateTiles(name, found, filters));
    drawToolbar();
  }

  return {
    title: `Messages of ${name}`,
    whenMissing: "This queue is not there",
    content: [heading.region, filterForm(name, filters), tiles, element("section", "card stack", toolbar, list)],
    parts: [refreshList, refreshCounts],
  };
}
