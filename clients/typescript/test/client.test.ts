import assert from "node:assert/strict";
import { test } from "node:test";
import * as doggedly from "doggedly";
import { Client, type Message, Worker } from "doggedly";
import { job, record, startServer } from "doggedly/testing";
import { freePort, jobsOf, mockFor, serverFor } from "./setting.js";

test("a body arrives as it was sent", async (t) => {
  const { client } = await serverFor(t);
  const json = { big: 2n ** 80n, small: -(2n ** 53n) - 1n, safe: 2 ** 53 - 1, text: 'a "12345678901234567890\\' };
  const bodies = [json, "text", '{"looks like": "JSON"}', Buffer.from([255, 0]), Buffer.from("text"), 7, null, ""];
  await client.sendMany(
    "q",
    bodies.map((body) => ({ body })),
  );
  const jobs = await jobsOf("q");
  assert.deepEqual(
    jobs.map(({ body }) => body),
    bodies,
  );
  assert.match(String(jobs[0]?.raw), /^{"big":1208925819614629174706176,"small":-9007199254740993,/);
});

test("every option reaches the server", async (t) => {
  const { client } = await serverFor(t);
  const same = { type: "t", lane: "l", tag: "g", priority: -3, headers: { a: "b" }, weight: 2, size: 9 };
  const times = { runAt: new Date("2100-01-01Z"), expiresAt: "2101-01-01T01:00:00+01:00" };
  const { id } = await client.send("q", 1, {
    ...same,
    ...times,
    orderKey: "o",
    dedupKey: "d",
    maxFailures: "unlimited",
  });
  const { fields } = await client.message("q", id);
  assert.deepEqual(fields, {
    ...fields,
    ...same,
    order_key: "o",
    max_failures: "unlimited",
    run_at: "2100-01-01T00:00:00Z",
    expires_at: "2101-01-01T00:00:00Z",
  });

  const replacing = await client.send("q", 2, { dedupKey: "d", onDuplicate: "replace", delay: 90_000 });
  assert.deepEqual(replacing, { id, state: "scheduled", duplicate: true, replaced: true });
  const replaced = (await client.message("q", id)).fields;
  assert.equal(Math.round((Date.parse(String(replaced.due_at)) - Date.parse(String(replaced.created_at))) / 1000), 90);
  await assert.rejects(client.cancel("q", { tag: undefined as never }), /tag: it is empty/);
  await assert.rejects(client.cancel("q", {}), doggedly.Invalid);
  assert.equal(await client.cancel("q", { dedupKey: "d" }), 1);
});

test("a bad message is named before any server is asked", async () => {
  const client = new Client({ url: `127.0.0.1:${await freePort()}` });
  const circular: unknown[] = [];
  circular.push(circular);
  const cases: [object, RegExp][] = [
    [{ body: undefined }, /body: it can't be JSON: it is undefined/],
    [{ body: { price: NaN } }, /body: it can't be JSON: "price" is NaN/],
    [{ body: { seen: new Set([1]) } }, /"seen" is a Set/],
    [{ body: { user: Promise.resolve() } }, /"user" is a Promise/],
    [{ body: circular }, /circular/],
    [{ to: "ada" }, /body: a message has one/],
    [{ body: 1, dedup_key: "k" }, /dedup_key: no such option/],
    [{ body: 1, priority: 11 }, /priority: 11 is not a whole number between -10 and 10/],
    [{ body: 1, tag: 7 }, /tag: 7 is not a string/],
    [{ body: 1, delay: "soon" }, /delay: 'soon' is not a duration/],
    [{ body: 1, runAt: "2030-01-01T00:00" }, /runAt: .* a time with its zone/],
    [{ body: 1, onDuplicate: "replace" }, /replace needs a dedupKey/],
    [{ body: 1, headers: { a: "b\r\nc: d" } }, /headers.a: it is not text on one line/],
  ];
  for (const [message, words] of cases) {
    await assert.rejects(client.sendMany("q", [message as Message]), { name: "Invalid", message: words });
  }
  await assert.rejects(client.send("a/b", 1), /queue: 'a\/b' is not a queue name/);
});

test("each message of a batch gets its own result", async (t) => {
  const { client } = await serverFor(t, { config: "[queues.q.limits]\nmessages = 2" });
  const bodies = ["first", "x".repeat(2 ** 20 + 1), "\ud800", NaN, "second", "too many"];
  const error: unknown = await client
    .sendMany(
      "q",
      bodies.map((body) => ({ body })),
    )
    .catch((thrown: unknown) => thrown);
  assert.ok(error instanceof doggedly.BatchError);
  assert.deepEqual(
    error.results.map((result) => result.constructor),
    [Object, doggedly.TooLarge, doggedly.Invalid, doggedly.Invalid, Object, doggedly.QueueFull],
  );
  assert.deepEqual(
    (await jobsOf("q")).map(({ body }) => body),
    ["first", "second"],
  );
});

test("more messages and more bytes than one request takes keep their order", async (t) => {
  const { client } = await serverFor(t);
  const messages = Array.from({ length: 2534 }, (_, number) => ({
    body: number < 2500 ? number : "€".repeat(340_000),
  }));
  const sent = await client.sendMany("q", messages);
  assert.deepEqual(
    sent.map(({ id }) => parseInt(id.split("-")[1] ?? "", 16)),
    [...messages.keys()],
  );
});

test("a wrong token or no server says so", async (t) => {
  const nobody = new Client({ url: `http://127.0.0.1:${await freePort()}` });
  await assert.rejects(nobody.send("q", 1), { name: "Unreachable", message: /no server answers at .*ECONNREFUSED/ });
  assert.throws(() => new Client({ url: "http://user:secret@127.0.0.1" }), { message: /^url: (?!.*secret)/ });
  const { url } = await serverFor(t, { config: "[[tokens]]\ntoken = 'a-token-for-sending'\nscopes = ['send']" });
  await assert.rejects(new Client({ url, token: "wrong" }).send("q", 1), doggedly.Unauthorized);
  const sender = new Client({ url, token: "a-token-for-sending\n" });
  await assert.rejects(sender.result("q", (await sender.send("q", 1)).id), doggedly.Forbidden);
});

test("what is no Doggedly is told apart from a later one", async (t) => {
  const replies: Record<string, [number, string]> = {
    page: [200, "<html>"],
    other: [404, '{"error": "no such page"}'],
    later: [200, '{"results": [{"id": "1", "state": "parked", "duplicate": false, "new": 1}]}'],
    frozen: [409, '{"error": {"code": "frozen", "message": "not now"}}'],
  };
  const url = await mockFor(t, (request, _, response) => {
    const [status, body] = replies[request.url?.split("/")[3] ?? ""] ?? [];
    response.writeHead(status ?? 500).end(body);
  });
  const client = new Client({ url });
  await assert.rejects(client.send("page", 1), doggedly.UnexpectedReply);
  await assert.rejects(client.send("other", 1), doggedly.UnexpectedReply);
  assert.equal((await client.send("later", 1)).state, "parked");
  await assert.rejects(client.send("frozen", 1), { name: "Refused", code: "frozen" });
});

test("a send that may have been stored never ends as one that was not", async (t) => {
  const requests: { age?: number }[] = [];
  const url = await mockFor(t, (_, body, response) => {
    requests.push((JSON.parse(body) as { request: object }).request);
    const forgotten = '{"error": {"code": "conflict", "message": "forgotten"}}';
    return requests.length === 1 ? response.destroy() : response.writeHead(409).end(forgotten);
  });
  await assert.rejects(new Client({ url }).send("q", 1), doggedly.Interrupted);
  assert.deepEqual(requests[1], { ...requests[0], age: requests[1]?.age ?? "an age" });
});

test("a result is given, or the error says why there is none", async (t) => {
  const { client } = await serverFor(t);
  const send = async (body: string, delay = 0) => (await client.send("q", body, { delay })).id;
  const [done, dead, cancelled, waiting] = [await send("ok"), await send("no"), await send(""), await send("", 1e6)];
  await client.cancel("q", cancelled);
  const result = client.result("q", done, { timeout: "1m" });
  const worker = new Worker().handle("q", ({ body }) => {
    if (body === "no") {
      throw new doggedly.Rejected("no such mailbox");
    }
    return { big: 2n ** 70n };
  });
  await worker.run({ drain: true });
  assert.deepEqual(await result, { big: 2n ** 70n });
  await assert.rejects(client.result("q", dead), { name: "JobDied", message: /\(rejected\): no such mailbox/ });
  await assert.rejects(client.result("q", cancelled), doggedly.JobCancelled);
  await assert.rejects(client.result("q", waiting, { timeout: 10 }), doggedly.ResultTimeout);
  await assert.rejects(client.result("q", waiting, { signal: AbortSignal.timeout(10) }), { name: "TimeoutError" });
  await assert.rejects(client.result("q", ".."), doggedly.NotFound);
});

test("a recording has what would have been sent, and a made-up job can be handled", async () => {
  const recording = record();
  const body = { at: new Date(0) };
  await new Client().send("a", body, { type: "t" });
  await doggedly.outbox.send({ query: () => assert.fail() }, "b", "text");
  await assert.rejects(new Client().send("a", 1, { priority: 11 }), doggedly.Invalid);
  recording.stop();
  assert.deepEqual(recording.messages, [
    { queue: "a", body: { at: "1970-01-01T00:00:00.000Z" }, type: "t", byOutbox: false },
    { queue: "b", body: "text", byOutbox: true },
  ]);

  const madeUp = job({ to: "ada" }, { type: "welcome", deliveries: 2 });
  await madeUp.progress(50);
  assert.deepEqual([madeUp.body.to, madeUp.type, madeUp.deliveries, madeUp.lastProgress], ["ada", "welcome", 2, 50]);
});

test("a server that does not start says why", async () => {
  await assert.rejects(startServer({ config: "nonsense = 1" }), /unknown field `nonsense`/);
});
