/** The worker as its users see it. Those for Python and Rust follow the same rules, which the manual states. */

import { hostname } from "node:os";
import { knownOptions, wholeNumber } from "../checks.js";
import { DoggedlyError, Invalid } from "../errors.js";
import type { BodyOf, QueueName, Queues } from "../queues.js";
import { type ServerOptions, Servers } from "../servers.js";
import { type Duration, milliseconds } from "../times.js";
import { type Handler, Handlers } from "./handlers.js";
import type { Job } from "./job.js";
import { Run } from "./run.js";
import { onStopSignals } from "./signals.js";
import { Source } from "./source.js";
import { Standby } from "./standby.js";

export interface WorkerOptions extends ServerOptions {
  /** How many handlers run at once; by default 1. The worker holds no more messages than that. */
  concurrency?: number | undefined;
  /** Once it is stopped, how long handlers may go on before their messages are handed back; by default 20 s. */
  grace?: Duration | undefined;
  /** For histories and pools. By default the host's name and the process's id. */
  name?: string | undefined;
  /** Take from these lanes only. The worker must then have one queue. */
  lanes?: readonly string[] | undefined;
  /** Gets each failure of a handler, and each trouble after which the worker goes on. By default they are printed. */
  onError?: ((error: Error, job?: Job) => void) | undefined;
}

export interface RunOptions {
  /** Resolve once nothing is ready, retrying, leased or on its way. The token then needs the scope `read` too. */
  drain?: boolean | undefined;
  /** Serve only these, of the queues that have handlers. */
  queues?: readonly string[] | undefined;
  /** With `false`, SIGTERM and SIGINT are left to the program, which then calls `stop`. */
  signals?: boolean | undefined;
}

/** Runs a handler for each message of some queues. */
export class Worker<Q = Queues> {
  readonly #options: WorkerOptions;
  readonly #servers: Servers;
  readonly #concurrency: number;
  readonly #grace: number;
  readonly #handlers = new Handlers();
  #current: { run: Run; ended: Promise<void> } | undefined;

  constructor(options: WorkerOptions = {}) {
    knownOptions(options, ["url", "token", "concurrency", "grace", "name", "lanes", "onError"]);
    this.#options = options;
    this.#servers = new Servers(options);
    this.#concurrency = wholeNumber("concurrency", options.concurrency ?? 1, 1, 1_000_000);
    this.#grace = milliseconds("grace", options.grace ?? "20s");
  }

  /**
   * Has a function handle a queue's messages of one `type`, or else all for which there is no other handler.
   * `queue` may be a pattern such as `"img-*"`.
   */
  handle<Name extends QueueName<Q>>(
    queue: Name,
    handler: Handler<BodyOf<Q, Name>, Q>,
    options?: { type?: string },
  ): this;
  handle<Name extends QueueName<Q>>(
    queue: Name,
    options: { type?: string },
    handler: Handler<BodyOf<Q, Name>, Q>,
  ): this;
  handle(queue: string, second: unknown, third?: unknown): this {
    const [handler, options = {}] = typeof second === "function" ? [second, third] : [third, second];
    if (typeof handler !== "function" || typeof options !== "object" || options === null) {
      throw new Invalid('handler: give a function, as in worker.handle("mail", { type: "welcome" }, async (job) => …)');
    }
    knownOptions(options, ["type"]);
    this.#handlers.add(queue, (options as { type?: string }).type, handler as Handler);
    return this;
  }

  /**
   * Works until SIGTERM, SIGINT or `stop`, through restarts of the server. A second signal ends the grace.
   *
   * It rejects if the first claim reaches no server, or if the server refuses a request for good.
   */
  async run(options: RunOptions = {}): Promise<void> {
    knownOptions(options, ["drain", "queues", "signals"]);
    if (this.#current) {
      throw new Invalid("this worker is running already");
    }
    const { name = `${hostname()}-${process.pid}`, lanes } = this.#options;
    const source = new Source(this.#servers, this.#handlers.toServe(options.queues), name, lanes);
    const standby = new Standby(this.#servers, this.#onError);
    const run = new Run({
      source,
      standby,
      handlers: this.#handlers,
      concurrency: this.#concurrency,
      grace: this.#grace,
      drain: options.drain ?? false,
      onError: this.#onError,
    });
    const stopListening =
      options.signals === false ? undefined : onStopSignals(run.stop.bind(run), run.stop.bind(run, 0));
    const ended = run.run().finally(async () => {
      stopListening?.();
      await standby.close();
      this.#current = undefined;
    });
    this.#current = { run, ended };
    await ended;
  }

  /** Has the run end, and resolves once it has. A handler may call this, but must not await it. */
  async stop(): Promise<void> {
    this.#current?.run.stop();
    await this.#current?.ended.catch(() => undefined); // The error is for the caller of `run`.
  }

  readonly #onError = (error: Error, job?: Job): void => {
    try {
      (this.#options.onError ?? print)(error, job);
    } catch (thrown) {
      console.error("doggedly: onError has thrown:", thrown);
    }
  };
}

function print(error: Error, job?: Job): void {
  const about = job ? `doggedly: message ${job.id} of ${job.queue}:` : "doggedly:";
  console.error(about, job && !(error instanceof DoggedlyError) ? error : error.message);
}
