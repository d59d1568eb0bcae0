import { inspect } from "node:util";
import type { Sent } from "./message.js";
import type { MessageRecord } from "./record.js";

/** The base of all errors of this package. */
export class DoggedlyError extends Error {
  /** Whether the same call may well work later. */
  isPassing = false;

  constructor(message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = new.target.name;
  }
}

/** There was no connection to any server, so the call had no effect. */
export class Unreachable extends DoggedlyError {
  override isPassing = true;
}

/** The call may have taken effect, but no whole reply came. */
export class Interrupted extends DoggedlyError {
  override isPassing = true;
}

/** What answers at the URL is not Doggedly. */
export class UnexpectedReply extends DoggedlyError {}

/** The server has refused a request or one entry, or certainly would. */
export class Refused extends DoggedlyError {
  /** A code that this release doesn't know has no subclass, and is passed on here. */
  code = "";
}

/** Something is malformed or out of range, or can't be JSON. */
export class Invalid extends Refused {
  override code = "invalid";
}

/** A body, a result or a note of progress is over its limit. */
export class TooLarge extends Refused {
  override code = "too_large";
}

/** The token is missing or wrong. */
export class Unauthorized extends Refused {}

/** The token may not do this. */
export class Forbidden extends Refused {}

/** There is no such queue, message or schedule. A message that has ended is kept only for a time. */
export class NotFound extends Refused {
  override code = "not_found";
}

/** The queue has a sink, or is set in the server's config file. */
export class Conflict extends Refused {}

/** The queue has as many messages as its limits allow. */
export class QueueFull extends Refused {}

/** The server can't store anything now. A send that ends with this may have been stored. */
export class Unavailable extends Refused {
  override isPassing = true;
}

/** Some messages of a `sendMany` have failed. The others were sent. */
export class BatchError extends DoggedlyError {
  constructor(
    message: string,
    /** For each message in its order, what became of it. */
    readonly results: (Sent | DoggedlyError)[],
  ) {
    super(message);
  }
}

abstract class NoResult extends DoggedlyError {
  constructor(
    message: string,
    /** The message as it was last seen. */
    readonly record: MessageRecord,
  ) {
    super(message);
  }
}

/** The message whose result was asked for is dead. */
export class JobDied extends NoResult {}

/** The message whose result was asked for was cancelled. */
export class JobCancelled extends NoResult {}

/** The message has not ended in time. It goes on. */
export class ResultTimeout extends NoResult {}

/** The `error` of a reply, or of one of its entries. */
export interface Refusal {
  code: string;
  message: string;
}

const BY_CODE = new Map<string, typeof Refused>([
  ["invalid", Invalid],
  ["too_large", TooLarge],
  ["unauthorized", Unauthorized],
  ["forbidden", Forbidden],
  ["not_found", NotFound],
  ["conflict", Conflict],
  ["queue_full", QueueFull],
  ["unavailable", Unavailable],
  ["disk_full", Unavailable],
]);

export function refused({ code, message }: Refusal): Refused {
  const Kind = BY_CODE.get(code);
  const error = Kind ? new Kind(message) : new Refused(`${message} (${code})`);
  error.code = code;
  return error;
}

/** What was thrown, as an `Error`. */
export function asError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(inspect(thrown));
}
