// All lanes of a queue, those that are held up first.

import { element, hint } from "../dom.js";
import { laneTable, listLanes } from "../parts/lane-table.js";
import { narrowingBox, narrowingText } from "../parts/narrowing.js";
import { pageQuery, pager } from "../parts/paging.js";
import { queueHeading } from "../parts/queue-heading.js";
import { redraw } from "../redraw.js";

/** @param {string} name @returns {Page} */
export function lanesPage(name) {
  const heading = queueHeading(name, "Lanes");
  const list = element("section", "card stack");

  async function refresh() {
    const { lanes, cursor } = await listLanes(name, { ...pageQuery(), text: narrowingText(), limit: "50" });
    redraw(list, lanes.length > 0 ? laneTable(name, lanes) : hint("There are none."), pager(cursor));
  }

  const about = hint("A lane is one share of the queue, such as a customer's. Lanes take turns.");
  return {
    title: `Lanes of ${name}`,
    whenMissing: "This queue is not there",
    content: [heading.region, element("div", "bar", about, narrowingBox("Filter lanes")), list],
    parts: [heading.refresh, refresh],
  };
}
