// Buttons that change something. One action runs at a time, and does no more than was confirmed.

import { Refusal, post, queuePath } from "./api.js";
import { ask } from "./dialog.js";
import { button, byId, element, hint } from "./dom.js";
import { number, plural } from "./format.js";
import { refreshNow } from "./polling.js";
import { may } from "./rights.js";

/** @type {Record<Verb, string>} */
const EFFECTS = {
  Retry: "They are due at once. If their lane rests, that ends for all its messages. A sink that is down is tried.",
  Replay: "They are delivered again, with the same ids and no failures.",
  Cancel: "They end, and can't be replayed.",
};
const NOTICE_MILLIS = 10_000;

let isBusy = false;
let noticeTimer = 0;

/** A change was asked for, and nobody has said whether it was made. */
class UnknownResult extends Error {}

/** @template Reply @param {string} path @param {object} [body] @returns {Promise<Reply>} */
async function change(path, body) {
  try {
    return await post(path, body);
  } catch (error) {
    // A server that fails may have done all or some of the work.
    if (error instanceof Refusal && error.status < 500) throw error;
    throw new UnknownResult(/** @type {Error} */ (error).message);
  }
}

/** Does `work`, says how it went, and has the page refreshed. @param {() => Promise<string>} work */
export async function perform(work) {
  const notice = byId("notice");
  if (isBusy) {
    notice.textContent = "Not done: another action is still running.";
    return;
  }
  isBusy = true;
  clearTimeout(noticeTimer);
  notice.textContent = "Working…";
  try {
    notice.textContent = await work();
    noticeTimer = setTimeout(() => (notice.textContent = ""), NOTICE_MILLIS);
  } catch (error) {
    // This stays until the next action or page, since it must not be missed.
    const { message } = /** @type {Error} */ (error);
    notice.textContent =
      error instanceof UnknownResult
        ? `Unknown: it may or may not have been done. ${message} Look at the page before you try again.`
        : `Not done: ${message}`;
  }
  isBusy = false;
  // A refresh would leave selected text as it was.
  getSelection()?.removeAllRanges();
  refreshNow();
}

/** A button that makes one request, and asks nothing first.
 * @param {{label: string, key?: string, path: string, body?: object, done: string}} action */
export function plainButton({ label, key, path, body, done }) {
  return button(label, () => perform(() => change(path, body).then(() => done)), key);
}

/** @param {string} path Of a queue or a schedule. @param {{name: string, paused: boolean}} target */
export function pauseButton(path, { name, paused }) {
  const label = paused ? "Resume" : "Pause";
  const action = { label, key: "pause", path: `${path}/${label.toLowerCase()}`, done: `${label}d ${name}.` };
  return may("operate") && plainButton(action);
}

/** Ends a sink's or a lane's wait, by a retry that is pinned to no message.
 * @param {string} label @param {string} queue @param {Selector} selector */
export function hurryButton(label, queue, selector) {
  const action = { label, path: `${queuePath(queue)}/retry`, body: { ...selector, pinned: "" }, done: "It goes on." };
  return may("operate") && plainButton(action);
}

/** @param {string} path Of the schedule. @param {string} queue @param {string} name */
export function runButton(path, queue, name) {
  async function work() {
    const effect = hint("It sends its message once, and its next times stay as they are.");
    if (!(await ask(`Run ${name} in ${queue} now?`, effect, "Run now"))) return "";
    // A browser repeats a request by itself if its connection closes before any reply.
    const request_id = crypto.getRandomValues(new Uint32Array(4)).join("-");
    /** @type {{id: string}} */
    const { id } = await change(`${path}/run`, { request_id });
    return `Sent ${id}.`;
  }
  return may("admin") && button("Run now", () => perform(work));
}

/** What is special about sending a message in these states again. */
const RETRY_WARNINGS = { scheduled: "whose time has not come", accepted: "which the receiver has already" };

/** Warns of those pinned messages that nobody may expect a retry to send.
 * @param {string} path @param {Selector} selector @param {string | undefined} pinned */
async function retryWarnings(path, selector, pinned) {
  const warnings = [];
  for (const [state, words] of Object.entries(RETRY_WARNINGS)) {
    if (selector.state && selector.state !== state) continue;
    /** @type {Affected} */
    const { count } = await post(path, { state, dry_run: true, pinned });
    const warning = `This includes ${plural(count, `${state} message`)}, ${words}.`;
    if (count > 0) warnings.push(element("p", "warning", warning));
  }
  return warnings;
}

/** Counts the matches, asks, and acts on just the messages that were counted.
 * @param {Verb} verb @param {string} queue @param {Selector} selector @param {Content} subject */
async function confirmAndAct(verb, queue, selector, subject) {
  const page = location.hash;
  const path = `${queuePath(queue)}/${verb.toLowerCase()}`;
  /** @type {Affected} */
  const { count, pinned } = await post(path, { ...selector, dry_run: true, pin: true });
  if (count === 0) return `There is nothing to ${verb.toLowerCase()} now.`;
  const warnings = verb === "Retry" ? await retryWarnings(path, selector, pinned) : [];
  if (location.hash !== page) return "";

  const messages = plural(count, "message");
  const effect = [subject && element("div", "", subject), hint(EFFECTS[verb]), warnings];
  byId("notice").textContent = "";
  if (!(await ask(`${verb} ${messages} in ${queue}?`, effect, `${verb} ${messages}`))) return "";

  byId("notice").textContent = "Working…";
  /** @type {Affected} */
  const acted = await change(path, { ...selector, pinned });
  const rest = acted.count < count ? ` The other ${number(count - acted.count)} had moved on.` : "";
  return `${verb} applied to ${plural(acted.count, "message")}.${rest}`;
}

/**
 * @param {Verb} verb
 * @param {string} queue
 * @param {Selector} selector
 * @param {{label?: string, subject?: Content}} words The button's label, and which messages are meant.
 */
export function actionButton(verb, queue, selector, { label = verb === "Retry" ? "Retry now" : verb, subject } = {}) {
  // A button for some messages must never turn into one for all, with the focus still on it.
  const key = selector.ids ? `${verb} some ${selector.state ?? "of any state"}` : `${verb} all`;
  return may("operate") && button(label, () => perform(() => confirmAndAct(verb, queue, selector, subject)), key);
}
