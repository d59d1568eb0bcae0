/** Sends or drains with BullMQ on Redis. It keeps no completed jobs, as Doggedly keeps none here. */

import { Queue, Worker } from "bullmq";
import { AT_A_TIME, BODY, PORT, sendAll, sendAllInBatches, STEP, tally } from "./measuring.js";

const connection = { host: "127.0.0.1", port: PORT };
const queue = new Queue("q0", { connection, defaultJobOptions: { removeOnComplete: true } });
await queue.waitUntilReady();

if (STEP === "send") {
  await sendAll(() => queue.add("nothing", BODY));
} else if (STEP === "send-batches") {
  const batch = Array.from({ length: AT_A_TIME }, () => ({ name: "nothing", data: BODY }));
  await sendAllInBatches(() => queue.addBulk(batch));
} else {
  const handler = tally(() => void worker.close());
  const worker = new Worker("q0", handler, { connection, concurrency: AT_A_TIME });
}
await queue.close();
