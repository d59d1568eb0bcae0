/** Turns the way a handler has ended into a report. */

import { inspect } from "node:util";
import * as json from "../json.js";
import { ACCEPTED, Outcome } from "../outcomes.js";
import type { Job } from "./job.js";

const RESULT_BYTES = 64 << 10;
/** The server keeps no more of an error. */
const ERROR_LENGTH = 2 << 10;

export interface Report {
  job: Job;
  outcome: string;
  error?: string | undefined;
  /** In milliseconds. */
  retryAfter?: number | undefined;
  /** As JSON. */
  result?: string;
}

export function encodeReport({ job, outcome, error, retryAfter, result }: Report): string {
  const retry_after = retryAfter === undefined ? undefined : retryAfter / 1000;
  let encoded = JSON.stringify({ queue: job.queue, receipt: job.fields.receipt, outcome, error, retry_after });
  if (outcome === "done" && job.followUps.length > 0) {
    encoded = json.withField(encoded, "then", `[${job.followUps.join(",")}]`);
  }
  return result === undefined ? encoded : json.withField(encoded, "result", result);
}

/** Throws if the value can't be a result. */
export function ofReturn(job: Job, value: unknown): Report {
  if (value === undefined) {
    return { job, outcome: "done" };
  }
  if (value === ACCEPTED) {
    return { job, outcome: "accepted" };
  }
  return { job, outcome: "done", result: json.encode("result", value, RESULT_BYTES) };
}

export function ofThrow(job: Job, thrown: unknown): Report {
  if (thrown instanceof Outcome) {
    const error = thrown.message === "" ? undefined : thrown.message.slice(0, ERROR_LENGTH);
    return { job, outcome: thrown.outcome, error, retryAfter: thrown.retryAfter };
  }
  return { job, outcome: "failed", error: describe(thrown).slice(0, ERROR_LENGTH) };
}

/** The stacks of an error and of its causes. Its other properties are left out, since those often hold tokens. */
function describe(thrown: unknown, depth = 0): string {
  if (!(thrown instanceof Error)) {
    return typeof thrown === "string" ? thrown : inspect(thrown, { depth: 0 });
  }
  const stack = thrown.stack?.includes(thrown.message) ? thrown.stack : String(thrown);
  return thrown.cause === undefined || depth >= 3 ? stack : `${stack}\nCaused by: ${describe(thrown.cause, depth + 1)}`;
}

/** The message is due again at once, in its old place and with no failure. */
export function handedBack(job: Job): Report {
  return { job, outcome: "not_ready", retryAfter: 0 };
}

/** A newer worker may be on its way, in a rolling deploy. */
export function withoutHandler(job: Job): Report {
  return { job, outcome: "not_ready", error: `this worker has no handler for the type "${job.type ?? ""}"` };
}
