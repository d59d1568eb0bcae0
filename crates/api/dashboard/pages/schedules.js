// A queue's schedules, with their next times.

import { pauseButton, runButton } from "../actions.js";
import { messageAddress } from "../addresses.js";
import { get, queuePath } from "../api.js";
import { element, facts, hint, keyed, link, pill } from "../dom.js";
import { fullTime } from "../format.js";
import { pageQuery, pager } from "../parts/paging.js";
import { queueHeading } from "../parts/queue-heading.js";
import { redraw } from "../redraw.js";

/** @param {string} queue @param {ScheduleInfo} schedule */
function scheduleCard(queue, schedule) {
  const { name, cron, time_zone, every, paused, from_config, waits_for_room, next, last, last_id } = schedule;
  const path = `${queuePath(queue)}/schedules/${encodeURIComponent(name)}`;
  const heading = element(
    "div",
    "bar",
    element("b", "", name),
    paused && pill("", "paused"),
    waits_for_room && pill("amber", "waits for room in the queue"),
    element("span", "end"),
    runButton(path, queue, name),
    from_config ? hint("The config file sets it, and can pause it.") : pauseButton(path, schedule),
  );
  const nextTimes = next.map((at) => element("p", "", fullTime(at)));
  const details = facts({
    When: cron ? [element("code", "", cron), ` in ${time_zone ?? "UTC"}`] : `Every ${every}`,
    [paused ? "Next, if resumed" : "Next"]: nextTimes,
    Last: last ? [fullTime(last), " ", last_id && link(messageAddress(queue, last_id), "Open its message")] : "Never",
  });
  return keyed(name, element("section", "card stack", heading, details));
}

/** @param {string} name @returns {Page} */
export function schedulesPage(name) {
  const heading = queueHeading(name, "Schedules");
  const list = element("div", "stack");

  async function refresh() {
    /** @type {{schedules: ScheduleInfo[], cursor?: string}} */
    const { schedules, cursor } = await get(`${queuePath(name)}/schedules`, { ...pageQuery(), limit: "20" });
    const cards = schedules.map((schedule) => scheduleCard(name, schedule));
    const none = hint("There are none. A schedule sends a message to its queue at set times.");
    redraw(list, cards.length > 0 ? cards : none, pager(cursor));
  }

  return {
    title: `Schedules of ${name}`,
    whenMissing: "This queue is not there",
    content: [heading.region, list],
    parts: [heading.refresh, refresh],
  };
}
