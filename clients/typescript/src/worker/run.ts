/** One run of a worker. It has at most one claim, one settle and one extension under way. */

import { asError, DoggedlyError, Unreachable } from "../errors.js";
import { Outcome } from "../outcomes.js";
import { continuing } from "../tracing.js";
import type { Handler, Handlers } from "./handlers.js";
import { encodeLease, Holdings } from "./holdings.js";
import { Job } from "./job.js";
import { handedBack, ofReturn, ofThrow, type Report, withoutHandler } from "./reports.js";
import type { Answered, Claimed, Source } from "./source.js";
import type { Standby } from "./standby.js";

/**
 * The worker never abandons a claim, since that could leave messages to wait out their leases. So a claim waits only
 * briefly, and the worker can stop soon.
 */
const CLAIM_WAIT = 2000;
const DRAINING_CLAIM_WAIT = 100;
/** The pause before a request that has failed is repeated. */
const RETRY_AFTER = 500;
/** An extension may take as long as the time between two, and at least this. */
const MIN_EXTEND_TIMEOUT = 1000;
/** How long the last reports are tried after the grace is over. */
const FAREWELL = 5000;
/** A timer can't be set for longer. */
const LONGEST_TIMER = 2 ** 31 - 1;

export interface Parts {
  source: Source;
  handlers: Handlers;
  standby: Standby;
  concurrency: number;
  grace: number;
  drain: boolean;
  onError: (error: Error, job?: Job) => void;
}

export class Run {
  readonly #parts: Parts;
  readonly #holdings = new Holdings();
  readonly #running = new Set<Job>();
  /** While draining: the messages that have no handler. */
  readonly #passedOver = new Set<string>();

  readonly #requests = new Set<"claim" | "settle" | "extend">();
  #claimCarriesReports = false;
  #hasReachedAServer = false;
  /** No claim and no settle is made before this time. */
  #pausedUntil = 0;
  #lastTrouble = "";

  /** Once this is set, the worker only finishes what it has begun. */
  #isEnding = false;
  #error: Error | undefined;
  #graceEndsAt = Infinity;
  #giveUpAt = Infinity;

  /** Ends the loop's present wait. */
  #wake: () => void = () => undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  stop(grace = this.#parts.grace): void {
    this.#isEnding = true;
    if (this.#giveUpAt === Infinity) {
      this.#graceEndsAt = Math.min(this.#graceEndsAt, performance.now() + grace);
    }
    this.#wake();
  }

  async run(): Promise<void> {
    while (!this.#isOver()) {
      this.#beginRequests();
      await this.#nextNews();
      if (this.#graceEndsAt <= performance.now()) {
        this.#endGrace();
      }
    }
    if (this.#error) {
      throw this.#error;
    }
  }

  #isOver(): boolean {
    if (this.#giveUpAt <= performance.now()) {
      this.#noteTrouble(new Error("the last reports got no answer; their messages return when their leases end"));
      return true;
    }
    const isIdle = this.#running.size === 0 && !this.#requests.has("claim") && !this.#requests.has("settle");
    return this.#isEnding && isIdle && this.#holdings.isEmpty;
  }

  async #nextNews(): Promise<void> {
    const extendAt = this.#requests.has("extend") ? Infinity : this.#holdings.nextExtension;
    const next = Math.min(extendAt, this.#pausedUntil || Infinity, this.#graceEndsAt, this.#giveUpAt);
    let timer;
    await new Promise<void>((resolve) => {
      this.#wake = resolve;
      timer = setTimeout(resolve, Math.min(Math.max(0, next - performance.now()), LONGEST_TIMER));
    });
    clearTimeout(timer);
    // Jobs that end in this turn of the event loop are reported together.
    await new Promise((resolve) => setImmediate(resolve));
  }

  #beginRequests(): void {
    const now = performance.now();
    if (!this.#requests.has("extend") && this.#holdings.nextExtension <= now) {
      this.#begin("extend", this.#extend());
    }
    if (this.#pausedUntil > now) {
      return;
    }
    this.#pausedUntil = 0;
    if (!this.#requests.has("claim") && !this.#isEnding && this.#running.size < this.#parts.concurrency) {
      this.#begin("claim", this.#claim(this.#holdings.takeReports()));
    }
    // A claim that carries reports doesn't wait, so the next one comes soon. No report waits behind any other claim.
    const nextClaimIsNear = this.#requests.has("claim") && this.#claimCarriesReports;
    if (!this.#requests.has("settle") && this.#holdings.hasReports && !nextClaimIsNear) {
      this.#begin("settle", this.#settle(this.#holdings.takeReports()));
    }
  }

  #begin(name: "claim" | "settle" | "extend", request: Promise<void>): void {
    this.#requests.add(name);
    void request.finally(() => {
      this.#requests.delete(name);
      this.#wake();
    });
  }

  // Claiming.

  async #claim(reports: Report[]): Promise<void> {
    const { source, concurrency, drain } = this.#parts;
    const isFirst = !this.#hasReachedAServer;
    this.#hasReachedAServer = true;
    this.#claimCarriesReports = reports.length > 0;
    // The first claim doesn't wait, so that a wrong URL or token shows at once. Nor does one with reports, whose
    // results come only with its reply.
    const usualWait = drain ? DRAINING_CLAIM_WAIT : CLAIM_WAIT;
    const wait = isFirst || reports.length > 0 ? 0 : usualWait;
    const mayBeDrained = drain && reports.length === 0 && this.#running.size === 0;

    let claimed: Claimed;
    try {
      claimed = await source.claim(concurrency - this.#running.size, wait, reports);
      if (mayBeDrained && claimed.deliveries.length === 0 && (await source.isDrained(this.#passedOver))) {
        this.#isEnding = true;
      }
    } catch (error) {
      this.#holdings.putBack(reports);
      if (isPassing(error) && !(isFirst && error instanceof Unreachable)) {
        this.#pauseAfter(error);
      } else {
        this.#fail(error);
      }
      return;
    }
    this.#lastTrouble = "";
    this.#takeAnswers(claimed.answered);
    const jobs = claimed.deliveries.map((fields) => new Job(fields.queue, fields, this.#reportProgress));
    for (const job of jobs) {
      this.#holdings.add(job);
    }
    this.#parts.standby.tell(this.#holdings);
    for (const job of jobs) {
      this.#beginJob(job);
    }
  }

  #beginJob(job: Job): void {
    const handler = this.#parts.handlers.find(job);
    if (this.#isEnding) {
      this.#holdings.report(handedBack(job));
    } else if (!handler) {
      const report = withoutHandler(job);
      this.#noteTrouble(new Error(`a message of ${job.queue} waits, since ${String(report.error)}`));
      this.#holdings.report(report);
      if (this.#parts.drain) {
        this.#passedOver.add(`${job.queue} ${job.id}`);
      }
    } else {
      this.#running.add(job);
      void this.#handle(job, handler);
    }
  }

  async #handle(job: Job, handler: Handler): Promise<void> {
    let report;
    try {
      report = ofReturn(job, await continuing(job.headers, () => handler(job)));
    } catch (thrown) {
      report = ofThrow(job, thrown);
      if (!(thrown instanceof Outcome) && !job.cancelled) {
        this.#parts.onError(asError(thrown), job);
      }
    }
    // One that is no longer there has been handed back.
    if (this.#running.delete(job)) {
      this.#holdings.report(report);
      this.#wake();
    }
  }

  // Settling and extending.

  async #settle(reports: Report[]): Promise<void> {
    try {
      this.#takeAnswers(await this.#parts.source.settle(reports));
      this.#parts.standby.tell(this.#holdings);
    } catch (error) {
      if (isPassing(error)) {
        this.#holdings.putBack(reports);
        this.#pauseAfter(error);
      } else {
        this.#holdings.giveUp(reports);
        this.#fail(error);
      }
    }
  }

  #takeAnswers(answered: Answered<Report>): void {
    for (const [report, result] of answered) {
      const refusal = this.#holdings.endReport(report, result);
      if (refusal?.isPassing) {
        this.#pauseAfter(refusal);
      } else if (refusal) {
        this.#parts.onError(refusal, report.job);
      }
    }
  }

  readonly #reportProgress = (job: Job, progress: string): Promise<void> => {
    const stored = job.cancelled ? Promise.resolve() : this.#holdings.noteProgress(job, progress);
    this.#wake();
    return stored;
  };

  async #extend(): Promise<void> {
    const extensions = this.#holdings.beginExtension();
    this.#parts.standby.tell(this.#holdings);
    const timeout = Math.max(this.#holdings.interval, MIN_EXTEND_TIMEOUT);
    const results = await this.#parts.source.extend(extensions.map(encodeLease), timeout).catch((error: unknown) => {
      this.#noteTrouble(asError(error));
      return [];
    });
    for (const [place, extension] of extensions.entries()) {
      this.#holdings.endExtension(extension, results[place]);
    }
  }

  #pauseAfter(error: Error): void {
    this.#noteTrouble(error);
    this.#pausedUntil = performance.now() + RETRY_AFTER;
  }

  #noteTrouble(error: Error): void {
    if (error.message !== this.#lastTrouble) {
      this.#lastTrouble = error.message;
      this.#parts.onError(error);
    }
  }

  // Ending.

  #fail(error: unknown): void {
    this.#error ??= asError(error);
    this.stop();
  }

  #endGrace(): void {
    this.#graceEndsAt = Infinity;
    this.#giveUpAt = performance.now() + FAREWELL;
    const jobs = [...this.#running];
    this.#running.clear();
    for (const job of jobs) {
      this.#holdings.report(handedBack(job));
      job.abort(new DoggedlyError("the worker has stopped, and has handed the message back"));
    }
  }
}

function isPassing(error: unknown): error is DoggedlyError {
  return error instanceof DoggedlyError && error.isPassing;
}
