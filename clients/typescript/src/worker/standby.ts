/**
 * A thread that extends the worker's leases while a handler blocks the event loop. Without it, a minute of computing
 * would have every job of this worker delivered a second time.
 */

import { Worker as Thread } from "node:worker_threads";
import type { Servers } from "../servers.js";
import { encodeLease, type Holdings } from "./holdings.js";

export interface StandbySetup {
  url: string[];
  token: string | undefined;
}

/** What the thread is told. If it then hears nothing for longer than `interval`, it takes over. */
export interface StandbyNews {
  leases: string[];
  interval: number;
}

export class Standby {
  #thread: Thread | undefined;
  #hasLeases = false;

  constructor(servers: Servers, onError: (error: Error) => void) {
    const workerData: StandbySetup = { url: servers.urls(), token: servers.token() };
    const fail = (cause: unknown) => {
      this.#thread = undefined;
      const advice = "leases won't be extended while the event loop is blocked; leave doggedly out of your bundle";
      onError(new Error(advice, { cause }));
    };
    try {
      this.#thread = new Thread(new URL("./standby-thread.js", import.meta.url), { workerData, execArgv: [] });
      this.#thread.on("error", fail).unref();
    } catch (error) {
      fail(error);
    }
  }

  /** Call it before new handlers begin, and with each extension. */
  tell(holdings: Holdings): void {
    const leases = holdings.jobs.map((job) => encodeLease({ job }));
    if (leases.length > 0 || this.#hasLeases) {
      this.#thread?.postMessage({ leases, interval: holdings.interval } satisfies StandbyNews);
    }
    this.#hasLeases = leases.length > 0;
  }

  async close(): Promise<void> {
    await this.#thread?.terminate();
  }
}
