// Asks before something is changed.

import { button, element } from "./dom.js";

/** Leaving the page answers no.
 * @param {string} question @param {Content} effect @param {string} yes @returns {Promise<boolean>} */
export function ask(question, effect, yes) {
  const dialog = element("dialog", { ariaLabel: question });
  const decline = () => dialog.close();
  const back = button("Back", decline);
  back.className = "end";
  back.autofocus = true;
  const confirm = button(yes, () => dialog.close("yes"));
  confirm.className = "primary";
  dialog.append(element("div", "stack", element("h1", "", question), effect, element("div", "bar", back, confirm)));

  document.body.append(dialog);
  dialog.showModal();
  addEventListener("hashchange", decline);
  return new Promise((resolve) => {
    dialog.onclose = () => {
      removeEventListener("hashchange", decline);
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
