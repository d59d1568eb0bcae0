/**
 * The server's rules for a message's fields. They are checked here too, because a row of the outbox that broke one
 * would be found only after its transaction.
 */

import { inspect } from "node:util";
import { Invalid } from "./errors.js";

const LABEL_BYTES = 256;
const HEADERS = 32;
const HEADER_BYTES = 8 << 10;

export function queueName(name: unknown): string {
  if (typeof name !== "string" || !/^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$/.test(name)) {
    throw new Invalid(
      `queue: ${inspect(name)} is not a queue name, which is 1 to 128 of A-Z a-z 0-9 . _ - ` +
        "and starts with a letter or a digit",
    );
  }
  return name;
}

export function label(field: string, text: unknown): string {
  if (typeof text !== "string") {
    throw new Invalid(`${field}: ${inspect(text)} is not a string`);
  }
  if (Buffer.byteLength(text) > LABEL_BYTES) {
    throw new Invalid(`${field}: it is longer than the limit of ${LABEL_BYTES} bytes`);
  }
  if (/[\p{Cc}\p{Cs}]/u.test(text)) {
    throw new Invalid(`${field}: ${inspect(text)} has a control character, or half of a character`);
  }
  return text;
}

export function wholeNumber(field: string, number: unknown, lowest: number, highest: number): number {
  if (typeof number !== "number" || !Number.isInteger(number) || number < lowest || number > highest) {
    throw new Invalid(`${field}: ${inspect(number)} is not a whole number between ${lowest} and ${highest}`);
  }
  return number;
}

export function headers(given: Record<string, unknown>): Record<string, string> {
  const entries = Object.entries(given);
  let size = 0;
  for (const [name, value] of entries) {
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) {
      throw new Invalid(`headers: ${inspect(name)} is not the name of an HTTP header`);
    }
    if (typeof value !== "string" || /[\p{Cc}\p{Cs}]/u.test(value.replaceAll("\t", " "))) {
      throw new Invalid(`headers.${name}: it is not text on one line`);
    }
    size += name.length + Buffer.byteLength(value);
  }
  if (entries.length > HEADERS || size > HEADER_BYTES) {
    throw new Invalid(
      `headers: ${entries.length} with ${size} bytes is past the limit of ${HEADERS} with ${HEADER_BYTES}`,
    );
  }
  return given as Record<string, string>;
}

/** A misspelt option, such as `dedup_key`, must not be passed over in silence. */
export function knownOptions(options: object, known: readonly string[]): void {
  for (const name in options) {
    if (!known.includes(name)) {
      throw new Invalid(`${name}: no such option; there are ${known.join(", ")}`);
    }
  }
}
