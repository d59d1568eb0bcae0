// The address of each page. All that a page shows follows from its address, so that it can be shared.

/** @param {string} path @param {Query | URLSearchParams} query */
export function address(path, query = {}) {
  const text = new URLSearchParams(query).toString();
  return text ? `${path}?${text}` : path;
}

/** @param {string} queue */
export const queueAddress = (queue) => `#/queues/${encodeURIComponent(queue)}`;

/** @param {string} queue @param {Query} filters */
export const listAddress = (queue, filters) => address(`${queueAddress(queue)}/messages`, filters);

/** @param {string} queue @param {string} id */
export const messageAddress = (queue, id) => `${queueAddress(queue)}/messages/${encodeURIComponent(id)}`;

/** The address that the browser shows, in its two parts. */
export function currentAddress() {
  const url = new URL(`http://dashboard/${location.hash.replace(/^#\/?/, "")}`);
  return { path: `#${url.pathname}`, query: url.searchParams };
}
