// Asks for a token.

import { token } from "../api.js";
import { element, hint } from "../dom.js";

/** @param {(token: string) => void} use */
export function tokenForm(use) {
  const input = element("input", {
    type: "password",
    ariaLabel: "Token",
    placeholder: "Token",
    required: true,
    pattern: "[ -~]*",
  });
  const advice = token()
    ? "That token is not valid."
    : "Looking needs the scope “read”, and mending “operate”. It is kept in this tab alone.";
  const content = [element("h1", "", "This server needs a token"), hint(advice), input];
  const form = element("form", "card stack narrow", content, element("button", "primary", "Continue"));
  form.onsubmit = (event) => {
    event.preventDefault();
    use(input.value.trim());
  };
  return form;
}
