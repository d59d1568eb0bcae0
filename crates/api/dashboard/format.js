// Numbers and times as people read them.

import { element } from "./dom.js";

const TIME_UNITS = { d: 86400, h: 3600, min: 60 };
const SIZE_UNITS = { MiB: 1 << 20, KiB: 1 << 10 };

/** @param {number} value */
export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });

/** @param {number} count @param {string} noun @param {string} nouns */
export const plural = (count, noun, nouns = `${noun}s`) => `${number(count)} ${count === 1 ? noun : nouns}`;

/** @param {number} seconds */
export function duration(seconds) {
  for (const [unit, length] of Object.entries(TIME_UNITS)) {
    if (seconds >= length) return `${number(seconds / length)} ${unit}`;
  }
  return seconds > 0 && seconds < 0.1 ? `${number(seconds * 1000)} ms` : `${number(seconds)} s`;
}

/** @param {number} bytes */
export function size(bytes) {
  for (const [unit, length] of Object.entries(SIZE_UNITS)) {
    if (bytes >= length) return `${number(bytes / length)} ${unit} (${plural(bytes, "byte")})`;
  }
  return plural(bytes, "byte");
}

/** How far off a time is, with the time itself on hover. @param {string | undefined | null} at */
export function time(at) {
  if (!at) return undefined;
  const ahead = Math.round((Date.parse(at) - Date.now()) / 1000);
  const words = ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
  return element("time", { dateTime: at, title: at }, ahead === 0 ? "now" : words);
}

/** A time in the reader's zone, and how far off it is. A phone has no hover. @param {string | undefined | null} at */
export function fullTime(at) {
  if (!at) return undefined;
  const local = new Date(at).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" });
  return [local, element("span", "faint", " · ", time(at))];
}
