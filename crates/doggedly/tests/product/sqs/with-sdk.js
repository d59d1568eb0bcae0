// Every action through AWS's JavaScript SDK, which checks the digest of each body, and makes a class of each error.

import assert from "node:assert/strict";
import { test } from "node:test";

import * as aws from "@aws-sdk/client-sqs";

const connect = (secretAccessKey) =>
  new aws.SQS({
    endpoint: process.env.ENDPOINTS,
    region: "eu-north-1",
    credentials: { accessKeyId: "ADMIN", secretAccessKey },
    maxAttempts: 1,
  });
const sqs = connect("admin-secret");
const create = async (QueueName, Attributes) => (await sqs.createQueue({ QueueName, Attributes })).QueueUrl;
const arn = (name) => `arn:aws:sqs:eu-north-1:123456789012:${name}`;

test("queues, their attributes and their tags", async () => {
  const spoiled = await create("js-spoiled");
  const QueueUrl = await create("js-source", { DelaySeconds: "5" });
  assert.equal((await sqs.getQueueUrl({ QueueName: "js-source" })).QueueUrl, QueueUrl);
  assert.deepEqual((await sqs.listQueues({ QueueNamePrefix: "js-" })).QueueUrls, [QueueUrl, spoiled]);

  const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: arn("js-spoiled"), maxReceiveCount: 3 });
  await sqs.setQueueAttributes({ QueueUrl, Attributes: { RedrivePolicy } });
  const { Attributes } = await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ["DelaySeconds", "RedrivePolicy"] });
  assert.deepEqual(Attributes, { DelaySeconds: "5", RedrivePolicy });
  assert.deepEqual((await sqs.listDeadLetterSourceQueues({ QueueUrl: spoiled })).queueUrls, [QueueUrl]);

  await sqs.tagQueue({ QueueUrl, Tags: { a: "1", b: "2" } });
  await sqs.untagQueue({ QueueUrl, TagKeys: ["a"] });
  assert.deepEqual((await sqs.listQueueTags({ QueueUrl })).Tags, { b: "2" });
  await sqs.deleteQueue({ QueueUrl });
  await assert.rejects(sqs.getQueueUrl({ QueueName: "js-source" }), aws.QueueDoesNotExist);
});

test("messages, one by one and in batches", async () => {
  const QueueUrl = await create("messages.fifo", { FifoQueue: "true", ContentBasedDeduplication: "true" });
  const MessageAttributes = { picture: { DataType: "Binary", BinaryValue: new Uint8Array([0, 255]) } };
  const receive = async () =>
    (await sqs.receiveMessage({ QueueUrl, MaxNumberOfMessages: 10, MessageAttributeNames: ["All"] })).Messages;
  await sqs.sendMessage({ QueueUrl, MessageBody: "é😀", MessageGroupId: "a", MessageAttributes });
  await sqs.sendMessageBatch({
    QueueUrl,
    Entries: ["b", "c"].map((Id) => ({ Id, MessageBody: Id, MessageGroupId: Id })),
  });

  const [first, ...others] = await receive();
  assert.deepEqual([first.Body, [...first.MessageAttributes.picture.BinaryValue]], ["é😀", [0, 255]]);
  await sqs.changeMessageVisibility({ QueueUrl, ReceiptHandle: first.ReceiptHandle, VisibilityTimeout: 60 });
  await sqs.deleteMessage({ QueueUrl, ReceiptHandle: first.ReceiptHandle });
  const Entries = others.map(({ Body, ReceiptHandle }) => ({ Id: Body, ReceiptHandle, VisibilityTimeout: 0 }));
  assert.deepEqual((await sqs.changeMessageVisibilityBatch({ QueueUrl, Entries })).Successful, [
    { Id: "b" },
    { Id: "c" },
  ]);
  await assert.rejects(sqs.changeMessageVisibility({ QueueUrl, ...Entries[0] }), aws.MessageNotInflight);
  await sqs.deleteMessageBatch({ QueueUrl, Entries: Entries.slice(0, 1) });
  assert.deepEqual(
    (await receive()).map(({ Body }) => Body),
    ["c"],
  );

  await sqs.sendMessage({ QueueUrl, MessageBody: "purged", MessageGroupId: "a" });
  await sqs.purgeQueue({ QueueUrl });
  assert.equal(await receive(), undefined);
});

test("each error has its class or its name", async () => {
  const QueueUrl = await create("errors");
  const batch = (ids, MessageBody = "x") =>
    sqs.sendMessageBatch({ QueueUrl, Entries: ids.map((Id) => ({ Id, MessageBody })) });
  for (const [expected, action] of [
    [aws.BatchEntryIdsNotDistinct, () => batch(["a", "a"])],
    [aws.BatchRequestTooLong, () => batch(["a", "b"], "x".repeat(600_000))],
    [aws.EmptyBatchRequest, () => batch([])],
    [aws.InvalidBatchEntryId, () => batch(["?"])],
    [aws.TooManyEntriesInBatchRequest, () => batch([..."abcdefghijk"])],
    [aws.InvalidAddress, () => sqs.purgeQueue({ QueueUrl: `${QueueUrl}/!` })],
    [aws.InvalidAttributeName, () => create("errors", { Colour: "red" })],
    [aws.InvalidAttributeValue, () => create("errors", { DelaySeconds: "901" })],
    [aws.InvalidMessageContents, () => sqs.sendMessage({ QueueUrl, MessageBody: "\0" })],
    [aws.QueueNameExists, () => create("errors", { DelaySeconds: "1" })],
    [aws.ReceiptHandleIsInvalid, () => sqs.deleteMessage({ QueueUrl, ReceiptHandle: "x" })],
    [aws.UnsupportedOperation, () => sqs.startMessageMoveTask({ SourceArn: arn("errors") })],
    [{ Code: "InvalidParameterValue" }, () => sqs.receiveMessage({ QueueUrl, WaitTimeSeconds: 21 })],
    [{ Code: "MissingParameter" }, () => sqs.sendMessage({ QueueUrl, MessageBody: "" })],
    [{ Code: "SignatureDoesNotMatch" }, () => connect("guess").listQueues({})],
  ]) {
    await assert.rejects(action, expected);
  }
});
