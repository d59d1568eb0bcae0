/** With the libraries that programs use beside it. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { context, propagation, trace } from "@opentelemetry/api";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { Worker } from "doggedly";
import { Webhook } from "standardwebhooks";
import { mockFor, serverFor, until } from "./setting.js";

test("a handler runs within its own sender's span, though sends share a request", async (t) => {
  const { client } = await serverFor(t);
  new NodeTracerProvider().register();
  const withBaggage = propagation.setBaggage(
    context.active(),
    propagation.createBaggage({ user: { value: "private" } }),
  );
  const sendInSpan = () =>
    trace.getTracer("test").startActiveSpan("send", {}, withBaggage, async (span) => ({
      ...(await client.send("q", 1)),
      expected: [span.spanContext().spanId, ["traceparent"]],
    }));
  const sendOutside = async () => ({ ...(await client.send("q", 1)), expected: [null, []] });
  const sent = await Promise.all([sendInSpan(), sendOutside(), sendInSpan()]);

  const worker = new Worker({ concurrency: 3 }).handle("q", async (job) => {
    await job.progress(0);
    return [trace.getActiveSpan()?.spanContext().spanId ?? null, Object.keys(job.headers)];
  });
  await worker.run({ drain: true });
  for (const { id, expected } of sent) {
    assert.deepEqual(await client.result("q", id), expected);
  }
});

test("the Standard Webhooks library verifies what a sink posts", async (t) => {
  const secret = `whsec_${Buffer.from("a made-up key of thirty-two bytes").toString("base64")}`;
  const posts: [string, Record<string, string>][] = [];
  const url = await mockFor(t, (request, body, response) => {
    posts.push([body, request.headers as Record<string, string>]);
    response.end();
  });
  const { client } = await serverFor(t, { config: `[queues.hooks.sink]\nurl = '${url}'\nsecrets = ['${secret}']` });
  await client.send("hooks", { paid: 7 });
  const [body, headers] = await until(() => posts[0]);
  assert.deepEqual(new Webhook(secret).verify(body, headers), { paid: 7 });
  assert.throws(() => new Webhook(secret).verify(body.replace("7", "8"), headers), /signature/);
});
