// What the token may do. Buttons for anything else are not shown.

import { get } from "./api.js";

/** @type {Rights} */
let rights = { scopes: [], all_queues: false };

export async function loadRights() {
  rights = await get("v1/rights");
}

/** @param {"operate" | "admin"} scope */
export const may = (scope) => rights.scopes.includes(scope) || rights.scopes.includes("admin");

export const isForAllQueues = () => rights.all_queues;
