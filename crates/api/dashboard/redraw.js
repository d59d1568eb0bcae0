// Brings a region of the page up to date without disturbing its reader.
//
// An element that stays is changed in place, so it keeps the focus and its scroll position. Selected text is left as
// it is until a refresh after the selection ends. Nothing moves between the press and the release of a click.

import { element } from "./dom.js";

let isPressed = false;
/** @type {Map<HTMLElement, Content>} What is drawn when the pointer is released. */
const postponed = new Map();

function release() {
  // The click comes after this event, and must still find what was pressed.
  setTimeout(() => {
    isPressed = false;
    for (const [region, content] of postponed) redraw(region, content);
  });
}

addEventListener("pointerdown", () => (isPressed = true));
for (const end of ["pointerup", "pointercancel", "contextmenu", "blur", "hashchange"]) addEventListener(end, release);

/** @param {HTMLElement} region @param {Content[]} content */
export function redraw(region, ...content) {
  if (isPressed) {
    postponed.set(region, content);
    return;
  }
  postponed.delete(region);
  const focused = document.activeElement;
  updateChildren(region, element("div", "", content));
  // An element that has changed its place among its siblings has lost the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key : ""}`;

/** @param {Node} shown @param {Node} wanted */
function updateChildren(shown, wanted) {
  // Reversed, so that `pop` gives the first child of each identity.
  const candidates = Map.groupBy([...shown.childNodes].reverse(), identity);
  const children = [...wanted.childNodes].map((child) => {
    const kept = candidates.get(identity(child))?.pop();
    if (kept) update(kept, child);
    return kept ?? child;
  });

  const leftOver = new Set([...candidates.values()].flat());
  for (const child of leftOver) {
    if (!isSelected(child)) child.remove();
    else if (child instanceof Element) child.classList.add("stale");
  }

  let place = shown.firstChild;
  for (const child of children) {
    while (place && leftOver.has(place)) place = place.nextSibling;
    if (child === place) place = child.nextSibling;
    else if (!isSelected(child)) shown.insertBefore(child, place);
  }
}

/** @param {Node} shown @param {Node} wanted Of the same kind. */
function update(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue && !isSelected(shown)) shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    // Whether a `details` is open is for the reader to say.
    if (!wanted.hasAttribute(name) && name !== "open") shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  if (shown instanceof HTMLElement && wanted instanceof HTMLElement) shown.onclick = wanted.onclick;
  if (shown instanceof HTMLInputElement && wanted instanceof HTMLInputElement) shown.checked = wanted.checked;
  updateChildren(shown, wanted);
}
