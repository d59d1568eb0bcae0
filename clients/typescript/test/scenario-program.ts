/** TypeScript's part in the scenarios that all clients share. `crates/doggedly/tests/product/clients` says what it must do. */

import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, type Job, Worker } from "doggedly";

async function handle(job: Job): Promise<void> {
  appendFileSync("started", `${job.id}\n`);
  if (job.body === "fail") {
    throw new Error("it went wrong");
  }
  while (job.body === "spin" && !existsSync("release")) {
    // It blocks the event loop.
  }
  while (job.body === "stuck" || (job.body === "hold" && !existsSync("release"))) {
    await sleep(10, undefined, { signal: job.signal });
  }
}

const [command, count, grace, until] = process.argv.slice(2);
if (command === "send") {
  const client = new Client();
  const sent = await Promise.all(Array.from({ length: Number(count) }, (_, number) => client.send("a", number)));
  console.log(sent.map(({ id }) => id).join("\n"));
} else {
  const worker = new Worker({ concurrency: Number(count), grace });
  worker.handle("a", { type: "known" }, handle).handle("b", handle, { type: "known" });
  await worker.run({ drain: until === "drained" });
}
