// Asking before a change, and saying how it went.

import { el, update } from "./dom.js";
import { sentence } from "./format.js";
import { button, notice } from "./parts.js";

const TOAST_MS = 6000;
// The call was interrupted, the session broke, or reconnecting took too long.
const UNSETTLED = [2549, 2009, 2556];

export function toast(text) {
  const node = el("div.toast", text);
  document.getElementById("toasts").append(node);
  setTimeout(() => node.remove(), TOAST_MS);
}

/** Why a change failed. @param {import("./api.js").Failure} failure */
export function explain(failure) {
  const isUnsettled = failure.reason ? UNSETTLED.includes(failure.reason) : failure.isPassing;
  return sentence(failure.message) + (isUnsettled ? " It may or may not have taken effect." : "");
}

/** @returns {HTMLDialogElement} */
export function openDialog(kind, label, ...children) {
  const dialog = el(`dialog.${kind}`, { "aria-label": label }, children);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const field = (label, control) => el("label.field", el("span", label), control);

/**
 * Shows a question or a form. It stays open while `act` runs, and shows the failure if that fails.
 * @param {object} question
 * @param {string} question.title
 * @param {unknown} question.body
 * @param {string} question.verb The label of the button that goes ahead.
 * @param {boolean} [question.destroys]
 * @param {(fields: Record<string, string>) => Promise<string | void>} question.act Returns what to tell the user.
 * @returns {Promise<boolean>} Whether it was tried.
 */
export function ask({ title, body, verb, destroys, act }) {
  let isTried = false;
  const problem = el("div", { role: "alert" });
  // So that a stray Enter destroys nothing.
  const cancel = button("Cancel", () => dialog.close(), { autofocus: destroys });
  const go = el(`button.${destroys ? "danger" : "primary"}`, verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    isTried = go.disabled = cancel.disabled = true;
    try {
      const outcome = await act(Object.fromEntries(new FormData(event.target)));
      if (outcome) toast(outcome);
      dialog.close();
    } catch (failure) {
      update(problem, notice("bad", explain(failure)));
      if (!dialog.open) toast(explain(failure));
    }
    go.disabled = cancel.disabled = false;
  };
  const dialog = openDialog(
    "question",
    title,
    el("form", { onsubmit }, el("h2", title), body, problem, el("footer", cancel, go)),
  );
  dialog.addEventListener("cancel", (event) => go.disabled && event.preventDefault());
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(isTried)));
}
