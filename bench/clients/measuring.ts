/** What the two TypeScript programs share. `bench/src/suites/clients.rs` says how they are called. */

import { randomBytes } from "node:crypto";

export const AT_A_TIME = 100;
export const BODY = { text: randomBytes(128).toString("hex") };

export const STEP = process.argv[2];
export const PORT = Number(process.argv[3]);
const COUNT = Number(process.argv[4]);

/** So many sends are under way at any time, each of one message. */
export async function sendAll(send: () => Promise<unknown>): Promise<void> {
  const began = performance.now();
  const sendShare = async () => {
    for (let sent = 0; sent < COUNT; sent += AT_A_TIME) {
      await send();
    }
  };
  await Promise.all(Array.from({ length: AT_A_TIME }, sendShare));
  report(began, []);
}

/** One send is under way at any time, of so many messages. */
export async function sendAllInBatches(sendBatch: () => Promise<unknown>): Promise<void> {
  const began = performance.now();
  for (let sent = 0; sent < COUNT; sent += AT_A_TIME) {
    await sendBatch();
  }
  report(began, []);
}

/** Makes a handler that counts its calls. The time runs from the first to the last. */
export function tally(onLast: () => void): () => Promise<void> {
  const memory: number[] = [];
  let number = 0;
  let began = 0;
  return () => {
    number += 1;
    if (number === 1) {
      began = performance.now();
    }
    if (number % (COUNT / 10) === 0) {
      memory.push(process.memoryUsage.rss());
    }
    if (number === COUNT) {
      report(began, memory);
      onLast();
    }
    return Promise.resolve();
  };
}

function report(began: number, memory: number[]): void {
  console.log(JSON.stringify({ seconds: (performance.now() - began) / 1000, memory }));
}
