/** The statements of the outbox helpers. Each has text parameters only, which every driver passes alike. */

import * as checks from "./checks.js";
import { Invalid } from "./errors.js";
import * as json from "./json.js";
import { bytesOf, checkedFields, type Fields, hasHeader, LARGEST_INTEGER, type Message } from "./message.js";

export interface Statement {
  sql: string;
  parameters: string[];
}

const text = (name: string) => [name, name, `m ->> '${name}'`] as const;
const integer = (name: string) => [name, name, `(m ->> '${name}')::bigint`] as const;

/** For each field of a row: its column, and the expression that makes the column's value of the row's JSON. */
const COLUMNS = [
  ...["queue", "body", "type", "lane", "order_key", "dedup_key", "on_duplicate", "tag"].map(text),
  ...["priority", "max_failures", "weight", "size"].map(integer),
  ["body_hex", "body_bytes", "decode(m ->> 'body_hex', 'hex')"],
  ["headers", "headers", "(m -> 'headers')::jsonb"],
  ["expires_at", "expires_at", "(m ->> 'expires_at')::timestamptz"],
  [
    "run_at",
    "run_at",
    "coalesce((m ->> 'run_at')::timestamptz, clock_timestamp() + make_interval(secs => (m ->> 'delay')::float8))",
  ],
] as const;

export function insert(queue: string, messages: Iterable<Message>): Statement {
  checks.queueName(queue);
  const rows = Array.from(messages, (message) => ({ queue, ...row(message) }));
  // Only the columns that are used, so that an outbox of schema 1 takes what it can hold.
  const used = new Set(
    rows.flatMap((fields) => Object.keys(fields)).map((name) => (name === "delay" ? "run_at" : name)),
  );
  const columns = COLUMNS.filter(([field]) => field === "queue" || used.has(field));
  const sql =
    `INSERT INTO doggedly.outbox (${columns.map(([, name]) => name).join(", ")}) ` +
    `SELECT ${columns.map(([, , value]) => value).join(", ")} ` +
    "FROM json_array_elements($1::text::json) WITH ORDINALITY AS given (m, place) ORDER BY place";
  return { sql, parameters: [JSON.stringify(rows)] };
}

export function cancel(queue: string, tag: string): Statement {
  const parameters = [checks.queueName(queue), checks.label("tag", tag)];
  return { sql: "SELECT doggedly.cancel($1::text, $2::text) IS NULL", parameters };
}

function row(message: Message): Fields {
  const fields = checkedFields(message);
  if (fields.max_failures === "unlimited") {
    fields.max_failures = LARGEST_INTEGER;
  }
  const bytes = bytesOf(message.body);
  if (bytes) {
    return { ...fields, body_hex: bytes.toString("hex") };
  }
  if (typeof message.body === "string") {
    if (message.body.includes("\0") || /\p{Cs}/u.test(message.body)) {
      throw new Invalid("body: PostgreSQL's text can't hold a NUL, or half of a character; send it as bytes");
    }
    return { ...fields, body: message.body };
  }
  // The column is text. The header has a handler get the same as if the message had been sent over HTTP.
  if (!hasHeader(fields.headers, "content-type")) {
    fields.headers = checks.headers({ ...fields.headers, "content-type": "application/json" });
  }
  return { ...fields, body: json.encode("body", message.body) };
}
