// A queue's messages, a page at a time. It is read only when asked, since an administrator's browse is audited.

import { call } from "../api.js";
import { el } from "../dom.js";
import { bytes, clock, moment, plural, sentence } from "../format.js";
import { button, card, empty, notice } from "../parts.js";
import { grid, number, saveButton, text } from "../table.js";
import { move, remove, sendBack } from "./acts.js";
import { reasonOf, showMessage } from "./message.js";

const preview = (message) => message.body ?? message.body_hex.replace(/../g, "$& ");
const ORDINARY = [
  text("Put at", "put_time", moment, "tight"),
  text("By", "put_application", undefined, "tight"),
  number("Priority", "priority"),
  number("Backouts", "backout_count"),
];
const DEAD = [
  {
    title: "Failed at",
    value: (message) => message.dead_letter?.time ?? message.put_time,
    show: moment,
    kind: "tight",
  },
  { title: "Reason", value: (message) => reasonOf(message.dead_letter), kind: "tight" },
  { title: "Bound for", value: (message) => message.dead_letter?.queue, kind: "tight" },
];

export class Browser {
  #answer;
  #failure;
  #selector = "";
  /** The token of the last message of each earlier page. */
  #starts = [];
  #chosen = new Set();
  #loads = 0;

  /** @param {{ queue: string, redraw: () => void, changed: () => void }} options `changed` should load it again. */
  constructor(options) {
    Object.assign(this, options);
  }

  async load(starts = this.#starts) {
    const turn = ++this.#loads;
    const asked = call("browse", { queue: this.queue, selector: this.#selector, after: starts.at(-1) });
    const [answer, failure] = await asked.then(
      (answer) => [answer],
      (failure) => [undefined, failure],
    );
    if (turn !== this.#loads) return;
    if (answer && starts.length && !answer.messages.length) return this.load(starts.slice(0, -1));
    [this.#answer, this.#failure, this.#starts] = [answer && { ...answer, at: Date.now() }, failure, starts];
    this.#chosen = new Set(answer?.messages.map((message) => message.token).filter((token) => this.#chosen.has(token)));
    this.redraw();
  }

  /** Whether it has yet to get an answer from an active member. */
  isDue() {
    return !this.#loads || Boolean(this.#failure?.isPassing);
  }

  #actions(messages) {
    const picked = messages.filter((message) => this.#chosen.has(message.token));
    const reasons = picked.map((message) => message.dead_letter?.reason);
    const chosen = {
      queue: this.queue,
      which: { tokens: picked.map((message) => message.token) },
      size: picked.length,
      reasons,
    };
    const offer = (label, act) =>
      button(label, async () => (await act(chosen)) && this.changed(), { disabled: !picked.length });
    return [
      messages.some((message) => message.dead_letter) && offer("Send back", sendBack),
      offer("Move", move),
      offer("Delete", remove),
    ];
  }

  #columns(messages) {
    const box = (label, listed) => {
      const onchange = ({ target }) => {
        for (const { token } of listed) this.#chosen[target.checked ? "add" : "delete"](token);
        this.redraw();
      };
      return el("input", {
        type: "checkbox",
        "aria-label": label,
        checked: listed.every(({ token }) => this.#chosen.has(token)),
        onchange,
      });
    };
    const open = (body, message) =>
      button(body.trim() || "(empty)", () => showMessage(this.queue, message), { class: "link" });
    return [
      { title: box("Choose all", messages), show: (_, message) => box("Choose", [message]), kind: "tight" },
      ...(messages.some((message) => message.dead_letter) ? DEAD : ORDINARY),
      number("Size", "length", bytes),
      { title: "Body", value: preview, show: open, kind: "preview" },
    ];
  }

  render() {
    const { messages = [], has_more, at } = this.#answer ?? {};
    const [columns, starts] = [this.#columns(messages), this.#starts];
    const onchange = ({ target }) => {
      this.#selector = target.value;
      this.load([]);
    };
    const tools = [
      el("input.selector", {
        type: "search",
        placeholder: "Selector, as in region = 'EU'",
        "aria-label": "Selector",
        onchange,
      }),
      button("Refresh", () => this.load()),
      saveButton("messages", [text("Message id", "message_id"), ...columns], () => messages),
      this.#actions(messages),
    ];
    if (this.#failure) return card("Messages", tools, notice("warn", sentence(this.#failure.message)));
    const unread = this.#loads
      ? "Loading…"
      : "This is not a local queue that you may display. Refresh tries to browse it.";
    const none = at
      ? `There was no ${this.#selector ? "such " : ""}message at ${clock(at)}, apart from any that applications hold.`
      : unread;
    if (!messages.length) return card("Messages", tools, empty(none));
    const page = has_more || starts.length ? ` on page ${starts.length + 1}` : "";
    const footer = el(
      "footer",
      el("span", `${plural(messages.length, "message")}${page}, as of ${clock(at)}`),
      button("Previous", () => this.load(starts.slice(0, -1)), { disabled: !starts.length }),
      button("Next", () => this.load([...starts, messages.at(-1).token]), { disabled: !has_more }),
    );
    return card("Messages", tools, grid(columns, messages), footer);
  }
}
