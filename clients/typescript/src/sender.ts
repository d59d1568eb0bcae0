/**
 * Has sends share requests. Each queue has one request under way at a time, and whatever is sent meanwhile goes in the
 * next. The requests are numbered, so the queue adds nothing for a repeat.
 */

import { randomUUID } from "node:crypto";
import { asError, refused } from "./errors.js";
import type { Sent } from "./message.js";
import { type Entry, oneForEach, type Transport, TRY_TIMEOUT } from "./transport.js";

const MESSAGES_PER_REQUEST = 1000;
/** A request takes no further message beyond so many characters, of up to three bytes each. */
const LENGTH_PER_REQUEST = 8 << 20;

interface Waiting {
  encoded: string;
  since: number;
  resolve: (sent: Sent) => void;
  reject: (error: Error) => void;
}

/** The sends that wait for one queue's next request. */
class Line {
  #waiting: Waiting[] = [];
  /** Those before this have been taken. Shifting a long array each time would take quadratic time. */
  #next = 0;

  add(waiting: Waiting): void {
    this.#waiting.push(waiting);
  }

  takeWhile(isWanted: (waiting: Waiting, taken: number) => boolean): Waiting[] {
    const taken = [];
    for (let next; (next = this.#waiting[this.#next]) && isWanted(next, taken.length); this.#next += 1) {
      taken.push(next);
    }
    if (2 * this.#next >= this.#waiting.length) {
      this.#waiting = this.#waiting.slice(this.#next);
      this.#next = 0;
    }
    return taken;
  }

  takeBatch(): Waiting[] {
    let length = 0;
    return this.takeWhile(({ encoded }, taken) => {
      length += encoded.length;
      return taken === 0 || (taken < MESSAGES_PER_REQUEST && length <= LENGTH_PER_REQUEST);
    });
  }
}

export class Sender {
  readonly #transport: Transport;
  readonly #name = randomUUID();
  #lastNumber = 0;
  readonly #lines = new Map<string, Line>();

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** The queue's name has been checked. */
  send(queue: string, encoded: string): Promise<Sent> {
    return new Promise((resolve, reject) => {
      const line = this.#lines.get(queue) ?? this.#open(queue);
      line.add({ encoded, since: performance.now(), resolve, reject });
    });
  }

  #open(queue: string): Line {
    const line = new Line();
    this.#lines.set(queue, line);
    // The sends of this turn of the event loop go together, and a lone one waits for no timer.
    queueMicrotask(() => void this.#serve(queue, line));
    return line;
  }

  async #serve(queue: string, line: Line): Promise<void> {
    for (let batch = line.takeBatch(); batch.length > 0; batch = line.takeBatch()) {
      try {
        for (const [{ resolve, reject }, result] of await this.#request(queue, batch)) {
          if (result.error) {
            reject(refused(result.error));
          } else {
            resolve({ id: result.id, state: result.state, duplicate: result.duplicate, replaced: !!result.replaced });
          }
        }
      } catch (error) {
        // So do the sends fail that have waited out the whole patience behind this request.
        const overdue = performance.now() - this.#transport.patience;
        for (const { reject } of [...batch, ...line.takeWhile(({ since }) => since <= overdue)]) {
          reject(asError(error));
        }
      }
    }
    this.#lines.delete(queue);
  }

  #request(queue: string, batch: Waiting[]) {
    const request = { sender: this.#name, number: ++this.#lastNumber };
    const messages = batch.map(({ encoded }) => encoded).join(",");
    const body = (more: object) => `{"request":${JSON.stringify({ ...request, ...more })},"messages":[${messages}]}`;
    return this.#transport.make({
      method: "POST",
      path: `/v1/queues/${queue}/messages`,
      body: body({}),
      bodyOfRepeat: (age) => body({ age: age / 1000 }),
      timeout: TRY_TIMEOUT,
      read: (reply: { results: Entry<Omit<Sent, "replaced"> & Partial<Sent>>[] }) => oneForEach(batch, reply.results),
    });
  }
}
