// A line chart of what the page has seen since it was opened.

import { element, pill } from "./dom.js";
import { duration } from "./format.js";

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

/**
 * @param {string} title
 * @param {number[]} times In seconds, one for each value.
 * @param {{name: string, tone: string, values: number[]}[]} series
 * @param {(value: number) => string} show
 */
export function chart(title, times, series, show) {
  const now = times.at(-1) ?? 0;
  const span = Math.max(30, now - (times[0] ?? 0));
  const top = ceiling(Math.max(0, ...series.flatMap(({ values }) => values)));
  const plot = shape("svg", { viewBox: `${-span} 0 ${span} 1`, preserveAspectRatio: "none", "aria-hidden": "true" });
  for (const { tone, values } of series.filter(({ values }) => values.length)) {
    const points = values.map((value, index) => `${times[index] - now},${1 - value / top}`).join(" ");
    plot.append(
      shape("polygon", { class: tone, points: `${times[0] - now},1 ${points} 0,1` }),
      shape("polyline", { class: tone, points }),
    );
  }
  const legend = series.map(({ name, tone, values }) => pill(tone, `${name} ${show(values.at(-1) ?? 0)}`));
  const axis = element("small", "", element("span", "", `${duration(span)} ago`), "now");
  return element(
    "section",
    "card chart",
    element("h2", "", title),
    element("small", "", show(top)),
    plot,
    axis,
    element("div", "bar", legend),
  );
}
