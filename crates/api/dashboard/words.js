// What is wrong and what is waited for, in words that someone on call can act on.

import { element, link, pill } from "./dom.js";
import { duration, excerpt, messageHref, plural, time } from "./format.js";

/** A backlog that has waited so many seconds is worth a look. */
const OLD = 300;

/** @type {Record<string, string>} The colour of each state and outcome. */
export const TONES = {
  done: "green",
  leased: "blue",
  accepted: "violet",
  retrying: "amber",
  busy: "amber",
  contended: "amber",
  unavailable: "amber",
  dead: "red",
  failed: "red",
  rejected: "red",
  lease_expired: "red",
};

/** @param {string} word A state or an outcome. */
export const wordPill = (word) => pill(TONES[word] ?? "", word);

/** A queue's worst trouble. A higher rank is worse, and 0 is none.
 * @param {QueueInfo} queue @returns {{rank: number, tone: string, label: string, detail: string}} */
export function health({ sink, paused, counts, oldest_age_seconds: age, resend_lag_seconds: lag }) {
  /** @type {[unknown, string, string, string][]} */
  const troubles = [
    [sink && !sink.up, "red", "Sink down", excerpt(sink?.last_error ?? "", 140)],
    [
      !sink && !paused && counts.ready && !counts.leased && age > OLD / 5,
      "red",
      "Stalled",
      "Messages are ready, and no worker holds any.",
    ],
    [!paused && age > OLD, "amber", "Ageing", `The oldest message has waited ${duration(age)}.`],
    [!paused && lag > OLD, "amber", "Re-sends late", `Re-sends are ${duration(lag)} behind.`],
    [counts.dead, "amber", "Dead letters", `${plural(counts.dead, "message")} given up on.`],
    [paused, "", "Paused", "Nothing is handed out."],
    [true, "green", "Healthy", ""],
  ];
  const worst = troubles.findIndex(([applies]) => applies);
  const [, tone, label, detail] = troubles[worst];
  return { rank: troubles.length - 1 - worst, tone, label, detail };
}

/** @type {Record<string, [string, string]>} For each reason, what is waited for and what happens at `until`. */
const AWAITED = {
  not_due: ["its scheduled time", "That is"],
  backoff: ["the delay after its last outcome", "That ends"],
  confirmation: ["a confirmation", "Without one it is sent again"],
  order: ["an earlier message with its order key", ""],
  lane_limit: ["room within its lane's limits", "The rate allows it"],
  queue_limit: ["room within the queue's limits", "The rate allows it"],
  lane_busy: ["its lane, which rests since the receiver said that it was busy", "The rest ends"],
  turn: ["a pool member's turn", "The next comes"],
  sink_down: ["the sink, which is down; no failures are counted meanwhile", "It probes"],
  paused: ["the queue to be resumed", ""],
  worker: ["nothing but a free worker", ""],
};

/** @param {string} queue @param {MessageRecord} record @returns {Content} */
export function situation(queue, { state, waiting, worker, lease_expires_at, dead_reason, failures }) {
  if (waiting) {
    if (waiting.limit) return `Waits for one of the connections that all sinks share (${waiting.limit}).`;
    const [what, then] = AWAITED[waiting.reason] ?? [waiting.reason, "That ends"];
    const behind = waiting.behind && [
      ": ",
      link(messageHref(queue, waiting.behind), element("code", "", waiting.behind)),
    ];
    return [`Waits for ${what}`, behind, ". ", waiting.until && [`${then} `, time(waiting.until), "."]];
  }
  if (state === "leased") return [`Is with ${worker ?? "a worker"}, whose lease ends `, time(lease_expires_at), "."];
  if (state === "dead") return `Was given up on (${dead_reason}) after ${plural(failures, "failure")}.`;
  return "Has ended, and waits for nothing.";
}
