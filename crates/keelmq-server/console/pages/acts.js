// Moving, deleting and sending back messages, after asking.

import { NOT_AUTHORIZED, call } from "../api.js";
import { ask, field } from "../dialogs.js";
import { el } from "../dom.js";
import { count, plural } from "../format.js";
import { notice } from "../parts.js";

/**
 * @typedef {object} Chosen
 * @property {string} queue
 * @property {object} which As the member takes it: tokens, or a group of dead letters.
 * @property {string} [about] Which they are, if they were not picked one by one.
 * @property {number} size
 * @property {number[]} reasons Those of the dead letters among them.
 */

/** @param {Chosen} chosen */
function confirm({ queue, which, about, size }, question, deed, action) {
  const act = async (fields) => {
    const { done, gone, refused, first_refusal } = await call("act", { queue, which, action: action(fields) });
    const told = `${deed} ${plural(done, "message")}.${gone ? ` Gone already, or held by an application: ${count(gone)}.` : ""}`;
    if (refused)
      throw Object.assign(new Error(`${told} ${count(refused)} stayed: ${first_refusal.error}`), first_refusal);
    return told;
  };
  return ask({
    ...question,
    body: [about && el("p.muted", about), question.body],
    title: `${question.verb} ${plural(size, "message")}?`,
    act,
  });
}

/** @param {Chosen} chosen */
export function sendBack(chosen) {
  const body = [
    el("p", "Each loses its dead-letter header, and goes where it was bound for."),
    chosen.reasons.includes(NOT_AUTHORIZED) &&
      notice("warn", "Some were refused because their sender had no authority. They will be put with yours."),
  ];
  return confirm(chosen, { verb: "Send back", body }, "Sent back", () => "send_back");
}

/** @param {Chosen} chosen */
export function move(chosen) {
  const body = [
    el("p", "Each leaves ", el("strong", chosen.queue), ", and keeps its ids and context."),
    field("To the queue, as QUEUE or QUEUE@QMGR", el("input", { name: "to", required: true, autocomplete: "off" })),
  ];
  return confirm(chosen, { verb: "Move", body }, "Moved", ({ to }) => ({ move: to.trim() }));
}

/** @param {Chosen} chosen */
export function remove(chosen) {
  const body = el(
    "p",
    `This removes ${chosen.size === 1 ? "it" : "them"} from `,
    el("strong", chosen.queue),
    " for good.",
  );
  return confirm(chosen, { verb: "Delete", destroys: true, body }, "Deleted", () => "delete");
}
