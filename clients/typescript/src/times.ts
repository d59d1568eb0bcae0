import { inspect } from "node:util";
import { Invalid } from "./errors.js";

/** Text such as `"30s"` or `"1h 30m"`, or a number of milliseconds. */
export type Duration = string | number;

const DAY = 86_400_000;
const LONGEST = 100 * 365 * DAY;
const UNITS: [RegExp, number][] = [
  [/^(ms|msecs?|milliseconds?)$/, 1],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, DAY],
  [/^(w|weeks?)$/, 7 * DAY],
];
const PART = /(\d+(?:\.\d+)?)\s*([a-z]+)[\s,]*/g;

/** A duration's length. An error names `field`. */
export function milliseconds(field: string, duration: Duration): number {
  const length = typeof duration === "string" ? parse(duration.trim().toLowerCase()) : duration;
  if (typeof length !== "number" || !(length >= 0 && length <= LONGEST)) {
    throw new Invalid(`${field}: ${inspect(duration)} is not a duration of up to 100 years, such as "5m"`);
  }
  return length;
}

function parse(text: string): number {
  if (text === "" || text.replace(PART, "") !== "") {
    return NaN;
  }
  let sum = 0;
  for (const [, number, unit = ""] of text.matchAll(PART)) {
    sum += Number(number) * (UNITS.find(([names]) => names.test(unit))?.[1] ?? NaN);
  }
  return sum;
}

/** A time in RFC 3339. Text without a zone is refused, since it would mean another time on each machine. */
export function timeText(field: string, time: Date | string): string {
  const date = typeof time === "string" && /(Z|[+-]\d\d:\d\d)$/i.test(time) ? new Date(time) : time;
  if (!(date instanceof Date) || !(date.getUTCFullYear() >= 1 && date.getUTCFullYear() <= 9999)) {
    throw new Invalid(`${field}: ${inspect(time)} is not a Date, or a time with its zone`);
  }
  return date.toISOString();
}
