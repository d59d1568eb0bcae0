// All queues, the troubled ones first; or, while there are none, how to begin.

import { allQueues, token } from "./api.js";
import { button, card, element, fill, link, pill, table } from "./dom.js";
import { backlog, duration, number, plural, queueHref } from "./format.js";
import { health } from "./words.js";

const ROWS = 100;
const COLUMNS = {
  Queue: "",
  Health: "tight",
  Why: "wide faint",
  Backlog: "number",
  Leased: "number wide",
  Retrying: "number wide",
  Dead: "number wide",
  Oldest: "number",
};

function firstRun() {
  const server = new URL(".", location.href).href.slice(0, -1);
  const login = token() && ` \\\n  -H "Authorization: Bearer $DOGGEDLY_TOKEN"`;
  return element(
    "div",
    "stack narrow",
    element("h1", "", "No queues yet"),
    element("p", "faint", "The first message creates its queue, which then shows here."),
    card(
      "Send a message",
      element(
        "pre",
        "",
        `curl ${server}/v1/queues/greetings/messages${login} \\\n  -d '{"messages": [{"body": "hello, world"}]}'`,
      ),
    ),
    card("Have a command handle it", element("pre", "", `doggedly work greetings --server ${server} -- cat`)),
  );
}

/** @param {QueueInfo[]} queues */
function totals(queues) {
  /** @param {string} label @param {(queue: QueueInfo) => number} of @param {string} tone Applies above zero. */
  const tile = (label, of, tone = "") => {
    const sum = queues.reduce((total, queue) => total + of(queue), 0);
    return element("div", `card tile ${sum ? tone : ""}`, element("b", "", number(sum)), label);
  };
  return [
    tile("Need a look", (queue) => Number(health(queue).rank > 1), "red"),
    tile("Backlog", ({ counts }) => backlog(counts)),
    tile("Dead", ({ counts }) => counts.dead, "amber"),
  ];
}

/** @param {QueueInfo} queue */
function row(queue) {
  const { name, counts, oldest_age_seconds: age } = queue;
  const { tone, label, detail } = health(queue);
  const amounts = [backlog(counts), counts.leased, counts.retrying, counts.dead].map(number);
  return [link(queueHref(name), name), pill(tone, label), detail, ...amounts, age ? duration(age) : "–"];
}

/** @returns {Page} */
export function overview() {
  /** @type {QueueInfo[]} */
  let queues = [];
  let shown = ROWS;
  const [welcome, tiles, list] = [element("div", ""), element("div", "tiles"), element("section", "card stack")];
  const filter = element("input", {
    type: "search",
    className: "end",
    placeholder: "Filter (press /)",
    ariaLabel: "Filter queues",
    oninput: draw,
  });
  const everything = element(
    "div",
    { className: "stack", hidden: true },
    element("div", "bar", element("h1", "", "Queues"), filter),
    tiles,
    list,
  );

  function showMore() {
    shown += ROWS;
    draw();
  }

  function draw() {
    const matches = queues.filter(({ name }) => name.toLowerCase().includes(filter.value.trim().toLowerCase()));
    const count = element(
      "span",
      "faint",
      `${number(Math.min(shown, matches.length))} of ${plural(matches.length, "queue")}`,
    );
    everything.hidden = !queues.length;
    fill(welcome, !queues.length && firstRun());
    fill(tiles, totals(queues));
    fill(
      list,
      table(COLUMNS, matches.slice(0, shown).map(row)),
      element("div", "bar", count, matches.length > shown && button("Show more", showMore)),
    );
  }

  async function refresh() {
    // Within a rank the order is by name, so that rows don't move under the pointer.
    const ranked = (await allQueues()).map((queue) => ({ queue, rank: health(queue).rank }));
    queues = ranked.sort((a, b) => b.rank - a.rank).map(({ queue }) => queue);
    draw();
  }

  return { title: "Queues", trail: [], content: [welcome, everything], refresh };
}
