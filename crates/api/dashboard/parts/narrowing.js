// A box that narrows a list by name as one types. Its text is kept in the address.

import { address, currentAddress } from "../addresses.js";
import { element } from "../dom.js";
import { refreshNow } from "../polling.js";

export const narrowingText = () => currentAddress().query.get("text") ?? "";

/** @param {string} label */
export function narrowingBox(label) {
  const box = element("input", {
    id: "narrow",
    type: "search",
    className: "end",
    ariaLabel: label,
    placeholder: `${label} (press /)`,
    autocapitalize: "off",
    value: narrowingText(),
  });
  box.oninput = () => {
    const text = box.value.trim();
    history.replaceState(null, "", address(currentAddress().path, text ? { text } : {}));
    refreshNow();
  };
  return box;
}
