// A message as a row of a list.

import { messageAddress } from "../addresses.js";
import { element, link } from "../dom.js";
import { size, time } from "../format.js";
import { wordPill } from "../states.js";
import { bodyText, exact, excerpt } from "../text.js";

export const MESSAGE_COLUMNS = {
  Id: "name id",
  State: "tight",
  Body: "long",
  "Last error": "long faint",
  Sent: "number",
};

/** @param {MessageRecord} record */
function bodyPreview(record) {
  if (record.body_base64 === undefined) return element("i", "faint", "can't be read");
  const text = bodyText(record);
  if (text === undefined) return element("i", "faint", `binary, ${size(record.body_length ?? 0)}`);
  return element("code", "", excerpt(text, 60));
}

/** @param {string} queue @param {MessageRecord} record @returns {Content[]} */
export const messageCells = (queue, record) => [
  link(messageAddress(queue, record.id), element("code", "", record.id)),
  wordPill(record.state),
  [record.type && [element("b", "", exact(record.type)), " "], bodyPreview(record)],
  excerpt(record.last_error, 80),
  time(record.created_at),
];
