// A queue's last hour, as line charts.

import { element, pill } from "../dom.js";
import { duration, number } from "../format.js";
import { TONES } from "../states.js";

/** @typedef {{name: string, tone: string, value: (period: Period) => number}} Line */

/** The time axis is at least so many seconds long. */
const SHORTEST_SPAN = 120;

/** @param {string} tag @param {Record<string, string>} attributes */
function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** The first of 1, 2, 5, 10, 20… that is no less than `value`. @param {number} value */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10);
}

/** @param {string} title @param {Period[]} periods @param {Line[]} lines @param {(value: number) => string} show */
function chart(title, periods, lines, show) {
  const first = periods[0];
  const last = periods[periods.length - 1];
  const age = first.ended_seconds_ago + first.seconds;
  const span = Math.max(SHORTEST_SPAN, age);
  const top = ceiling(Math.max(...lines.flatMap(({ value }) => periods.map(value))));

  // The x of a point is the seconds before now, negated. Its y goes from 1 at the bottom to 0 at the top.
  const plot = shape("svg", { viewBox: `${-span} 0 ${span} 1`, preserveAspectRatio: "none", "aria-hidden": "true" });
  for (const { tone, value } of lines) {
    const ends = periods.map((period) => `${-period.ended_seconds_ago},${1 - value(period) / top}`);
    const points = [`${-age},${1 - value(first) / top}`, ...ends].join(" ");
    plot.append(shape("polygon", { class: tone, points: `${-age},1 ${points} 0,1` }));
    plot.append(shape("polyline", { class: tone, points }));
  }

  const axis = element("small", "", element("span", "", `${duration(span)} ago`), "now");
  const legend = lines.map(({ name, tone, value }) => pill(tone, `${name} ${show(value(last))}`));
  const content = [element("h2", "", title), element("small", "", show(top)), plot, axis];
  return element("section", "card chart", content, element("div", "bar", legend));
}

/** The last period may have only just begun, and its rates would then be a cliff or a spike.
 * So it is joined to the one before. @param {Period[]} periods */
function withLastTwoJoined(periods) {
  if (periods.length < 2) return periods;
  const [before, last] = periods.slice(-2);
  const outcomes = { ...before.outcomes };
  for (const [name, count] of Object.entries(last.outcomes)) outcomes[name] = (outcomes[name] ?? 0) + count;
  return [...periods.slice(0, -2), { ...last, seconds: before.seconds + last.seconds, outcomes }];
}

/** @param {Period[]} trend Oldest first, and at least one. */
export function charts(trend) {
  const periods = withLastTwoJoined(trend);
  const outcomes = new Set(["done", ...periods.flatMap((period) => Object.keys(period.outcomes))]);
  /** @type {Line[]} */
  const rates = [...outcomes].map((name) => ({
    name,
    tone: TONES[name] ?? "",
    value: (period) => (period.outcomes[name] ?? 0) / Math.max(period.seconds, 1),
  }));
  /** @type {Line} */
  const backlog = { name: "messages", tone: "blue", value: (period) => period.backlog };
  /** @type {Line} */
  const oldest = { name: "waiting", tone: "violet", value: (period) => period.oldest_age_seconds };
  return [
    chart("Outcomes a second", periods, rates, number),
    chart("Backlog", periods, [backlog], number),
    chart("Oldest age", periods, [oldest], duration),
  ];
}
