/** Which function handles which message. */

import { queueName } from "../checks.js";
import { Invalid } from "../errors.js";
import type { Queues } from "../queues.js";
import type { Job } from "./job.js";

/** What it returns is the message's result, and an error fails the delivery. */
export type Handler<Body = unknown, Q = Queues> = (job: Job<Body, Q>) => unknown;

interface OfQueue {
  nameOrPattern: string;
  matcher: RegExp;
  /** `undefined` stands for every other type. */
  byType: Map<string | undefined, Handler>;
}

/** `*` is the only wildcard. */
export function matcherOf(nameOrPattern: string): RegExp {
  return new RegExp(`^${nameOrPattern.replaceAll(".", "\\.").replaceAll("*", ".*")}$`);
}

export class Handlers {
  readonly #table = new Map<string, OfQueue>();
  /** The longest first, so that the most specific one wins. */
  readonly #patterns: OfQueue[] = [];

  add(nameOrPattern: string, type: string | undefined, handler: Handler): void {
    queueName(typeof nameOrPattern === "string" ? nameOrPattern.replaceAll("*", "x") : nameOrPattern);
    let entry = this.#table.get(nameOrPattern);
    if (!entry) {
      entry = { nameOrPattern, matcher: matcherOf(nameOrPattern), byType: new Map() };
      this.#table.set(nameOrPattern, entry);
      if (nameOrPattern.includes("*")) {
        this.#patterns.push(entry);
        this.#patterns.sort((one, other) => other.nameOrPattern.length - one.nameOrPattern.length);
      }
    }
    if (entry.byType.has(type)) {
      const which = type === undefined ? "all types" : JSON.stringify(type);
      throw new Invalid(`queue "${nameOrPattern}" has a handler for ${which} already`);
    }
    entry.byType.set(type, handler);
  }

  /** The names and patterns to claim from: all, or those that are chosen. */
  toServe(chosen: readonly string[] | undefined): string[] {
    const known = [...this.#table.values()];
    if (known.length === 0) {
      throw new Invalid("this worker has no handler; call handle before run");
    }
    const unknown = chosen?.find((queue) => !known.some(({ matcher }) => matcher.test(queue)));
    if (unknown !== undefined) {
      throw new Invalid(`queues: this worker has no handler for "${unknown}"`);
    }
    return [...(chosen ?? this.#table.keys())];
  }

  find(job: Job): Handler | undefined {
    const under = (entry?: OfQueue) => entry?.byType.get(job.type) ?? entry?.byType.get(undefined);
    return (
      under(this.#table.get(job.queue)) ??
      under(this.#patterns.find((entry) => entry.matcher.test(job.queue) && under(entry)))
    );
  }
}
