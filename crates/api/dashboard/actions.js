// Buttons that change something. Those that act on messages show their count first.

import { call, queuePath } from "./api.js";
import { button, byId, element } from "./dom.js";
import { plural } from "./format.js";

const EFFECTS = {
  Retry: "They are due at once, resting lanes go on, and a sink that is down probes.",
  Replay: "They are delivered again, with the same ids and no failures.",
  Cancel: "They end, and can't be replayed.",
};

let noticeTimer = 0;

/** Does `work`, says how it went, and has the page refreshed. @param {() => Promise<string>} work */
async function perform(work) {
  const notice = byId("notice");
  notice.textContent = await work().catch((error) => `Not done: ${error.message}`);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.textContent = ""), 8000);
  dispatchEvent(new Event("changed"));
}

/** @param {string} question @param {string} effect @param {string} yes @returns {Promise<boolean>} */
function ask(question, effect, yes) {
  const answers = [element("button", "end", "Back"), element("button", { className: "primary", value: "yes" }, yes)];
  const form = element(
    "form",
    { className: "stack", method: "dialog" },
    element("h1", "", question),
    element("p", "faint", effect),
    element("div", "bar", answers),
  );
  const dialog = document.body.appendChild(element("dialog", { ariaLabel: question }, form));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

/** @param {keyof typeof EFFECTS} verb @param {string} queue @param {object} selector */
export function actionButton(verb, queue, selector) {
  /** @param {boolean} dry_run @returns {Promise<{count: number}>} */
  const act = (dry_run) => call(`${queuePath(queue)}/${verb.toLowerCase()}`, { ...selector, dry_run });
  const work = async () => {
    const messages = plural((await act(true)).count, "message");
    if (!(await ask(`${verb} ${messages}?`, EFFECTS[verb], `${verb} ${messages}`))) return "";
    return `${verb} applied to ${plural((await act(false)).count, "message")}.`;
  };
  return button(verb === "Retry" ? "Retry now" : verb, () => perform(work), verb + JSON.stringify(selector));
}

/** @param {QueueInfo} queue */
export function pauseButton({ name, paused }) {
  const verb = paused ? "Resume" : "Pause";
  const work = () => call(`${queuePath(name)}/${verb.toLowerCase()}`, {}).then(() => `${verb}d ${name}.`);
  return button(verb, () => perform(work), "pause");
}
