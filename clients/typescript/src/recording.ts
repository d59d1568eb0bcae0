/** Where sends go while `record` of `doggedly/testing` is in force. */

import { queueName } from "./checks.js";
import * as json from "./json.js";
import { bytesOf, encodeMessage, type Message, type Sent } from "./message.js";

/** A message that would have been sent. Its `body` is as a handler would get it. */
export interface Recorded extends Message {
  queue: string;
  /** Whether it would have gone through the outbox. */
  byOutbox: boolean;
}

/** The innermost is last. */
export const recordings: Recorded[][] = [];

/** Refuses what a real send would, and keeps a copy of the body. */
export function recordSend(recording: Recorded[], queue: string, message: Message, byOutbox: boolean): Sent {
  queueName(queue);
  encodeMessage(message);
  const bytes = bytesOf(message.body);
  const body = bytes ? Buffer.from(bytes) : json.decode(json.encode("body", message.body));
  recording.push({ ...message, body, queue, byOutbox });
  return { id: `recorded-${recording.length}`, state: "ready", duplicate: false, replaced: false };
}
