// Calls to the server. The token lasts as long as the browser's tab.

/** A call is given up on after so many milliseconds. */
const PATIENCE = 60_000;

/** Is aborted when the page is left. A browser has few connections, so a slow list must not keep one. */
let reading = new AbortController();

export function abandonReads() {
  reading.abort();
  reading = new AbortController();
}

/** The server has said no. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** No reply of the server's has come. The request may have reached it all the same. */
export class Unreachable extends Error {
  constructor() {
    super("The server can't be reached.");
  }
}

export const token = () => sessionStorage.getItem("token") ?? "";

/** @param {string} value */
export const setToken = (value) => sessionStorage.setItem("token", value);

/** @template Reply @param {string} path @param {RequestInit} request @returns {Promise<Reply>} */
async function call(path, request) {
  const headers = new Headers(token() ? { authorization: `Bearer ${token()}` } : {});
  const timeout = AbortSignal.timeout(PATIENCE);
  const signal = request.signal ? AbortSignal.any([request.signal, timeout]) : timeout;
  let response;
  let reply;
  try {
    response = await fetch(path, { ...request, headers, signal });
    reply = await response.json();
  } catch {
    throw new Unreachable();
  }
  if (response.ok) return reply;
  // A proxy in front of the server may answer in JSON too.
  if (!reply?.error?.code) throw new Unreachable();
  throw new Refusal(response.status, reply.error.message);
}

/** @template Reply @param {string} path @param {Query} query @returns {Promise<Reply>} */
export const get = (path, query = {}) => call(`${path}?${new URLSearchParams(query)}`, { signal: reading.signal });

/** @template Reply @param {string} path @param {object} body @returns {Promise<Reply>} */
export const post = (path, body = {}) => call(path, { method: "POST", body: JSON.stringify(body) });

/** @param {string} queue */
export const queuePath = (queue) => `v1/queues/${encodeURIComponent(queue)}`;

/** @param {string} queue @returns {Promise<QueueInfo>} */
export const getQueue = (queue) => get(queuePath(queue));

/** Bodies are cut short, and come as base64, since parsing JSON would change their digits.
 * @param {string} queue @param {Query} query @returns {Promise<{messages: MessageRecord[], cursor?: string}>} */
export const listMessages = (queue, query) => get(`${queuePath(queue)}/messages`, { ...query, preview: "120" });

/** Fails if the server can't store, as on a full disk, or doesn't answer within seconds. */
export const checkReadiness = () => call("readyz", { signal: AbortSignal.timeout(8000) });
