// The servers that share the store.

import { get } from "../api.js";
import { element, hint, pill, table } from "../dom.js";
import { number, time } from "../format.js";
import { redraw } from "../redraw.js";
import { exact } from "../text.js";

const COLUMNS = { Address: "name", State: "tight", Queues: "number", "Lease ends": "number" };
const ABOUT =
  "Each queue is owned by one node, and any node answers for it. " +
  "A node renews its lease while it runs. If the lease ends, the others take its queues.";

/** @param {NodeInfo} node @returns {Row} */
function row({ address, leaving, queue_count, lease_expires_at }) {
  const state = leaving ? pill("amber", "leaving") : pill("green", "running");
  return { key: address, cells: [exact(address), state, number(queue_count), time(lease_expires_at) ?? "–"] };
}

/** @returns {Page} */
export function nodesPage() {
  const list = element("section", "card stack");

  async function refresh() {
    /** @type {{nodes: NodeInfo[]}} */
    const { nodes } = await get("v1/nodes", { brief: "true" });
    const isCluster = nodes.some((node) => node.lease_expires_at);
    redraw(list, table(COLUMNS, nodes.map(row)), hint(isCluster ? ABOUT : "This server runs by itself."));
  }

  return { title: "Nodes", content: [element("h1", "", "Nodes"), list], parts: [refresh] };
}
