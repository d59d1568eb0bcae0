// Users' text, exactly as it was sent.

import { element } from "./dom.js";

/** A run of one character that can't be seen: a control, a space other than the plain one, or a filler. U+FE0F only colours an emoji. */
const HIDDEN = /([^\P{C}\n\t]|[^\P{Z} ]|[^\P{Default_Ignorable_Code_Point}\uFE0F])\1*/gu;

/** The characters themselves are inside the mark, so that a copy of the text is exact. @param {string} run */
function mark(run) {
  const characters = [...run];
  const code = `U+${run.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
  const made = element("span", "mark", run);
  made.dataset.label = characters.length > 1 ? `${code}×${characters.length}` : code;
  return made;
}

/** @param {string} text @returns {Content[]} */
function withMarks(text) {
  const pieces = [];
  let end = 0;
  for (const match of text.matchAll(HIDDEN)) {
    pieces.push(text.slice(end, match.index), mark(match[0]));
    end = match.index + match[0].length;
  }
  return [...pieces, text.slice(end)];
}

/** Text within a line, such as a key. @param {string | null | undefined} text */
export const exact = (text) => (text ? element("bdi", "exact", withMarks(text)) : undefined);

/** Text of many lines, such as a body. The keyboard can scroll it. @param {string} text */
export const exactBlock = (text) => element("pre", { tabIndex: 0 }, withMarks(text));

/** The start of a text, and no more than its first line. @param {string | null | undefined} text @param {number} length */
export function excerpt(text, length) {
  if (!text) return undefined;
  const start = [...text.replace(/^[\r\n]+/, "").split(/\r?\n/, 1)[0]].slice(0, length).join("");
  return [exact(start), start.length < text.length && "…"];
}

/** @param {string} base64 */
export const bytesOf = (base64) => Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));

/** A body's text, or `undefined` if it is not UTF-8. @param {MessageRecord} record */
export function bodyText({ body_base64 = "", body_length }) {
  const bytes = bytesOf(body_base64);
  // A preview may end in the middle of a character.
  const stream = bytes.length < (body_length ?? 0);
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes, { stream });
  } catch {
    return undefined;
  }
}
