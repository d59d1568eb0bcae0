// What all pages of a queue begin with: its name, its health, and a tab for each page.

import { pauseButton } from "../actions.js";
import { queueAddress } from "../addresses.js";
import { getQueue, queuePath } from "../api.js";
import { element, link, pill } from "../dom.js";
import { number } from "../format.js";
import { redraw } from "../redraw.js";
import { health } from "../words.js";

/** @param {QueueInfo} queue @param {string} current */
function tabs({ name, schedules, subscriptions }, current) {
  const pages = [
    { label: "Overview", path: "" },
    { label: "Messages", path: "/messages" },
    { label: "Lanes", path: "/lanes" },
    { label: "Schedules", path: "/schedules", count: schedules },
    { label: "Subscribers", path: "/subscribers", count: subscriptions },
  ];
  return pages.map(({ label, path, count }) => {
    const tab = link(`${queueAddress(name)}${path}`, label, count ? ` (${number(count)})` : "");
    tab.ariaCurrent = label === current ? "page" : null;
    return tab;
  });
}

/** @param {string} name @param {string} current The label of the page's tab. */
export function queueHeading(name, current) {
  const region = element("div", "stack");

  async function refresh() {
    const queue = await getQueue(name);
    const { tone, label } = health(queue);
    const pause = pauseButton(queuePath(name), queue);
    redraw(
      region,
      element("div", "bar", element("h1", "", name), pill(tone, label), element("span", "end"), pause),
      element("nav", { className: "tabs", ariaLabel: "Pages of this queue" }, tabs(queue, current)),
    );
    return queue;
  }

  return { region, refresh };
}
