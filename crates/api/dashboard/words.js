// What is wrong and what is waited for, in words that someone on call can act on.

import { messageAddress } from "./addresses.js";
import { element, link } from "./dom.js";
import { duration, plural, time } from "./format.js";
import { exact, excerpt } from "./text.js";

/** A queue's worst trouble, why it has it, and what to do next.
 * @param {QueueInfo} queue @returns {{tone: string, label: string, why?: Content, advice?: string}} */
export function health({ trouble, loading, sink, counts, oldest_age_seconds, resend_lag_seconds, paused_reason }) {
  if (loading) return { tone: "", label: "Loading", why: "Its figures are zero until it is loaded." };
  switch (trouble) {
    case undefined:
      return { tone: "green", label: "Healthy" };
    case "sink_disabled":
      return {
        tone: "red",
        label: "Sink disabled",
        why: ["It has paused itself: ", excerpt(paused_reason, 240)],
        advice: "Mend the receiver, and then resume the queue. Its messages are kept meanwhile.",
      };
    case "sink_down":
      return {
        tone: "red",
        label: "Sink down",
        why: excerpt(sink?.last_error, 140),
        advice: "Mend the receiver. The sink goes on by itself once a probe gets through.",
      };
    case "stalled":
      return {
        tone: "red",
        label: "Stalled",
        why: "Messages are ready, and no worker holds any.",
        advice: "Start a worker for this queue, or see below what the ready messages wait for.",
      };
    case "ageing":
      return {
        tone: "amber",
        label: "Ageing",
        why: `The oldest message has waited ${duration(oldest_age_seconds)}.`,
        advice: "See below what the backlog waits for: more workers, a higher limit, or the end of an error.",
      };
    case "resends_late":
      return {
        tone: "amber",
        label: "Re-sends late",
        why: `Re-sends are ${duration(resend_lag_seconds)} behind.`,
        advice: "Add workers, or find out why accepted messages are not confirmed.",
      };
    case "transfers_held":
      return {
        tone: "amber",
        label: "Transfers held",
        why: "Messages have waited for over five minutes to enter another queue.",
        advice: "The tab Subscribers says which queue that is, and what keeps them out.",
      };
    case "dead_letters":
      return {
        tone: "amber",
        label: "Dead letters",
        why: `${plural(counts.dead, "message")} given up on.`,
        advice: "Open a group below, mend its cause, and replay it. Cancel what is no longer wanted.",
      };
    case "paused":
      return { tone: "", label: "Paused", why: "Nothing is handed out.", advice: "Sends are still accepted." };
    default:
      // A newer node owns the queue.
      return { tone: "amber", label: trouble };
  }
}

/** @type {Record<string, {what: string, then?: string}>} What is waited for, and what happens at `until`. */
const AWAITED = {
  not_due: { what: "its scheduled time", then: "That is" },
  backoff: { what: "the delay after its last outcome", then: "That ends" },
  confirmation: { what: "a confirmation", then: "Without one it is sent again" },
  order: { what: "an earlier message with its order key" },
  lane_limit: { what: "room within its lane's limits", then: "The rate allows it" },
  queue_limit: { what: "room within the queue's limits", then: "The rate allows it" },
  lane_busy: { what: "its lane, which rests since the receiver said that it was busy", then: "The rest ends" },
  turn: { what: "a pool member's turn", then: "The next comes" },
  sink_down: { what: "the sink, which is down; no failures are counted meanwhile", then: "It probes" },
  paused: { what: "the queue to be resumed" },
  worker: { what: "nothing but a free worker" },
};

/** @type {Record<string, string>} */
const DEATHS = {
  max_failures: "it failed as often as is allowed",
  rejected: "its receiver said that it can never work",
  expired: "it grew too old",
  salvaged: "it was in a damaged log, and may have been delivered",
  damaged: "what was stored of it can't be read",
  loop: "topics passed it round in a circle",
  queue_full: "this queue was full for too long",
};

/** @param {string} queue @param {Waiting} waiting @returns {Content} */
function awaited(queue, { reason, until, behind, limit, higher_priority }) {
  if (limit) return `Waits for one of the connections that all sinks share (${limit}).`;
  const { what, then = "That ends" } = AWAITED[reason] ?? { what: reason };
  return [
    `Waits for ${what}`,
    behind && [": ", link(messageAddress(queue, behind), element("code", "", behind))],
    ". ",
    until && [`${then} `, time(until), ". "],
    higher_priority !== undefined && `Ahead of it: ${plural(higher_priority, "message")} of a higher priority.`,
  ];
}

/** Where a message stands, in a sentence. @param {string} queue @param {MessageRecord} record @returns {Content} */
export function situation(queue, { state, waiting, worker, lease_expires_at, dead_reason = "", failures }) {
  if (waiting) return awaited(queue, waiting);
  if (state === "leased") {
    return ["Is with ", exact(worker) ?? "a worker", ", whose lease ends ", time(lease_expires_at), "."];
  }
  if (state === "dead") {
    return `Was given up on after ${plural(failures, "failure")}: ${DEATHS[dead_reason] ?? dead_reason}.`;
  }
  return "Has ended, and waits for nothing.";
}
