/** For the tests of a program that uses Doggedly. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { Client } from "./client.js";
import type { ContentFields } from "./content.js";
import { DoggedlyError } from "./errors.js";
import * as json from "./json.js";
import { encodeMessage, type MessageOptions } from "./message.js";
import { type Recorded, recordings } from "./recording.js";
import { Job } from "./worker/job.js";

export type { Recorded };

export interface Recording {
  /** Every message of all clients and of the outbox, in the order sent. */
  readonly messages: Recorded[];
  stop(): void;
}

/** Until `stop`, nothing is sent. A message that a real send would refuse for its fields is refused here too. */
export function record(): Recording {
  const messages: Recorded[] = [];
  recordings.push(messages);
  return {
    messages,
    stop() {
      if (recordings.includes(messages)) {
        recordings.splice(recordings.indexOf(messages), 1);
      }
    },
  };
}

/** A job with which to call a handler directly. Its `lastProgress` follows what the handler reports. */
export function job<Body>(
  body: Body,
  options: MessageOptions & { queue?: string; deliveries?: number } = {},
): Job<Body> {
  const { queue = "test", deliveries = 1, ...others } = options;
  const sent = json.decode(encodeMessage({ ...others, body })) as object;
  return jobOf(queue, { ...sent, id: "test-0", deliveries, failures: deliveries - 1 });
}

/** What a handler has given to the `followUp` of a `job`, each as the job that it would become. */
export function followUps(job: Job): Job[] {
  return job.followUps.map((encoded, place) => {
    const { queue, ...sent } = json.decode(encoded) as { queue: string };
    return jobOf(queue, { ...sent, id: `test-${place + 1}`, deliveries: 1, failures: 0 });
  });
}

function jobOf<Body>(queue: string, fields: ContentFields): Job<Body> {
  return new Job(queue, fields, (_, progress) => {
    fields.progress = json.decode(progress);
    return Promise.resolve();
  });
}

export interface TestServerOptions {
  /** The text of a config file. */
  config?: string;
  /** The URL of a database whose outbox it is to sweep. */
  outbox?: string;
}

export interface TestServer {
  readonly url: string;
  readonly client: Client;
  /** All that it has logged. */
  readonly log: string;
  /** Ends the server, and deletes its data. */
  stop(): Promise<void>;
}

/**
 * Starts a real server on a free port of loopback, with its data in a temporary folder.
 *
 * It runs `DOGGEDLY_BINARY`, or the binary of the package `doggedly-server`, or the `doggedly` on the `PATH`.
 */
export async function startServer({ config = "", outbox }: TestServerOptions = {}): Promise<TestServer> {
  const folder = await mkdtemp(join(tmpdir(), "doggedly-"));
  await writeFile(join(folder, "doggedly.toml"), config);
  const flags = ["--config", "doggedly.toml", "--data", "data", "--listen", "127.0.0.1:0"];
  // A developer's own settings, such as DOGGEDLY_STORE, must not aim a test at real data.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("DOGGEDLY_")));
  const server = spawn(binary(), ["serve", ...flags, ...(outbox ? ["--outbox", outbox] : [])], { cwd: folder, env });

  let log = "";
  server.stderr.setEncoding("utf8").on("data", (text: string) => (log += text));
  const kill = () => server.kill("SIGKILL");
  process.once("exit", kill);
  const ended = once(server, "close").catch((error: unknown) => {
    log += `${String(error)}; install the package doggedly-server, or set DOGGEDLY_BINARY`;
  });
  const stop = async () => {
    process.off("exit", kill);
    kill();
    await ended;
    await rm(folder, { recursive: true, force: true });
  };

  const greeting = once(createInterface(server.stdout), "line").then(([line]) => String(line));
  const url = (await Promise.race([greeting, ended.then(() => "")])).replace("listening on ", "");
  if (url === "") {
    await stop();
    throw new DoggedlyError(`the server has not started: ${log}`);
  }
  return {
    url,
    client: new Client({ url }),
    get log() {
      return log;
    },
    stop,
  };
}

function binary(): string {
  const given = process.env.DOGGEDLY_BINARY;
  if (given) {
    return given.includes("/") ? resolve(given) : given;
  }
  try {
    return (createRequire(import.meta.url)("doggedly-server") as { binary: string }).binary;
  } catch {
    return "doggedly";
  }
}
