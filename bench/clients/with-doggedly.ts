/** Sends or drains with the package `doggedly`. */

import { Client, Worker } from "#doggedly";
import { AT_A_TIME, BODY, PORT, sendAll, sendAllInBatches, STEP, tally } from "./measuring.js";

const url = `http://127.0.0.1:${PORT}`;
const client = new Client({ url });

if (STEP === "send") {
  await sendAll(() => client.send("q0", BODY));
} else if (STEP === "send-batches") {
  const batch = Array.from({ length: AT_A_TIME }, () => ({ body: BODY }));
  await sendAllInBatches(() => client.sendMany("q0", batch));
} else {
  const worker = new Worker({ url, concurrency: AT_A_TIME });
  const handler = tally(() => void worker.stop());
  await worker.handle("q0", handler).run();
}
