// All queues, the troubled ones first; or, while there are none, how to begin.

import { queueAddress } from "../addresses.js";
import { get, token } from "../api.js";
import { button, card, element, hint, link, pill, table } from "../dom.js";
import { duration, number, plural } from "../format.js";
import { narrowingBox, narrowingText } from "../parts/narrowing.js";
import { refreshNow } from "../polling.js";
import { redraw } from "../redraw.js";
import { backlog } from "../states.js";
import { health } from "../words.js";

const ROWS = 100;
/** The server's limit for one list. */
const MOST_ROWS = 1000;
const COLUMNS = {
  Queue: "name",
  Health: "tight",
  Why: "long faint",
  Backlog: "number",
  Leased: "number",
  Retrying: "number",
  Dead: "number",
  Oldest: "number",
};

function firstRun() {
  const server = new URL(".", location.href).href.slice(0, -1);
  const login = token() && ` \\\n  -H "Authorization: Bearer $DOGGEDLY_TOKEN"`;
  const send = `curl ${server}/v1/queues/greetings/messages${login} \\\n  -d '{"messages": [{"body": "hello, world"}]}'`;
  return element(
    "div",
    "stack narrow",
    element("h1", "", "No queues yet"),
    hint("The first message creates its queue, which then shows here."),
    card("Send a message", element("pre", "", send)),
    card("Have a command handle it", element("pre", "", `doggedly work greetings --server ${server} -- cat`)),
  );
}

/** @param {string} label @param {number} count @param {string} tone Applies above zero. */
const tile = (label, count, tone = "") =>
  element("div", `card tile ${count > 0 ? tone : ""}`, element("b", "", number(count)), label);

/** @param {QueueInfo} queue @returns {Row} */
function row(queue) {
  const { name, counts, oldest_age_seconds: age } = queue;
  const { tone, label, why } = health(queue);
  const amounts = [backlog(counts), counts.leased, counts.retrying, counts.dead].map(number);
  const cells = [link(queueAddress(name), name), pill(tone, label), why, ...amounts, age > 0 ? duration(age) : "–"];
  return { key: name, cells };
}

/** @returns {Page} */
export function overviewPage() {
  let limit = ROWS;
  const welcome = element("div", "");
  const tiles = element("div", "tiles");
  const list = element("section", "card stack");
  const heading = element("div", "bar", element("h1", "", "Queues"), narrowingBox("Filter queues"));
  const everything = element("div", { className: "stack", hidden: true }, heading, tiles, list);

  function showMore() {
    limit += ROWS;
    refreshNow();
  }

  /** @param {Overview} overview */
  function footer({ queues, matching, unanswered }) {
    const more = limit < MOST_ROWS ? button("Show more", showMore) : hint("Filter by name to see the others.");
    const missing = `No node answers for ${plural(unanswered, "queue")}, so the figures here are not whole. `;
    return element(
      "div",
      "bar",
      hint(`${number(queues.length)} of ${plural(matching, "queue")}`),
      matching > queues.length && more,
      unanswered > 0 && element("p", "warning", missing, link("#/nodes", "See the nodes")),
    );
  }

  async function refresh() {
    /** @type {Overview} */
    const overview = await get("v1/overview", { text: narrowingText(), limit: String(limit) });
    everything.hidden = overview.total === 0;
    redraw(welcome, overview.total === 0 && firstRun());
    redraw(
      tiles,
      tile("Need a look", overview.troubled, "red"),
      tile("Backlog", overview.backlog),
      tile("Dead", overview.dead, "amber"),
    );
    redraw(list, table(COLUMNS, overview.queues.map(row)), footer(overview));
  }

  return { title: "Queues", content: [welcome, everything], parts: [refresh] };
}
