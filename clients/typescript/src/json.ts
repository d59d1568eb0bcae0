/** Users' values as JSON. An integer that a `number` can't hold exactly is a `bigint`, on the way out and back. */

import { randomUUID } from "node:crypto";
import { asError, Invalid, TooLarge } from "./errors.js";

/** Node 20 can neither write nor read a number by its digits. So those pass as a string that begins with this. */
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/** `value` in JSON. What `JSON.stringify` would quietly turn into `null` or `{}` is refused. An error names `field`. */
export function encode(field: string, value: unknown, limit?: number): string {
  let text;
  try {
    text = JSON.stringify(value, checked) as string | undefined;
  } catch (error) {
    throw new Invalid(`${field}: it can't be JSON: ${asError(error).message}`, { cause: error });
  }
  if (text === undefined) {
    throw new Invalid(`${field}: it can't be JSON: it is undefined`);
  }
  if (text.includes(MARK)) {
    text = text.replace(MARKED, "$1");
  }
  if (limit !== undefined && Buffer.byteLength(text) > limit) {
    throw new TooLarge(
      `${field}: ${Buffer.byteLength(text)} bytes of JSON is more than the limit of ${limit / 1024} KiB; ` +
        "store it elsewhere, and give a reference",
    );
  }
  return text;
}

function checked(key: string, value: unknown): unknown {
  if (typeof value === "bigint") {
    return `${MARK}${value}`;
  }
  const wouldBeLost =
    (typeof value === "number" && !Number.isFinite(value)) ||
    typeof value === "function" ||
    typeof value === "symbol" ||
    value instanceof Map ||
    value instanceof Set ||
    value instanceof Promise;
  if (wouldBeLost) {
    const what = typeof value === "number" ? String(value) : `a ${value.constructor.name}`;
    throw new TypeError(`${key === "" ? "it" : JSON.stringify(key)} is ${what}`);
  }
  return value;
}

export function decode(text: string): unknown {
  const plain: unknown = JSON.parse(text);
  if (!/\d{16}/.test(text)) {
    return plain;
  }
  let isInString = false;
  const marked = text.replace(ESCAPE_QUOTE_OR_NUMBER, (token) => {
    if (token === '"') {
      isInString = !isInString;
    }
    const isBig = !isInString && /^-?\d{16,}$/.test(token) && !Number.isSafeInteger(Number(token));
    return isBig ? `"${MARK}${token}"` : token;
  });
  if (marked.length === text.length) {
    return plain;
  }
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

/** Adds a value that is JSON already to an object. */
export function withField(object: string, name: string, value: string): string {
  return `${object.slice(0, -1)}${object === "{}" ? "" : ","}"${name}":${value}}`;
}
