import { Content, type ContentFields } from "../content.js";
import * as json from "../json.js";

const PROGRESS_BYTES = 4 << 10;

/** Takes a note of progress. The promise resolves when the request that carries the note has ended. */
type ReportProgress = (job: Job, progress: string) => Promise<void>;

/** One delivery of a message. It may be delivered again, with the same `id`, so make the work safe to repeat. */
export class Job<Body = unknown> extends Content<Body> {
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

  /** @internal */
  abort(reason: Error): void {
    (this.#controller ??= new AbortController()).abort(reason);
  }
}
