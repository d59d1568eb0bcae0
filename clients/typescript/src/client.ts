import { knownOptions, queueName } from "./checks.js";
import {
  BatchError,
  type DoggedlyError,
  Invalid,
  JobCancelled,
  JobDied,
  NotFound,
  refused,
  ResultTimeout,
} from "./errors.js";
import * as json from "./json.js";
import { encodeMessage, type Message, type MessageOptions, type Sent } from "./message.js";
import type { BodyOf, QueueName, Queues } from "./queues.js";
import { MessageRecord, type RecordFields, type State } from "./record.js";
import { recordings, recordSend } from "./recording.js";
import { Sender } from "./sender.js";
import { type ServerOptions, Servers } from "./servers.js";
import { type Duration, milliseconds } from "./times.js";
import { type Entry, Transport, TRY_TIMEOUT } from "./transport.js";

const LONGEST_WAIT = 30_000;

export interface ClientOptions extends ServerOptions {
  /**
   * How long a call is repeated through a restart or a failover; by default 30 s. A client that has never reached a
   * server fails at once.
   */
  patience?: Duration | undefined;
}

export interface ResultOptions {
  /** By default it waits for ever. */
  timeout?: Duration | undefined;
  signal?: AbortSignal | undefined;
}

/** All that is given must match. */
export interface Selector {
  type?: string;
  lane?: string;
  tag?: string;
  orderKey?: string;
  dedupKey?: string;
}

/** Sends messages, and asks what became of them. Make one, and share it. It connects on first use, and needs no closing. */
export class Client<Q = Queues> {
  readonly #transport: Transport;
  readonly #sender: Sender;

  constructor(options: ClientOptions = {}) {
    knownOptions(options, ["url", "token", "patience"]);
    this.#transport = new Transport(new Servers(options), milliseconds("patience", options.patience ?? "30s"));
    this.#sender = new Sender(this.#transport);
  }

  /**
   * Sends one message, and resolves once it is on the server's disk.
   *
   * Sends that are made at the same time share a request. A repeat after a lost reply never doubles one.
   */
  send<Name extends QueueName<Q>>(queue: Name, body: BodyOf<Q, Name>, options?: MessageOptions): Promise<Sent> {
    return this.#send(queue, { ...options, body });
  }

  /** Sends any number of messages, in their order. If only some fail, `BatchError` says what became of each. */
  async sendMany<Name extends QueueName<Q>>(
    queue: Name,
    messages: Iterable<Message<BodyOf<Q, Name>>>,
  ): Promise<Sent[]> {
    const sending = Array.from(messages, (message) => this.#send(queue, message));
    const results = await Promise.all(sending.map((sent) => sent.catch((error: unknown) => error as DoggedlyError)));
    const errors = results.filter((result) => result instanceof Error);
    const [first] = errors;
    if (!first) {
      return results as Sent[];
    }
    if (errors.length === results.length && errors.every((error) => error.message === first.message)) {
      throw first;
    }
    const count = `${errors.length} of ${results.length} messages have failed`;
    throw new BatchError(`${count}; the first, at ${results.indexOf(first)}: ${first.message}`, results);
  }

  async #send(queue: string, message: Message): Promise<Sent> {
    const recording = recordings.at(-1);
    if (recording) {
      return recordSend(recording, queue, message, false);
    }
    return await this.#sender.send(queueName(queue), encodeMessage(message));
  }

  /**
   * Waits for a message to be done, and resolves to what its handler returned.
   *
   * It rejects with `JobDied`, `JobCancelled` or `ResultTimeout` otherwise. The token needs the scope `read`.
   */
  async result(queue: QueueName<Q>, id: string, options: ResultOptions = {}): Promise<unknown> {
    knownOptions(options, ["timeout", "signal"]);
    const timeout = options.timeout === undefined ? Infinity : milliseconds("timeout", options.timeout);
    const deadline = performance.now() + timeout;
    const name = `message ${id} of ${queue}`;
    for (;;) {
      const wait = Math.min(Math.max(0, deadline - performance.now()), LONGEST_WAIT);
      const record = await this.#record(queue, id, Math.ceil(wait), options.signal);
      if (record.state === "done") {
        return record.result;
      }
      if (record.state === "dead") {
        throw new JobDied(`${name} is dead (${String(record.deadReason)}): ${record.lastError ?? "no error"}`, record);
      }
      if (record.state === "cancelled") {
        throw new JobCancelled(`${name} was cancelled`, record);
      }
      if (performance.now() >= deadline) {
        throw new ResultTimeout(`${name} is still ${record.state} after ${timeout / 1000} s`, record);
      }
    }
  }

  /** A message as it is now. */
  message<Name extends QueueName<Q>>(queue: Name, id: string): Promise<MessageRecord<BodyOf<Q, Name>>> {
    return this.#record(queue, id, 0, undefined);
  }

  async #record<Body>(queue: string, id: string, wait: number, signal: AbortSignal | undefined) {
    if (/^\.*$/.test(id)) {
      throw new NotFound(`${JSON.stringify(id)} is not a message's id`); // It would lead to another route.
    }
    return this.#transport.make({
      method: "GET",
      path: `/v1/queues/${queueName(queue)}/messages/${encodeURIComponent(id)}?wait=${wait}ms`,
      timeout: TRY_TIMEOUT + wait,
      wait,
      signal,
      read: (fields: RecordFields) => new MessageRecord<Body>(queue, fields),
    });
  }

  /** Cancels messages by their ids, or by a selector such as `{ tag: "job-42" }`, and counts them. */
  async cancel(queue: QueueName<Q>, which: string | readonly string[] | Selector): Promise<number> {
    const isById = typeof which === "string" || Array.isArray(which);
    const body = isById ? { ids: [which].flat() } : selectorFields(which as Selector);
    const reply = await this.request("POST", `/v1/queues/${queueName(queue)}/cancel`, body);
    return (reply as { count: number }).count;
  }

  /** Says that an accepted message has had its effect. Resolves to the message's state. */
  async confirm(queue: QueueName<Q>, id: string): Promise<State> {
    const result = await this.#transport.make({
      method: "POST",
      path: `/v1/queues/${queueName(queue)}/confirm`,
      body: JSON.stringify({ ids: [id] }),
      timeout: TRY_TIMEOUT,
      read: ({ results }: { results: [Entry<{ state: State }>] }) => results[0],
    });
    if (result.error) {
      throw refused(result.error);
    }
    return result.state;
  }

  /** Calls any route of the HTTP API, as in `request("PUT", "/v1/queues/mail", { lease: "1m" })`. */
  async request(method: string, path: string, body?: unknown): Promise<unknown> {
    return this.#transport.make({
      method,
      path,
      body: body === undefined ? undefined : json.encode("body", body),
      timeout: method === "GET" || method === "PUT" ? TRY_TIMEOUT : undefined,
      read: (reply: unknown) => reply,
    });
  }
}

function selectorFields(selector: Selector): object {
  knownOptions(selector, ["type", "lane", "tag", "orderKey", "dedupKey"]);
  for (const [name, value] of Object.entries(selector)) {
    if (!value) {
      throw new Invalid(`${name}: it is empty, and would select messages that were not meant`);
    }
  }
  const { orderKey, dedupKey, ...others } = selector;
  return { ...others, order_key: orderKey, dedup_key: dedupKey };
}
