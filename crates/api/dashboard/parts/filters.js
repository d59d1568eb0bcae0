// The controls that choose which messages a list shows.

import { listAddress } from "../addresses.js";
import { element, link } from "../dom.js";
import { STATES } from "../states.js";
import { exactBlock, excerpt } from "../text.js";

/** The filters that have a box. A link may bring any of the others. */
const TYPED = ["lane", "type", "tag"];
const NAMES = ["state", ...TYPED, "order_key", "dedup_key", "cause", "before", "after"];

/** @param {URLSearchParams} query @returns {Query} */
export const filtersIn = (query) => Object.fromEntries([...query].filter(([name]) => NAMES.includes(name)));

/** @param {Query} filters @param {string} name */
export function without(filters, name) {
  const others = { ...filters };
  delete others[name];
  return others;
}

/** @param {string} name @param {string} value */
const inWords = (name, value) => [`${name.replace("_", " ")} “`, excerpt(value, 256), "”"];

/** Which messages the filters choose, in a sentence. @param {Query} filters @returns {Content} */
export function describeFilters(filters) {
  const terms = Object.entries(filters).map(([name, value], index) => [
    index > 0 && " and ",
    name === "cause" ? ["this cause:", exactBlock(value)] : inWords(name, value),
  ]);
  return terms.length > 0 ? ["Those with ", terms] : "All that the queue has.";
}

/** @param {string} queue @param {Query} filters */
export function filterForm(queue, filters) {
  const options = [["", "live or dead"], ["any", "any"], ...STATES.map((state) => [state, state])];
  const state = element(
    "select",
    { id: "filter-state", name: "state", onchange: apply },
    options.map(([value, label]) => element("option", { value, selected: value === filters.state }, label)),
  );
  const boxes = TYPED.map((name) =>
    element("input", { id: `filter-${name}`, name, value: filters[name] ?? "", autocapitalize: "off" }),
  );
  const controls = [state, ...boxes];

  function apply() {
    const chosen = { ...filters };
    for (const { name, value } of controls) {
      if (value) chosen[name] = value;
      else if (chosen[name]) delete chosen[name];
    }
    location.hash = listAddress(queue, chosen);
  }

  // An empty box means any lane, so the default lane, whose name is empty, is among these too.
  const unboxed = Object.entries(filters).filter(
    ([name, value]) => name !== "state" && !(value && TYPED.includes(name)),
  );
  const chips = unboxed.map(([name, value]) => {
    const chip = link(listAddress(queue, without(filters, name)), inWords(name, value), " ✕");
    chip.className = "chip";
    chip.title = "Remove this filter";
    return chip;
  });

  const labels = controls.map((control) => element("label", "", control.name, control));
  const form = element("form", "filters", labels, element("button", { id: "filter-apply" }, "Filter"));
  form.onsubmit = (event) => {
    event.preventDefault();
    apply();
  };
  return [form, element("div", "bar", chips)];
}
