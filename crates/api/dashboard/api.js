// Calls to the server. The token lasts as long as the browser's tab.

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = () => sessionStorage.getItem("token") ?? "";

/** @param {string} value */
export const setToken = (value) => sessionStorage.setItem("token", value);

/** A GET, or with a body a POST. @template Reply @param {string} path @param {object} [body] @returns {Promise<Reply>} */
export async function call(path, body) {
  const headers = new Headers(token() ? { authorization: `Bearer ${token()}` } : {});
  const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  const response = await fetch(path, request).catch(() => {
    throw new Refusal(0, "The server doesn't answer. What is shown may be out of date.");
  });
  const reply = await response.json();
  if (!response.ok) throw new Refusal(response.status, reply.error.message);
  return reply;
}

/** @param {string} queue */
export const queuePath = (queue) => `v1/queues/${encodeURIComponent(queue)}`;

/** Bodies come as base64, since parsing JSON would change their digits.
 * @param {string} queue @param {Record<string, string>} query
 * @returns {Promise<{messages: MessageRecord[], cursor?: string}>} */
export const listMessages = (queue, query) =>
  call(`${queuePath(queue)}/messages?${new URLSearchParams({ ...query, base64: "true" })}`);

/** @returns {Promise<QueueInfo[]>} */
export async function allQueues() {
  const queues = [];
  for (let after = ""; ;) {
    /** @type {{queues: QueueInfo[], cursor?: string}} */
    const page = await call(`v1/queues?brief=true&limit=1000${after}`);
    queues.push(...page.queues);
    if (!page.cursor) return queues;
    after = `&cursor=${page.cursor}`;
  }
}
