// One queue: what its messages wait for, how it moves, and what can be done about it.

import { hurryButton } from "../actions.js";
import { queueAddress } from "../addresses.js";
import { get, queuePath } from "../api.js";
import { card, element, facts, hint, link, pill } from "../dom.js";
import { time } from "../format.js";
import { charts } from "../parts/charts.js";
import { deadLetters } from "../parts/dead-letters.js";
import { laneTable, listLanes } from "../parts/lane-table.js";
import { queueHeading } from "../parts/queue-heading.js";
import { stateTiles } from "../parts/state-tiles.js";
import { waits } from "../parts/waits.js";
import { redraw } from "../redraw.js";
import { exact, exactBlock } from "../text.js";
import { health } from "../words.js";

/** @param {QueueInfo} queue */
function troubleCard(queue) {
  const { tone, why, advice } = health(queue);
  return why && element("section", `card trouble ${tone}`, element("p", "", why), hint(advice));
}

/** @param {QueueInfo} queue */
function sinkCard({ name, sink, subscriptions, effective_policy }) {
  if (subscriptions) {
    const subscribers = link(`${queueAddress(name)}/subscribers`, "its subscribers");
    return card("Sink", hint("This queue is a topic. Its messages are copied to ", subscribers, "."));
  }
  if (!sink) return card("Sink", hint("None. Workers claim from this queue."));
  const state = sink.up
    ? pill("green", "up")
    : [pill("red", "down"), " ", hurryButton("Probe now", name, { state: "retrying" })];
  return card(
    "Sink",
    facts({
      Health: state,
      URL: exact(effective_policy.sink?.url),
      Brokers: exact(effective_policy.sink?.brokers?.join(", ")),
      "Failing since": time(sink.failing_since),
      "Next probe": time(sink.next_probe_at),
      "Last error": exact(sink.last_error),
    }),
  );
}

/** @param {QueueInfo} queue */
function policyCard({ from_config, policy, effective_policy }) {
  const inherited = exactBlock(JSON.stringify(effective_policy, null, 2));
  return card(
    "Policy",
    from_config && hint("It is set in the config file."),
    exactBlock(JSON.stringify(policy, null, 2)),
    element("details", "", element("summary", "", "With all that it inherits"), inherited),
  );
}

/** @param {string} name @returns {Page} */
export function queuePage(name) {
  const heading = queueHeading(name, "Overview");
  const trouble = element("div", "");
  const tiles = element("div", "tiles");
  const plots = element("div", "columns");
  const waiting = waits(name);
  const dead = deadLetters(name);
  const lanes = element("div", "");
  const settings = element("div", "columns");

  async function refreshFigures() {
    const queue = await heading.refresh();
    redraw(trouble, troubleCard(queue));
    redraw(tiles, stateTiles(name, queue.counts, {}));
    redraw(settings, sinkCard(queue), policyCard(queue));
  }

  async function refreshCharts() {
    /** @type {{periods: Period[]}} */
    const { periods } = await get(`${queuePath(name)}/trend`);
    redraw(plots, charts(periods));
  }

  async function refreshLanes() {
    const page = await listLanes(name, { limit: "5" });
    const more = page.cursor && element("p", "", link(`${queueAddress(name)}/lanes`, "All lanes"));
    redraw(
      lanes,
      page.lanes.length > 0 && card("Lanes that are held up, or busiest", laneTable(name, page.lanes), more),
    );
  }

  return {
    title: name,
    whenMissing: "This queue is not there",
    content: [heading.region, trouble, tiles, plots, waiting.region, dead.region, lanes, settings],
    parts: [refreshFigures, refreshCharts, waiting.refresh, dead.refresh, refreshLanes],
  };
}
