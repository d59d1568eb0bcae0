// Builds elements. Nothing here reads markup, so users' text can only ever be text.

/** @param {Content} content @returns {(Node | string)[]} */
const nodes = (content) => (Array.isArray(content) ? content.flatMap(nodes) : content ? [content] : []);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties Its classes, or its properties.
 * @param {Content[]} content
 */
export function element(tag, properties, ...content) {
  const made = document.createElement(tag);
  Object.assign(made, typeof properties === "string" ? { className: properties } : properties);
  made.append(...nodes(content));
  return made;
}

/** Replaces a region's content if that changes it, and keeps the keyboard's place.
 * @param {HTMLElement} region @param {Content[]} content */
export function fill(region, ...content) {
  const next = /** @type {HTMLElement} */ (region.cloneNode());
  next.append(...nodes(content));
  if (next.isEqualNode(region)) return;
  const controls = () => /** @type {HTMLElement[]} */ ([...region.querySelectorAll("a, button")]);
  const focused = controls().find((control) => control === document.activeElement);
  /** @param {HTMLElement} control */
  const key = (control) => control.getAttribute("href") ?? control.getAttribute("name");
  region.replaceChildren(...next.childNodes);
  if (focused)
    controls()
      .find((control) => key(control) === key(focused))
      ?.focus({ preventScroll: true });
}

/** @param {string} href @param {Content[]} content */
export const link = (href, ...content) => element("a", { href }, content);

/** @param {string} label @param {() => unknown} onclick @param {string} name Tells it from its neighbours. */
export const button = (label, onclick, name = label) => element("button", { type: "button", name, onclick }, label);

/** @param {string} tone @param {string} text */
export const pill = (tone, text) => element("span", `pill ${tone}`, text);

/** @param {string} title @param {Content[]} content */
export const card = (title, ...content) => element("section", "card", element("h2", "", title), content);

/** @param {Record<string, string>} columns Each heading, with its cells' classes. @param {Content[][]} rows */
export function table(columns, rows) {
  const classes = Object.values(columns);
  const headings = Object.entries(columns).map(([heading, className]) => element("th", className, heading));
  /** @param {Content[]} cells */
  const row = (cells) =>
    element(
      "tr",
      "",
      cells.map((cell, index) => element("td", classes[index], cell)),
    );
  return element("table", "", element("thead", "", element("tr", "", headings)), element("tbody", "", rows.map(row)));
}

/** Names with their values, but for those that have none. @param {Record<string, Content>} values */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value);
  return element(
    "dl",
    "",
    given.map(([name, value]) => [element("dt", "", name), element("dd", "", value)]),
  );
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
