/** What runs on the thread of `standby.ts`. */

import { parentPort, workerData } from "node:worker_threads";
import { Servers } from "../servers.js";
import { Transport } from "../transport.js";
import { extend } from "./source.js";
import type { StandbyNews, StandbySetup } from "./standby.js";

const transport = new Transport(new Servers(workerData as StandbySetup), 0);
let timer: NodeJS.Timeout | undefined;

parentPort?.on("message", ({ leases, interval }: StandbyNews) => {
  clearInterval(timer);
  if (leases.length > 0) {
    // The worker learns of a lost lease or a server's trouble by itself, once it runs again.
    timer = setInterval(() => void extend(transport, leases, Math.max(interval, 1000)).catch(() => []), 1.5 * interval);
  }
});
