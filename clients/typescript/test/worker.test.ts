/** What is particular to TypeScript. The scenarios that all clients share are in `crates/doggedly/tests/product/clients`. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { ACCEPTED, Busy, Contended, Failed, NotReady, Rejected, TooLarge, Worker } from "doggedly";
import { followUps, job } from "doggedly/testing";
import { jobsOf, serverFor, until } from "./setting.js";

function fail(thrown: unknown): never {
  throw thrown;
}

test("each way that a handler ends has its outcome, and none ends the worker", async (t) => {
  const { client } = await serverFor(t, { config: "[queues.q]\nmax_failures = 1" });
  const withToken = Object.assign(new Error("outer", { cause: new TypeError("inner") }), { token: "secret" });
  const cases: [() => unknown, string, RegExp][] = [
    [() => undefined, "done", /^$/],
    [() => fail(withToken), "failed", /^Error: outer\n {4}at (?!.*secret).*Caused by: TypeError: inner/s],
    [() => Promise.reject(new Error("\ud800".padEnd(40_000_000))), "failed", /^Error: �/],
    [() => fail(null), "failed", /^null$/],
    [() => new Map(), "failed", /^Invalid: result: it can't be JSON: it is a Map/],
    [() => "x".repeat(64 << 10), "failed", /^TooLarge: result: 65538 bytes of JSON is more than the limit of 64 KiB/],
    [() => fail(new Rejected("never")), "rejected", /^never$/],
    [() => fail(new NotReady({ retryAfter: "1h" })), "not_ready", /^$/],
    [() => fail(new Busy("slow down", { retryAfter: 3_600_000 })), "busy", /^slow down$/],
    [() => fail(new Contended()), "contended", /^$/],
    [() => ACCEPTED, "accepted", /^$/],
  ];
  const logged: Error[] = [];
  const worker = new Worker<{ q: number }>({ concurrency: 3, onError: (error) => logged.push(error) });
  const running = worker.handle("q", ({ body }) => cases[body]?.[0]()).run();
  for (const [number, [, outcome, words]] of cases.entries()) {
    const { id } = await client.send("q", number, { lane: String(number) });
    const attempt = await until(async () => (await client.message("q", id)).history[0]);
    assert.equal(attempt.outcome, outcome);
    assert.match(attempt.error ?? "", words);
    if (outcome === "accepted") {
      assert.equal(await client.confirm("q", id), "done");
    }
  }
  await Promise.all([worker.stop(), running]);
  assert.equal(logged.length, 5);
});

test("the most specific handler gets each message", async (t) => {
  const { client } = await serverFor(t);
  const worker = new Worker()
    .handle("i*", () => 3)
    .handle("img-*", { type: "crop" }, () => 2)
    .handle("img-a", () => 1)
    .handle("img-a", { type: "crop" }, () => 0);
  assert.throws(() => worker.handle("img-a", () => 4), /has a handler for all types already/);
  const results = [];
  for (const [queue = "", type] of [["img-a", "crop"], ["img-a", "other"], ["img-b", "crop"], ["img-b"]]) {
    results.push(client.result(queue, (await client.send(queue, "", { type })).id));
  }
  await client.send("other", "");
  await worker.run({ drain: true });
  assert.deepEqual(await Promise.all(results), [0, 1, 2, 3]);
});

test("a body keeps its bytes, and one that is not the JSON that it claims to be fails alone", async (t) => {
  const { url, client } = await serverFor(t);
  const post = (route: string, body: string, type = "application/json") =>
    fetch(`${url}/v1/queues/q/${route}`, { method: "POST", body, headers: { "content-type": type } });
  await post("messages", '{"messages": [{"body": {"n": 1.10 }}]}');
  await post("send", "{cut off");
  await post("send", '﻿{"marked": true}', "Application/Problem+JSON; charset=utf-8");
  const seen: unknown[] = [];
  await new Worker({ concurrency: 3 })
    .handle("q", (job) => seen.push([String(job.raw), job.body]))
    .run({ drain: true });
  assert.deepEqual(seen, [
    ['{"n": 1.10 }', { n: 1.1 }],
    ['﻿{"marked": true}', { marked: true }],
  ]);
  assert.match(JSON.stringify(await client.request("GET", "/v1/queues/q/causes")), /the body can't be read as JSON/);
});

test("progress is stored once it is awaited, and reaches the next delivery also if it is not", async (t) => {
  const { client } = await serverFor(t, { config: "[queues.q]\nretry.failed.base = 0" });
  const { id } = await client.send("q", 1);
  const worker = new Worker().handle("q", async ({ lastProgress, progress }) => {
    if (lastProgress) {
      return lastProgress;
    }
    assert.throws(() => progress("x".repeat(4096)), TooLarge);
    await progress({ page: 1 });
    const { progress: stored } = await client.message("q", id);
    void progress({ stored, page: 2 });
    throw new Failed();
  });
  await worker.run({ drain: true });
  assert.deepEqual(await client.result("q", id), { stored: { page: 1 }, page: 2 });
});

test("it takes only its lanes or its chosen queues", async (t) => {
  const { client } = await serverFor(t);
  await client.sendMany(
    "q",
    ["a", "b", "c"].map((lane) => ({ body: lane, lane })),
  );
  assert.deepEqual(
    (await jobsOf("q", { lanes: ["a", "c"] })).map(({ body }) => body),
    ["a", "c"],
  );
  await client.send("other", "x");
  const seen: unknown[] = [];
  await new Worker().handle("*", ({ body }) => seen.push(body)).run({ drain: true, queues: ["other"] });
  assert.deepEqual(seen, ["x"]);
});

test("a worker that can't work says why, and leaves the signals as they were", async (t) => {
  await serverFor(t, { config: "[queues.pushed.sink]\nurl = 'http://127.0.0.1:9'" });
  const listeners = process.listenerCount("SIGTERM");
  await assert.rejects(jobsOf("pushed"), { name: "Conflict", message: /has a sink/ });
  await assert.rejects(new Worker().run(), /no handler/);
  assert.throws(() => new Worker({ concurrency: 0 }), /concurrency: 0/);
  assert.equal(process.listenerCount("SIGTERM"), listeners);
});

test("a second signal ends the grace, and a handler that heeds nothing doesn't keep the process alive", async (t) => {
  const { client } = await serverFor(t);
  const { id } = await client.send("q", 1);
  const program = `import { Worker } from "doggedly";
    const forever = () => new Promise(() => setInterval(() => console.log("working"), 10));
    await new Worker({ grace: "1h" }).handle("q", forever).run();`;
  const child = spawn(process.execPath, ["--input-type=module", "--eval", program], { cwd: import.meta.dirname });
  t.after(() => child.kill("SIGKILL"));
  await once(child.stdout, "data");
  child.kill("SIGTERM");
  child.kill("SIGINT");
  assert.deepEqual(await once(child, "exit"), [0, null]);
  const { state, failures } = await client.message("q", id);
  assert.deepEqual([state, failures], ["ready", 0]);
});

test("follow-ups are sent once, by the delivery that is done, and a drain runs them", async (t) => {
  const { url, client } = await serverFor(t, { config: "[queues.q]\nretry.failed.base = 0" });
  const seen: unknown[] = [];
  const worker = new Worker({ url, onError: () => undefined });
  worker.handle("q", (job) => {
    job.followUp("next", { try: job.deliveries, big: 2n ** 70n });
    assert.equal(job.deliveries, 2);
  });
  worker.handle("next", (job) => void seen.push([job.body, job.source]));
  const { id } = await client.send("q", 1);
  await worker.run({ drain: true });
  assert.deepEqual(seen, [
    [
      { try: 2, big: 2n ** 70n },
      { queue: "q", id },
    ],
  ]);
});

test("a follow-up that the server refuses fails its job, and large ones share no request", async (t) => {
  const { url, client } = await serverFor(t, { config: "[queues.q]\nmax_failures = 1" });
  const worker = new Worker<{ q: [number, number]; next: string }>({ url, concurrency: 8, onError: () => undefined });
  worker.handle("q", (job) => {
    const [count, size] = job.body;
    for (let made = 0; made < count; made++) {
      job.followUp("next", "x".repeat(size));
    }
  });
  const tooLong = await client.send("q", [1, 2 << 20]);
  const tooMany = await client.send("q", [1001, 1]);
  await client.sendMany(
    "q",
    Array.from({ length: 6 }, () => ({ body: [7, 1 << 20] })),
  );
  await worker.run({ drain: true });
  assert.match((await client.message("q", tooLong.id)).lastError ?? "", /then\[0\]\.body: 2097152 bytes/);
  assert.match((await client.message("q", tooMany.id)).lastError ?? "", /may have 1000 follow-ups/);
  await until(async () => {
    const { counts } = (await client.request("GET", "/v1/queues/next")) as { counts: { ready: number } };
    return counts.ready === 42;
  });
});

test("a handler's follow-ups can be looked at with no server", () => {
  const first = job("x");
  first.followUp("mail", { to: "ada" }, { priority: 3 });
  assert.deepEqual(
    followUps(first).map(({ queue, body, priority }) => [queue, body, priority]),
    [["mail", { to: "ada" }, 3]],
  );
});
