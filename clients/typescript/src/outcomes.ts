/** What a handler throws or returns to end a delivery otherwise than as done. */

import { type Duration, milliseconds } from "./times.js";

export interface OutcomeOptions extends ErrorOptions {
  /** The delay to use in place of the queue's. */
  retryAfter?: Duration | undefined;
}

/** The base of the errors that stand for an outcome. They are neither logged nor kept with their stacks. */
export abstract class Outcome extends Error {
  abstract readonly outcome: string;
  /** In milliseconds. */
  readonly retryAfter: number | undefined;

  constructor(options?: OutcomeOptions);
  constructor(message: string, options?: OutcomeOptions);
  constructor(first?: string | OutcomeOptions, second?: OutcomeOptions) {
    const options = typeof first === "object" ? first : second;
    super(typeof first === "string" ? first : "", options);
    this.name = new.target.name;
    this.retryAfter = options?.retryAfter === undefined ? undefined : milliseconds("retryAfter", options.retryAfter);
  }
}

/** The work went wrong, and may work later. Any other error means the same. */
export class Failed extends Outcome {
  readonly outcome = "failed";
}

/** Nothing was done, since something is missing. This counts as no failure. */
export class NotReady extends Outcome {
  readonly outcome = "not_ready";
}

/** What the handler calls is overloaded. The message's whole lane rests, and this counts as no failure. */
export class Busy extends Outcome {
  readonly outcome = "busy";
}

/** Something was sent that may yet take effect. */
export class Contended extends Outcome {
  readonly outcome = "contended";
}

/** The message can never work. It is dead at once, and kept for a replay. */
export class Rejected extends Outcome {
  readonly outcome = "rejected";
}

/** A handler returns this where someone will confirm the effect later. Until then the message is sent again and again. */
export const ACCEPTED = Symbol("doggedly.ACCEPTED");
