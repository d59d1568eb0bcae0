/** Each library has a real transaction that commits, and one that is rolled back. */

import assert from "node:assert/strict";
import { after, test, type TestContext } from "node:test";
import { PrismaPg } from "@prisma/adapter-pg";
import { PrismaClient } from "@prisma/client";
import { Invalid, type MessageOptions, outbox, type Transaction } from "doggedly";
import pg from "pg";
import postgres from "postgres";
import { jobsOf, serverFor, startPostgres, until } from "./setting.js";

const database = await startPostgres();
const admin = new pg.Pool({ connectionString: database.url });
after(async () => {
  await admin.end();
  await database.stop();
});

/** With all that one driver or another reads as a parameter or a quote. */
const BODIES = [{ n: 2n ** 80n, nul: "\0" }, "100% :name $1 ? ' \\ é", Buffer.from([255, 0]), null];
const UNDO = new Error("undo");

async function sweeping(t: TestContext) {
  await admin.query("DROP SCHEMA IF EXISTS doggedly CASCADE");
  const server = await serverFor(t, { outbox: database.url });
  await until(
    async () => (await admin.query("SELECT WHERE to_regclass('doggedly.outbox') IS NOT NULL")).rowCount === 1,
  );
  return server;
}

async function swept(): Promise<void> {
  const waiting = "SELECT FROM doggedly.outbox UNION ALL SELECT FROM doggedly.outbox_cancels";
  await until(async () => (await admin.query(waiting)).rowCount === 0);
  assert.deepEqual((await admin.query("SELECT error FROM doggedly.outbox_dead")).rows, []);
}

async function bodiesOf(queue: string): Promise<unknown[]> {
  await swept();
  return (await jobsOf(queue)).map(({ body }) => body);
}

function prismaFor(t: TestContext): PrismaClient {
  const prisma = new PrismaClient({ adapter: new PrismaPg({ connectionString: database.url }) });
  t.after(() => prisma.$disconnect());
  return prisma;
}

type InTransaction = (t: TestContext, work: (tx: Transaction) => Promise<void>) => Promise<unknown>;

const LIBRARIES: Record<string, InTransaction> = {
  async "node-postgres"(_, work) {
    const client = await admin.connect();
    try {
      await client.query("BEGIN");
      await work(client);
      await client.query("COMMIT");
    } finally {
      await client.query("ROLLBACK");
      client.release();
    }
  },
  async "postgres.js"(t, work) {
    const sql = postgres(database.url);
    t.after(() => sql.end());
    await sql.begin((tx) => work(tx));
  },
  Prisma: (t, work) => prismaFor(t).$transaction((tx) => work(tx), { maxWait: 60_000, timeout: 60_000 }),
};

for (const [name, inTransaction] of Object.entries(LIBRARIES)) {
  test(`with ${name}, messages go if and only if the transaction commits`, async (t) => {
    await sweeping(t);
    const work = async (tx: Transaction) => {
      await outbox.send(tx, "q", "cancelled", { tag: "$1" });
      await outbox.cancel(tx, "q", "$1");
      // A mistake runs no statement, so the transaction goes on.
      await assert.rejects(async () => outbox.sendMany(tx, "q", [{ body: "with it" }, { body: "\0" }]), Invalid);
      await outbox.sendMany(tx, "q", []);
      await outbox.sendMany(
        tx,
        "q",
        BODIES.map((body) => ({ body })),
      );
    };
    await assert.rejects(
      inTransaction(t, (tx) => work(tx).then(() => Promise.reject(UNDO))),
      UNDO,
    );
    await inTransaction(t, work);
    assert.deepEqual(await bodiesOf("q"), BODIES);
  });
}

test("a send may stand in the list of a transaction of Prisma", async (t) => {
  await sweeping(t);
  await admin.query('CREATE TABLE "Order" (id integer PRIMARY KEY)');
  const prisma = prismaFor(t);
  const order = (body: string) =>
    prisma.$transaction([outbox.send(prisma, "q", body), prisma.order.create({ data: { id: 7 } })]);
  await order("first");
  await assert.rejects(order("the same id again"), /Unique constraint/);
  assert.deepEqual(await bodiesOf("q"), ["first"]);
});

test("every option means what it does over HTTP", async (t) => {
  const { client } = await sweeping(t);
  const options: Required<Omit<MessageOptions, "delay">> = {
    ...{ type: "t", lane: "l", orderKey: "o", dedupKey: "d", tag: "g", onDuplicate: "replace", headers: { a: "b" } },
    ...{ priority: -3, maxFailures: 2, weight: 2, size: 2 ** 40 },
    ...{ runAt: new Date("2100-01-01Z"), expiresAt: new Date("2100-01-02Z") },
  };
  await client.send("direct", "x", options);
  await outbox.send(admin, "swept", "x", options);
  await outbox.send(admin, "delayed", "x", { delay: "1d", maxFailures: "unlimited" });
  await swept();
  const only = async (queue: string) => {
    const { messages } = (await client.request("GET", `/v1/queues/${queue}/messages`)) as {
      messages: [{ state: string }];
    };
    return { ...messages[0], id: "", created_at: "" };
  };
  assert.deepEqual(await only("swept"), await only("direct"));
  assert.equal((await only("delayed")).state, "scheduled");
  await assert.rejects(
    outbox.send({} as { query: () => Promise<void> }, "q", 1),
    /no transaction of node-postgres, postgres.js or Prisma/,
  );
});
