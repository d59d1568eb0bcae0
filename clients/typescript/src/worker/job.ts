import { queueName } from "../checks.js";
import { Content, type ContentFields } from "../content.js";
import { TooLarge } from "../errors.js";
import * as json from "../json.js";
import { encodeMessage, type MessageOptions } from "../message.js";
import type { BodyOf, QueueName, Queues } from "../queues.js";

const PROGRESS_BYTES = 4 << 10;
const FOLLOW_UPS = 1000;
/** The follow-ups of one request's reports may take so much. The rest of the request is for results and errors. */
export const FOLLOW_UP_BYTES = 8 << 20;

/** Takes a note of progress. The promise resolves when the request that carries the note has ended. */
type ReportProgress = (job: Job, progress: string) => Promise<void>;

/** A queue's name with a body that fits it. As a union, it lets a job of typed queues pass for a plain `Job`. */
type FollowUp<Q> = {
  [Name in QueueName<Q>]: [queue: Name, body: BodyOf<Q, Name>, options?: MessageOptions];
}[QueueName<Q>];

/** One delivery of a message. It may be delivered again, with the same `id`, so make the work safe to repeat. */
export class Job<Body = unknown, Q = Queues> extends Content<Body> {
  /** @internal What `followUp` was given, each as the JSON of the API. */
  readonly followUps: string[] = [];
  /** @internal */
  followUpBytes = 0;
  readonly #reportProgress: ReportProgress;
  /** Made on first use, since that takes longer than all else of a short job. */
  #controller: AbortController | undefined;

  /** @internal */
  constructor(queue: string, fields: ContentFields, reportProgress: ReportProgress) {
    super(queue, fields);
    this.#reportProgress = reportProgress;
  }

  /** Aborts when the handler should stop: the message was cancelled, its lease is lost, or the worker has handed it back. */
  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  /** Whether `signal` has aborted. */
  get cancelled(): boolean {
    return this.#controller?.signal.aborted ?? false;
  }

  /** How far an earlier delivery had come, if it has said. */
  get lastProgress(): unknown {
    return this.fields.progress;
  }

  /**
   * Says how far the work has come, with any JSON up to 4 KiB. The next delivery has that in `lastProgress`.
   *
   * The promise resolves once the server has stored the value, or has failed to answer. It need not be awaited.
   */
  readonly progress = (value: unknown): Promise<void> =>
    this.#reportProgress(this, json.encode("progress", value, PROGRESS_BYTES));

  /**
   * Has a message sent if and only if this delivery ends its job as done. So it is sent once, however often the job is
   * tried. A job may have 1,000 follow-ups, with 8 MiB in all.
   *
   * The API calls this `then`, which here would make a job pass for a promise.
   */
  followUp(...[queue, body, options]: FollowUp<Q>): void {
    const encoded = json.withField(encodeMessage({ ...options, body }), "queue", JSON.stringify(queueName(queue)));
    const bytes = this.followUpBytes + Buffer.byteLength(encoded);
    if (this.followUps.length === FOLLOW_UPS || bytes > FOLLOW_UP_BYTES) {
      throw new TooLarge(`followUp: a job may have ${FOLLOW_UPS} follow-ups, with ${FOLLOW_UP_BYTES >> 20} MiB in all`);
    }
    this.followUps.push(encoded);
    this.followUpBytes = bytes;
  }

  /** @internal */
  abort(reason: Error): void {
    (this.#controller ??= new AbortController()).abort(reason);
  }
}
