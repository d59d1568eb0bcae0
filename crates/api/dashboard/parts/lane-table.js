// Lanes, each with what holds it up.

import { hurryButton } from "../actions.js";
import { listAddress } from "../addresses.js";
import { get, queuePath } from "../api.js";
import { element, link, pill, table } from "../dom.js";
import { duration, number, time } from "../format.js";
import { backlog } from "../states.js";
import { exact } from "../text.js";

const COLUMNS = { Lane: "name", "Held up": "long", Backlog: "number", "In flight": "number", Oldest: "number" };

/** Those that are held up come first.
 * @param {string} queue @param {Query} query @returns {Promise<{lanes: LaneInfo[], cursor?: string}>} */
export const listLanes = (queue, query) => get(`${queuePath(queue)}/lanes`, { ...query, held_first: "true" });

/** @param {string} queue @param {LaneInfo} lane @returns {Content} */
function whyHeld(queue, { lane, held }) {
  if (!held) return undefined;
  if (held.reason === "lane_busy") {
    const words = [" The receiver said that it was busy. The rest ends ", time(held.until), ". "];
    return [pill("amber", "resting"), words, hurryButton("End the rest", queue, { lane })];
  }
  const next = held.until ? ["The next may go ", time(held.until)] : "The next goes when one has ended";
  return [pill("amber", "at a limit"), " It is at its ", element("code", "", held.limit), ". ", next, "."];
}

/** @param {string} queue @param {LaneInfo[]} lanes */
export function laneTable(queue, lanes) {
  const rows = lanes.map((info) => ({
    key: info.lane,
    cells: [
      link(listAddress(queue, { lane: info.lane }), exact(info.lane) ?? element("i", "", "default")),
      whyHeld(queue, info),
      number(backlog(info.counts)),
      number(info.in_flight),
      duration(info.oldest_age_seconds),
    ],
  }));
  return table(COLUMNS, rows);
}
