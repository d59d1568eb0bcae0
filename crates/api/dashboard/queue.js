// One queue: what its messages wait for, how it moves, and what can be done about it.

import { actionButton, pauseButton } from "./actions.js";
import { call, listMessages, queuePath } from "./api.js";
import { chart } from "./chart.js";
import { card, element, facts, fill, link, pill, table } from "./dom.js";
import { backlog, duration, excerpt, listHref, messageHref, number, plural, time } from "./format.js";
import { TONES, health, situation, wordPill } from "./words.js";

/** @type {State[]} */
const LIVE = ["ready", "leased", "retrying", "blocked", "scheduled", "accepted"];
const SAMPLES = 300;

/** A link to each state's messages, with their count. @param {QueueInfo} queue @param {string} [current] */
export function stateTiles({ name, counts }, current) {
  return /** @type {State[]} */ ([...LIVE, "dead", "done", "cancelled"]).map((state) => {
    const className = `card tile ${state === "dead" && counts.dead ? "red" : ""}`;
    const properties = { href: listHref(name, { state }), className, ariaCurrent: state === current ? "page" : null };
    return element("a", properties, element("b", "", number(counts[state])), state);
  });
}

/** @param {{at: number, queue: QueueInfo}[]} samples */
function charts(samples) {
  const times = samples.map(({ at }) => at);
  // Counts begin again when a queue is loaded anew.
  const rates = Object.keys(samples[0].queue.outcomes).map((name) => ({
    name,
    tone: TONES[name] ?? "",
    values: samples
      .slice(1)
      .map(
        ({ at, queue }, before) =>
          Math.max(0, queue.outcomes[name] - samples[before].queue.outcomes[name]) / (at - times[before]),
      ),
  }));
  return [
    chart(
      "Outcomes a second",
      times.slice(1),
      rates.filter(({ name, values }) => name === "done" || values.some(Boolean)),
      number,
    ),
    chart(
      "Backlog",
      times,
      [{ name: "messages", tone: "blue", values: samples.map(({ queue }) => backlog(queue.counts)) }],
      number,
    ),
    chart(
      "Oldest age",
      times,
      [{ name: "waiting", tone: "violet", values: samples.map(({ queue }) => queue.oldest_age_seconds) }],
      duration,
    ),
  ];
}

/** What the first message of each state waits for. @param {QueueInfo} queue */
async function waits({ name, counts }) {
  const pages = await Promise.all(
    LIVE.filter((state) => counts[state]).map((state) => listMessages(name, { state, limit: "1" })),
  );
  const rows = pages
    .flatMap(({ messages }) => messages)
    .map((first) => [
      wordPill(first.state),
      number(counts[first.state]),
      [
        situation(name, first),
        first.last_error && element("p", "faint", `Last error: ${excerpt(first.last_error, 200)}`),
      ],
      link(messageHref(name, first.id), "Open"),
    ]);
  return (
    rows.length > 0 &&
    card(
      "What the backlog waits for",
      table({ State: "tight", Count: "number tight", "The first of them": "", "": "tight" }, rows),
    )
  );
}

/** @param {string} name */
async function lanes(name) {
  /** @type {{lanes: LaneInfo[]}} */
  const { lanes } = await call(`${queuePath(name)}/lanes?limit=8`);
  const rows = lanes.map(({ lane, counts, in_flight, oldest_age_seconds, resting_until }) => [
    [
      link(listHref(name, { lane }), lane || element("i", "", "default")),
      resting_until && [" ", pill("amber", "resting")],
    ],
    number(backlog(counts)),
    number(in_flight),
    duration(oldest_age_seconds),
  ]);
  return card("Busiest lanes", table({ Lane: "", Backlog: "number", "In flight": "number", Oldest: "number" }, rows));
}

/** @param {QueueInfo} queue */
function sinkCard({ sink, effective_policy }) {
  if (!sink) return card("Sink", element("p", "faint", "None. Workers claim from this queue."));
  const state = sink.up ? pill("green", "up") : pill("red", "down");
  return card(
    "Sink",
    facts({
      Health: state,
      URL: effective_policy.sink?.url,
      Brokers: effective_policy.sink?.brokers?.join(", "),
      "Last error": sink.last_error,
      "Next probe": time(sink.next_probe_at),
    }),
  );
}

/** @param {string} name */
async function deadLetters(name) {
  /** @type {Causes} */
  const { causes, others } = await call(`${queuePath(name)}/causes`);
  /** @param {object} selector */
  const buttons = (selector) => [actionButton("Replay", name, selector), actionButton("Cancel", name, selector)];
  const rows = causes.map(({ cause, count, example }) => [
    link(messageHref(name, example), excerpt(cause, 300) || "(empty)"),
    number(count),
    buttons({ cause }),
  ]);
  const total = causes.reduce((sum, { count }) => sum + count, others);
  if (causes.length > 1)
    rows.push([others ? `All, with ${plural(others, "other")}` : "All", number(total), buttons({ state: "dead" })]);
  return card("Dead letters by error", table({ Error: "", Count: "number", "": "number tight" }, rows));
}

/** @param {string} name @returns {Page} */
export function queuePage(name) {
  const [heading, tiles, why, dead] = ["bar", "tiles", "", ""].map((className) => element("div", className));
  const [plots, details, own, effective] = [
    element("div", "columns"),
    element("div", "columns"),
    element("pre", ""),
    element("pre", ""),
  ];
  /** @type {{at: number, queue: QueueInfo}[]} */
  let samples = [];
  let grouped = 0;

  async function refresh() {
    /** @type {QueueInfo} */
    const queue = await call(queuePath(name));
    const { tone, label } = health(queue);
    samples = [...samples.slice(1 - SAMPLES), { at: performance.now() / 1000, queue }];
    fill(
      heading,
      element("h1", "", name),
      pill(tone, label),
      element("span", "end"),
      actionButton("Retry", name, { all: true }),
      pauseButton(queue),
    );
    fill(tiles, stateTiles(queue));
    fill(plots, charts(samples));
    fill(own, queue.from_config && "Set in the config file.\n", JSON.stringify(queue.policy, null, 2));
    fill(effective, JSON.stringify(queue.effective_policy, null, 2));
    fill(why, await waits(queue));
    fill(details, await lanes(name), sinkCard(queue));
    // Grouping reads every dead message's error, so it is done only when their number has changed.
    if (grouped !== queue.counts.dead) fill(dead, queue.counts.dead > 0 && (await deadLetters(name)));
    grouped = queue.counts.dead;
  }

  const policy = card(
    "Policy",
    own,
    element("details", "", element("summary", "", "With all that it inherits"), effective),
  );
  return {
    title: name,
    trail: [element("span", "", name)],
    content: [heading, tiles, plots, why, dead, details, policy],
    refresh,
  };
}
