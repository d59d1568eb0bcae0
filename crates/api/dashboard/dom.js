// Builds elements. Nothing here reads markup, so users' text can only ever be text.

/** @param {Content} content @returns {(Node | string)[]} */
export function nodes(content) {
  if (Array.isArray(content)) return content.flatMap(nodes);
  return content ? [content] : [];
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties Its classes, or its properties.
 * @param {Content[]} content
 */
export function element(tag, properties, ...content) {
  const made = document.createElement(tag);
  Object.assign(made, typeof properties === "string" ? { className: properties } : properties);
  for (const node of nodes(content)) made.append(node);
  return made;
}

/** Says what an element stands for, so that a refresh keeps it as long as that thing is there.
 * @template {HTMLElement} Keyed @param {string} key @param {Keyed} made */
export function keyed(key, made) {
  made.dataset.key = key;
  return made;
}

/** @param {string} href @param {Content[]} content */
export const link = (href, ...content) => keyed(href, element("a", { href }, content));

/** The second click of a double click does nothing.
 * @param {string} label @param {() => unknown} act @param {string} key For a button whose label changes. */
export function button(label, act, key = label) {
  /** @param {MouseEvent} event */
  const onclick = (event) => event.detail <= 1 && act();
  return keyed(key, element("button", { type: "button", onclick }, label));
}

/** @param {string} tone @param {string} text */
export const pill = (tone, text) => element("span", `pill ${tone}`, text);

/** @param {Content[]} content */
export const hint = (...content) => element("p", "faint", content);

/** @param {string} title @param {Content[]} content */
export const card = (title, ...content) => element("section", "card stack", element("h2", "", title), content);

/** @param {Record<string, string>} columns Each heading, with its cells' classes. @param {Row[]} rows */
export function table(columns, rows) {
  const headings = Object.keys(columns);
  /** On a phone the headings are hidden, and a cell shows its own. @param {Content} content @param {number} index */
  function cell(content, index) {
    const made = element("td", columns[headings[index]], content);
    made.dataset.label = headings[index];
    return made;
  }
  const headingCells = headings.map((heading) => element("th", columns[heading], heading));
  const body = rows.map(({ key, cells }) => keyed(key, element("tr", "", cells.map(cell))));
  return element("table", "", element("thead", "", element("tr", "", headingCells)), element("tbody", "", body));
}

/** Names with their values, but for those that have none. @param {Record<string, Content>} values */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value);
  const pairs = given.map(([name, value]) => [
    keyed(name, element("dt", "", name)),
    keyed(name, element("dd", "", value)),
  ]);
  return element("dl", "", pairs);
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
