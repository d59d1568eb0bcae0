/** Compiled by itself and never run. Each `@ts-expect-error` fails the build if its line is accepted. */

import { Client, type Job, outbox, type Transaction, Worker } from "doggedly";

declare module "doggedly" {
  interface Queues {
    mail: { to: string };
    [name: `img-${string}`]: Uint8Array;
  }
}

declare const tx: Transaction;
const client = new Client();

await client.send("mail", { to: "ada" });
await client.send("img-large", Buffer.alloc(1));
await outbox.send(tx, "mail", { to: "ada" });
new Worker().handle("mail", (job) => job.body.to.length).handle("img-*", (job) => job.body.byteLength);

new Worker().handle("mail", (job) => {
  job.followUp("img-small", Buffer.alloc(1), { delay: "1s" });
  // @ts-expect-error The body is of another queue.
  job.followUp("mail", Buffer.alloc(1));
});

// @ts-expect-error There is no such queue.
await client.send("male", { to: "ada" });
// @ts-expect-error The body is of another queue.
await client.sendMany("mail", [{ body: Buffer.alloc(1) }]);
// @ts-expect-error The body lacks a field.
await outbox.send(tx, "mail", {});
// @ts-expect-error The body has no such field.
new Worker().handle("mail", (job): unknown => job.body.from);

interface Own {
  count: number;
}

await new Client<Own>().send("count", 1);
// @ts-expect-error It is no number.
await outbox.typed<Own>().send(tx, "count", "1");
new Worker<Own>().handle("count", (job) => {
  job.followUp("count", job.body + 1);
  // @ts-expect-error There is no such queue.
  job.followUp("mail", 1);
});
// A handler that knows nothing of those queues still fits.
new Worker().handle("mail", (job: Job) => job.id);
