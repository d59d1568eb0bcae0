/** What the tests start, and how they wait. */

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { type Job, Worker, type WorkerOptions } from "doggedly";
import { startServer, type TestServer, type TestServerOptions } from "doggedly/testing";

const NOBODY = 65534;

delete process.env.DOGGEDLY_TOKEN;

/** Polls until `check` gives something. The test's timeout bounds it. */
export async function until<T>(check: () => Promise<T | undefined | false> | T | undefined | false): Promise<T> {
  for (;;) {
    const found = await check();
    if (found) {
      return found;
    }
    await sleep(10);
  }
}

/** A server for one test. Clients and workers that are given no URL use it. */
export async function serverFor(test: TestContext, options?: TestServerOptions): Promise<TestServer> {
  const server = await startServer(options);
  process.env.DOGGEDLY_SERVER = server.url;
  test.after(() => server.stop());
  return server;
}

/** Drains a queue, and gives the jobs in the order handled. */
export async function jobsOf(queue: string, options?: WorkerOptions): Promise<Job[]> {
  const jobs: Job[] = [];
  await new Worker(options).handle(queue, (job) => void jobs.push(job)).run({ drain: true });
  return jobs;
}

/** An HTTP server that answers as the test says. Gives its URL. */
export async function mockFor(
  test: TestContext,
  answer: (request: IncomingMessage, body: string, response: ServerResponse) => unknown,
): Promise<string> {
  const server = createServer(
    (request, response) => void text(request).then((body) => answer(request, body, response)),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => {
    server.close().closeAllConnections();
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export async function freePort(): Promise<number> {
  const probe = createServer();
  await once(probe.listen(0, "127.0.0.1"), "listening");
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return port;
}

export async function startPostgres(): Promise<{ url: string; stop(): Promise<void> }> {
  const programs = `/usr/lib/postgresql/${Math.max(...readdirSync("/usr/lib/postgresql").map(Number))}/bin`;
  const cwd = mkdtempSync(`${tmpdir()}/postgres-`);
  // PostgreSQL refuses to run as root.
  const asUser = process.getuid?.() === 0 ? { cwd, uid: NOBODY } : { cwd };
  if ("uid" in asUser) {
    chownSync(cwd, NOBODY, NOBODY);
  }
  execFileSync(
    `${programs}/initdb`,
    ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"],
    asUser,
  );
  const port = String(await freePort());
  const flags = ["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", port, "-F"];
  const server = spawn(`${programs}/postgres`, flags, { ...asUser, stdio: "ignore" });
  const isReady = async () =>
    (await once(spawn(`${programs}/pg_isready`, ["-h", "127.0.0.1", "-p", port]), "exit"))[0] === 0;
  await until(isReady);
  return {
    url: `postgresql://postgres@127.0.0.1:${port}/postgres`,
    async stop() {
      server.kill("SIGQUIT");
      await once(server, "exit");
      rmSync(cwd, { recursive: true });
    },
  };
}
