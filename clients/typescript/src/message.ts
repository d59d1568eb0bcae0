import { inspect } from "node:util";
import * as checks from "./checks.js";
import { Invalid } from "./errors.js";
import * as json from "./json.js";
import { type Duration, milliseconds, timeText } from "./times.js";
import { traceHeaders } from "./tracing.js";

export const LARGEST_INTEGER = 2 ** 31 - 1;

export interface MessageOptions {
  /** What kind of message it is, such as `"order.paid"`. A worker picks its handler by that. */
  type?: string | undefined;
  /** From -10 to 10, and by default 0. The highest goes first. */
  priority?: number | undefined;
  /** It is not delivered before this much time has passed. */
  delay?: Duration | undefined;
  /** It is not delivered before this time. Give this or `delay`. */
  runAt?: Date | string | undefined;
  /** It is dead at this time, in place of the queue's `max_age`. */
  expiresAt?: Date | string | undefined;
  /** The unit of fairness and of limits, such as a tenant. */
  lane?: string | undefined;
  /** Messages that share this go one at a time, in the order sent. */
  orderKey?: string | undefined;
  /** A second send with this adds nothing. */
  dedupKey?: string | undefined;
  /** With `"replace"`, a second send with the `dedupKey` takes the place of the first. With `delay` that debounces. */
  onDuplicate?: "keep" | "replace" | undefined;
  /** A label by which to list, cancel, replay or erase. */
  tag?: string | undefined;
  /** Headers that travel with the body. */
  headers?: Record<string, string> | undefined;
  /** In place of the queue's `max_failures`. */
  maxFailures?: number | "unlimited" | undefined;
  /** What it counts against `in_flight` limits; by default 1. */
  weight?: number | undefined;
  /** What it counts against `in_flight_bytes` limits; by default the body's length. */
  size?: number | undefined;
}

export interface Message<Body = unknown> extends MessageOptions {
  /** A string travels as its text, a `Uint8Array` as its bytes, and anything else as JSON. */
  body: Body;
}

/** A message that is on the server's disk. */
export interface Sent {
  /** The message's id; for a duplicate, the first message's. */
  id: string;
  /** Such as `"ready"` or `"scheduled"`. */
  state: string;
  /** Whether its dedup key was taken, so that no message was added. */
  duplicate: boolean;
  /** Whether it has taken the place of the message that had its dedup key. */
  replaced: boolean;
}

/** Fields as the API names them. */
export type Fields = Record<string, unknown> & { headers?: Record<string, string> };

type Check = (option: string, value: never) => unknown;

/** For each option: the API's name for it, and what checks its value and puts it in the API's terms. */
const OPTIONS: Record<Exclude<keyof MessageOptions, "headers">, [string, Check]> = {
  type: ["type", checks.label],
  priority: ["priority", (option, value) => checks.wholeNumber(option, value, -10, 10)],
  delay: ["delay", (option, value: Duration) => milliseconds(option, value) / 1000],
  runAt: ["run_at", timeText],
  expiresAt: ["expires_at", timeText],
  lane: ["lane", checks.label],
  orderKey: ["order_key", checks.label],
  dedupKey: ["dedup_key", checks.label],
  onDuplicate: ["on_duplicate", onDuplicate],
  tag: ["tag", checks.label],
  maxFailures: ["max_failures", maxFailures],
  weight: ["weight", (option, value) => checks.wholeNumber(option, value, 1, LARGEST_INTEGER)],
  size: ["size", (option, value) => checks.wholeNumber(option, value, 0, Number.MAX_SAFE_INTEGER)],
};
const KNOWN = ["body", "headers", ...Object.keys(OPTIONS)];

function onDuplicate(option: string, value: unknown): unknown {
  if (value !== "keep" && value !== "replace") {
    throw new Invalid(`${option}: ${inspect(value)} is neither "keep" nor "replace"`);
  }
  return value;
}

function maxFailures(option: string, value: unknown): unknown {
  return value === "unlimited" ? value : checks.wholeNumber(option, value, 1, LARGEST_INTEGER);
}

/** Those fields beside the body that the message has. */
export function checkedFields(message: Message): Fields {
  const given: unknown = message;
  if (typeof given !== "object" || given === null || !("body" in given)) {
    throw new Invalid("body: a message has one, as in { body: 7 }");
  }
  checks.knownOptions(message, KNOWN);
  const fields: Fields = {};
  for (const option in message) {
    const value = message[option as keyof Message];
    if (option !== "body" && option !== "headers" && value !== undefined && value !== null) {
      const [name, check] = OPTIONS[option as keyof typeof OPTIONS];
      fields[name] = check(option, value as never);
    }
  }
  if ("delay" in fields && "run_at" in fields) {
    throw new Invalid("delay: give either delay or runAt, not both");
  }
  if (message.onDuplicate === "replace" && !message.dedupKey) {
    throw new Invalid("onDuplicate: replace needs a dedupKey, which says what to replace");
  }
  const trace = hasHeader(message.headers, "traceparent") ? undefined : traceHeaders();
  if (trace ?? message.headers) {
    fields.headers = checks.headers({ ...trace, ...message.headers });
  }
  return fields;
}

export function hasHeader(headers: Record<string, string> | undefined, name: string): boolean {
  return headers !== undefined && Object.keys(headers).some((own) => own.toLowerCase() === name);
}

/** The body's bytes, if it is bytes. */
export function bytesOf(body: unknown): Buffer | undefined {
  if (ArrayBuffer.isView(body)) {
    return Buffer.from(body.buffer, body.byteOffset, body.byteLength);
  }
  return body instanceof ArrayBuffer ? Buffer.from(body) : undefined;
}

/** The message as the API takes it. */
export function encodeMessage(message: Message): string {
  const fields = JSON.stringify(checkedFields(message));
  const bytes = bytesOf(message.body);
  return bytes
    ? json.withField(fields, "body_base64", `"${bytes.toString("base64")}"`)
    : json.withField(fields, "body", json.encode("body", message.body));
}
