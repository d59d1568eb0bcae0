// Numbers, times, bodies and addresses as people read them.

import { element } from "./dom.js";

/** @param {number} value */
export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });

/** @param {number} count @param {string} noun */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function duration(seconds) {
  const [unit, length] = Object.entries({ d: 86400, h: 3600, min: 60 }).find(([, each]) => seconds >= each) ?? ["s", 1];
  return `${number(seconds / length)} ${unit}`;
}

/** How far off a time is, with the time itself on hover. @param {string | undefined | null} at */
export function time(at) {
  if (!at) return undefined;
  const ahead = Math.round((Date.parse(at) - Date.now()) / 1000);
  const words = ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
  return element("time", { dateTime: at, title: at }, ahead === 0 ? "now" : words);
}

/** @param {string} text @param {number} length */
export const excerpt = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);

/** A body's text, or `undefined` if it is not UTF-8. @param {MessageRecord} record */
export function bodyText(record) {
  const bytes = Uint8Array.from(atob(record.body_base64), (byte) => byte.charCodeAt(0));
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return undefined;
  }
}

/** @param {Counts} counts */
export const backlog = ({ scheduled, blocked, ready, leased, retrying, accepted }) =>
  scheduled + blocked + ready + leased + retrying + accepted;

/** @param {string} queue */
export const queueHref = (queue) => `#/queues/${encodeURIComponent(queue)}`;

/** @param {string} queue @param {Record<string, string>} selector */
export const listHref = (queue, selector) => `${queueHref(queue)}/messages?${new URLSearchParams(selector)}`;

/** @param {string} queue @param {string} id */
export const messageHref = (queue, id) => `${queueHref(queue)}/messages/${encodeURIComponent(id)}`;
