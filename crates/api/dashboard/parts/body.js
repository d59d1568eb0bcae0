// A message's body: as text or as base64, its start or all of it, and as a file.

import { perform } from "../actions.js";
import { get } from "../api.js";
import { button, element, hint } from "../dom.js";
import { size } from "../format.js";
import { redraw } from "../redraw.js";
import { bodyText, bytesOf, exactBlock } from "../text.js";

/** So many bytes are shown until the reader asks for all. */
export const FIRST_BYTES = 12_288;
/** No server takes a larger one. */
const LARGEST_BODY = 16 << 20;

/** @param {string} path Of the message. */
export function bodyCard(path) {
  const region = element("section", "card stack");
  let wantsBase64 = false;
  /** @type {MessageRecord | undefined} Is kept, so that a refresh need not fetch all of the body again. */
  let whole;

  /** @returns {Promise<MessageRecord>} */
  const getWhole = () => get(path, { preview: String(LARGEST_BODY) });

  async function download() {
    const { id, body_base64 = "" } = await getWhole();
    const href = URL.createObjectURL(new Blob([bytesOf(body_base64)], { type: "application/octet-stream" }));
    element("a", { href, download: `${id}.bin` }).click();
    URL.revokeObjectURL(href);
    return "";
  }

  async function showAll() {
    whole = await getWhole();
    return "";
  }

  /** @param {MessageRecord} preview */
  function draw(preview) {
    if (preview.body_base64 === undefined) {
      return redraw(
        region,
        element("h2", "", "Body"),
        hint("It can't be read, since what was stored of it is damaged."),
      );
    }
    // A later send may have replaced the body, which also sets a new time.
    if (whole && (whole.due_at !== preview.due_at || whole.body_length !== preview.body_length)) whole = undefined;
    const record = whole ?? preview;
    const length = preview.body_length ?? 0;
    const text = bodyText(record);
    const isCut = !whole && length > FIRST_BYTES;

    function switchForm() {
      wantsBase64 = !wantsBase64;
      draw(preview);
    }

    const shown = exactBlock(text === undefined || wantsBase64 ? (record.body_base64 ?? "") : text);
    shown.id = "body";
    const heading = element(
      "div",
      "bar",
      element("h2", "", `Body, ${size(length)}`),
      element("span", "end"),
      text !== undefined && button(wantsBase64 ? "As text" : "As base64", switchForm, "form"),
      isCut && button("Show all", () => perform(showAll)),
      button("Download", () => perform(download)),
    );
    redraw(
      region,
      heading,
      text === undefined && hint("It is not UTF-8, so it is shown as base64."),
      isCut && hint(`This is its first ${size(FIRST_BYTES)}.`),
      shown,
    );
  }

  return { region, draw };
}
