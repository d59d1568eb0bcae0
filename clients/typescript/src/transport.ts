/** Makes a call: on which server, how often, and what its reply means. */

import { setTimeout as sleep } from "node:timers/promises";
import { Conflict, DoggedlyError, Interrupted, type Refusal, refused, UnexpectedReply, Unreachable } from "./errors.js";
import { exchange, type Response } from "./http.js";
import * as json from "./json.js";
import type { Servers } from "./servers.js";

/** How long one try may take, beyond any wait that it asks for. The next try goes to another node. */
export const TRY_TIMEOUT = 10_000;
const RETRY_AFTER = 200;

export interface Call<T> {
  method: string;
  path: string;
  body?: string | undefined;
  /** For a numbered send: makes the body of a repeat, given the milliseconds since the first try. */
  bodyOfRepeat?: (age: number) => string;
  /** `undefined` for a call whose work has no bound, and which must not be made twice. */
  timeout: number | undefined;
  /** How long the server may hold its reply back, which uses up none of the client's patience. */
  wait?: number;
  signal?: AbortSignal | undefined;
  /** Makes the caller's result of the reply's JSON, and throws if that is not as it should be. */
  read: (reply: never) => T;
}

/** One entry of a batch's reply. */
export type Entry<T> = (T & { error?: undefined }) | { error: Refusal };

export class Transport {
  constructor(
    readonly servers: Servers,
    /** For how many milliseconds a call is repeated. */
    readonly patience: number,
  ) {}

  async make<T>(call: Call<T>): Promise<T> {
    const { method, path, timeout, wait = 0, signal } = call;
    const began = performance.now();
    let withoutConnection = 0;
    /** The error of the last try that may have had an effect. */
    let lostReply: DoggedlyError | undefined;
    for (;;) {
      const server = this.servers.current();
      const body = lostReply && call.bodyOfRepeat ? call.bodyOfRepeat(performance.now() - began) : call.body;
      try {
        const response = await exchange({ server, method, path, token: this.servers.token(), body, timeout, signal });
        this.servers.wasReached = true;
        const result = read(server, response, call, this.servers.hasAnswered);
        this.servers.hasAnswered = true;
        return result;
      } catch (error) {
        signal?.throwIfAborted();
        if (!(error instanceof DoggedlyError) || !error.isPassing) {
          // A queue that refuses a repeat can't tell whether it has had the first try.
          throw error instanceof Conflict && lostReply && call.bodyOfRepeat ? lostReply : error;
        }
        this.servers.leave(server);
        if (error instanceof Unreachable) {
          withoutConnection += 1;
          if (withoutConnection % this.servers.urls().length !== 0) {
            continue;
          }
        } else {
          this.servers.wasReached = true;
          lostReply = error;
        }
        const mayRepeat = error instanceof Unreachable ? this.servers.wasReached : timeout !== undefined;
        if (!mayRepeat || performance.now() - began >= this.patience + wait) {
          // The caller must not take the last try's error for proof that nothing has happened.
          throw lostReply ?? error;
        }
      }
      await sleep(RETRY_AFTER);
    }
  }
}

function read<T>(server: string, { status, text }: Response, call: Call<T>, hasAnswered: boolean): T {
  let refusal;
  try {
    const reply = json.decode(text);
    if (status === 200) {
      return call.read(reply as never);
    }
    const { error } = reply as { error: Refusal };
    refusal = refused({ code: error.code.valueOf(), message: error.message });
  } catch (cause) {
    // A proxy answers so in front of a server that is restarting.
    if ([502, 503, 504].includes(status) || (hasAnswered && ([404, 408, 429].includes(status) || status >= 500))) {
      throw new Interrupted(`no whole reply came from ${server}: HTTP ${status}`);
    }
    throw new UnexpectedReply(`what answers at ${server} doesn't look like Doggedly: HTTP ${status}`, { cause });
  }
  refusal.isPassing = [429, 502, 503, 504, 507].includes(status);
  throw refusal;
}

/** Pairs the entries of a request with their results. */
export function oneForEach<E, R>(entries: readonly E[], results: readonly R[]): [E, R][] {
  if (results.length !== entries.length) {
    throw new Error(`${results.length} results for ${entries.length} entries`);
  }
  return results.map((result, place) => [entries[place] as E, result]);
}
