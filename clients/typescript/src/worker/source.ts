/** The requests that a worker makes. Each is tried once on each server at most, since the worker repeats them itself. */

import type { ContentFields } from "../content.js";
import { Invalid, NotFound } from "../errors.js";
import * as json from "../json.js";
import type { Servers } from "../servers.js";
import { type Entry, oneForEach, Transport, TRY_TIMEOUT } from "../transport.js";
import { matcherOf } from "./handlers.js";
import { encodeReport, type Report } from "./reports.js";

const ENTRIES = 1000;

export type Answered<T> = [T, Entry<object>][];

export interface Claimed {
  deliveries: (ContentFields & { queue: string })[];
  answered: Answered<Report>;
}

interface Link {
  to: string;
  cause?: string;
}

interface Counts {
  ready: number;
  retrying: number;
  leased: number;
}

/** Where a worker's messages come from. */
export class Source {
  readonly #transport: Transport;
  readonly #queues: string[];
  readonly #onlyQueue: string | undefined;
  readonly #name: string;
  readonly #lanes: readonly string[] | undefined;

  constructor(servers: Servers, queues: string[], name: string, lanes: readonly string[] | undefined) {
    this.#transport = new Transport(servers, 0);
    this.#queues = queues;
    this.#onlyQueue = queues.length === 1 ? queues.find((queue) => !queue.includes("*")) : undefined;
    this.#name = name;
    this.#lanes = lanes;
    if (lanes && this.#onlyQueue === undefined) {
      throw new Invalid("lanes: they belong to one queue, and this worker has handlers for several");
    }
  }

  claim(most: number, wait: number, reports: Report[]): Promise<Claimed> {
    // A queue's own route takes lanes, and in a cluster it asks only the queue's owner.
    const only = this.#onlyQueue;
    const from = only === undefined ? { queues: this.#queues } : { lanes: this.#lanes };
    const claim = JSON.stringify({ ...from, worker: this.#name, max: Math.min(most, ENTRIES), wait: wait / 1000 });
    return this.#transport.make({
      method: "POST",
      path: `${only === undefined ? "/v1" : `/v1/queues/${only}`}/claim?json_as_text=true`,
      body: reports.length > 0 ? json.withField(claim, "settle", `[${reports.map(encodeReport).join(",")}]`) : claim,
      timeout: TRY_TIMEOUT + wait,
      read: ({ messages, results = [] }: { messages: Claimed["deliveries"]; results?: Entry<object>[] }) => {
        for (const delivery of messages) {
          delivery.queue = only ?? delivery.queue;
        }
        return { deliveries: messages, answered: oneForEach(reports, results) };
      },
    });
  }

  settle(reports: Report[]): Promise<Answered<Report>> {
    return this.#transport.make({
      method: "POST",
      path: "/v1/settle",
      body: `{"results":[${reports.map(encodeReport).join(",")}]}`,
      timeout: TRY_TIMEOUT,
      read: ({ results }: { results: Entry<object>[] }) => oneForEach(reports, results),
    });
  }

  extend(leases: string[], timeout: number): Promise<Entry<object>[]> {
    return extend(this.#transport, leases, timeout);
  }

  /** Whether nothing is on its way, ready, retrying or leased, but for those `passedOver`, each given as "QUEUE ID". */
  async isDrained(passedOver: ReadonlySet<string>): Promise<boolean> {
    // A follow-up may move from a queue that has yet to be looked at to one that has been. The second look finds it.
    return !(await this.#isAnyBusy(passedOver)) && !(await this.#isAnyBusy(passedOver));
  }

  async #isAnyBusy(passedOver: ReadonlySet<string>): Promise<boolean> {
    const queues = await this.#queueNames();
    for (const queue of queues) {
      try {
        if ((await this.#hasWork(queue, passedOver)) || (await this.#sendsFollowUps(queue, queues))) {
          return true;
        }
      } catch (error) {
        if (!(error instanceof NotFound)) {
          throw error;
        }
      }
    }
    return false;
  }

  /** Whether anything is on its way from this queue, unless it is held up in front of one that is not `served`. */
  async #sendsFollowUps(queue: string, served: ReadonlySet<string>): Promise<boolean> {
    const { transfers_waiting } = (await this.#get(`/v1/queues/${queue}`)) as { transfers_waiting?: number };
    if (!transfers_waiting) {
      return false;
    }
    const { outgoing } = (await this.#get(`/v1/queues/${queue}/transfers`)) as { outgoing: Link[] };
    return outgoing.some(({ to, cause }) => cause === undefined || served.has(to));
  }

  async #hasWork(queue: string, passedOver: ReadonlySet<string>): Promise<boolean> {
    const counts = await this.#countsOf(queue);
    if (counts.some(({ ready, leased }) => ready + leased > 0)) {
      return true;
    }
    const retrying = counts.reduce((sum, each) => sum + each.retrying, 0);
    if (retrying === 0 || retrying > passedOver.size) {
      return retrying > 0;
    }
    // Other workers may have ended those that this one passed over, so their number proves nothing.
    const filter = { state: "retrying", preview: "0" };
    const records = await this.#allPages<{ id: string }>(`/v1/queues/${queue}/messages`, "messages", filter);
    return retrying > records.filter(({ id }) => passedOver.has(`${queue} ${id}`)).length;
  }

  async #queueNames(): Promise<Set<string>> {
    const names = this.#queues.filter((queue) => !queue.includes("*"));
    if (names.length < this.#queues.length) {
      const matchers = this.#queues.map(matcherOf);
      for (const { name, sink } of await this.#allPages<{ name: string; sink?: object }>("/v1/queues", "queues")) {
        if (!sink && matchers.some((matcher) => matcher.test(name))) {
          names.push(name);
        }
      }
    }
    return new Set(names);
  }

  async #countsOf(queue: string): Promise<Counts[]> {
    const served = this.#lanes;
    if (!served) {
      return [((await this.#get(`/v1/queues/${queue}`)) as { counts: Counts }).counts];
    }
    const lanes = await this.#allPages<{ lane: string; counts: Counts }>(`/v1/queues/${queue}/lanes`, "lanes");
    return lanes.filter(({ lane }) => served.includes(lane)).map(({ counts }) => counts);
  }

  async #allPages<T>(path: string, field: string, filter: Record<string, string> = {}): Promise<T[]> {
    const entries: T[] = [];
    let cursor: string | undefined;
    do {
      const query = new URLSearchParams({ ...filter, limit: String(ENTRIES), ...(cursor !== undefined && { cursor }) });
      const page = (await this.#get(`${path}?${query.toString()}`)) as Record<string, unknown>;
      entries.push(...(page[field] as T[]));
      cursor = page.cursor as string | undefined;
    } while (cursor !== undefined);
    return entries;
  }

  #get(path: string): Promise<unknown> {
    return this.#transport.make({ method: "GET", path, timeout: TRY_TIMEOUT, read: (reply: unknown) => reply });
  }
}

/** Each lease is JSON already. */
export async function extend(transport: Transport, leases: string[], timeout: number): Promise<Entry<object>[]> {
  const results = [];
  for (let start = 0; start < leases.length; start += ENTRIES) {
    const part = leases.slice(start, start + ENTRIES);
    const answered = await transport.make({
      method: "POST",
      path: "/v1/extend",
      body: `{"leases":[${part.join(",")}]}`,
      timeout,
      read: (reply: { results: Entry<object>[] }) => oneForEach(part, reply.results),
    });
    results.push(...answered.map(([, result]) => result));
  }
  return results;
}
