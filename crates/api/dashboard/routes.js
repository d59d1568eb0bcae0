// Which page an address names.

import { currentAddress } from "./addresses.js";
import { element, hint, link } from "./dom.js";
import { lanesPage } from "./pages/lanes.js";
import { messagePage } from "./pages/message.js";
import { messagesPage } from "./pages/messages.js";
import { nodesPage } from "./pages/nodes.js";
import { deadRowsPage, outboxesPage } from "./pages/outboxes.js";
import { overviewPage } from "./pages/overview.js";
import { queuePage } from "./pages/queue.js";
import { schedulesPage } from "./pages/schedules.js";
import { searchPage } from "./pages/search.js";
import { subscribersPage } from "./pages/subscribers.js";

/** @type {[RegExp, (...names: string[]) => Page][]} A page is given the names in its path. */
const ROUTES = [
  [/^#\/$/, overviewPage],
  [/^#\/search$/, searchPage],
  [/^#\/nodes$/, nodesPage],
  [/^#\/outboxes$/, outboxesPage],
  [/^#\/outboxes\/([^/]+)$/, deadRowsPage],
  [/^#\/queues\/([^/]+)$/, queuePage],
  [/^#\/queues\/([^/]+)\/messages$/, messagesPage],
  [/^#\/queues\/([^/]+)\/messages\/([^/]+)$/, messagePage],
  [/^#\/queues\/([^/]+)\/lanes$/, lanesPage],
  [/^#\/queues\/([^/]+)\/schedules$/, schedulesPage],
  [/^#\/queues\/([^/]+)\/subscribers$/, subscribersPage],
];

/** @returns {Page} */
export function addressedPage() {
  const { path } = currentAddress();
  for (const [pattern, page] of ROUTES) {
    const names = pattern.exec(path)?.slice(1);
    // A stray `%` stays as it is.
    if (names) return page(...names.map((name) => new URLSearchParams(`name=${name}`).get("name") ?? ""));
  }
  const content = [element("h1", "", "There is no such page"), hint(link("#/", "See all queues"))];
  return { title: "No such page", content, parts: [] };
}
