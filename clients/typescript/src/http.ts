/** One HTTP request. `fetch` can't tell a request that never left from one whose reply was lost. */

import http from "node:http";
import https from "node:https";
import { Interrupted, Unreachable } from "./errors.js";

const CONNECT_TIMEOUT = 5000;
/** An idle connection is kept for less time than the server keeps one. It doesn't keep the process alive. */
const AGENT_OPTIONS = { keepAlive: true, timeout: 20_000 };
const AGENTS = { http: new http.Agent(AGENT_OPTIONS), https: new https.Agent(AGENT_OPTIONS) };

export interface Request {
  server: string;
  method: string;
  path: string;
  token: string | undefined;
  body: string | undefined;
  /** In milliseconds. A request without one gets a new connection, since it is not repeated if an old one has died. */
  timeout: number | undefined;
  signal: AbortSignal | undefined;
}

export interface Response {
  status: number;
  text: string;
}

export function exchange({ server, method, path, token, body, timeout, signal }: Request): Promise<Response> {
  return new Promise((resolve, reject) => {
    const isSecure = server.startsWith("https:");
    const headers = {
      "content-type": "application/json",
      "user-agent": "doggedly-node",
      ...(token && { authorization: `Bearer ${token}` }),
    };
    const agent = timeout !== undefined && AGENTS[isSecure ? "https" : "http"];
    const request = (isSecure ? https : http).request(server + path, { method, headers, agent, signal });

    let isConnected = false;
    const giveUp = () => request.destroy(new Error("it took too long"));
    let timer: NodeJS.Timeout | undefined = setTimeout(giveUp, Math.min(CONNECT_TIMEOUT, timeout ?? Infinity));
    const noteConnection = () => {
      isConnected = true;
      clearTimeout(timer);
      timer = timeout === undefined ? undefined : setTimeout(giveUp, timeout);
    };
    const fail = (error: NodeJS.ErrnoException) => {
      clearTimeout(timer);
      const cause = error.message === "" ? String(error.code) : error.message;
      reject(
        isConnected
          ? new Interrupted(`no whole reply came from ${server}: ${cause}`, { cause: error })
          : new Unreachable(`no server answers at ${server}: ${cause}`, { cause: error }),
      );
    };

    request.on("socket", (socket) => {
      if (socket.connecting) {
        socket.once(isSecure ? "secureConnect" : "connect", noteConnection);
      } else {
        noteConnection();
      }
    });
    request.on("error", fail);
    request.on("response", (response) => {
      const chunks: Buffer[] = [];
      response.on("data", (chunk: Buffer) => chunks.push(chunk));
      response.on("error", fail);
      response.on("end", () => {
        clearTimeout(timer);
        resolve({ status: response.statusCode ?? 0, text: Buffer.concat(chunks).toString() });
      });
    });
    request.end(body);
  });
}
