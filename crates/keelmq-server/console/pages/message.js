// One message in full.

import { call } from "../api.js";
import { openDialog } from "../dialogs.js";
import { el, update } from "../dom.js";
import { bytes, dump, sentence } from "../format.js";
import { button, facts, notice } from "../parts.js";

const VIEWS = { auto: "Auto", text: "Text", ebcdic: "EBCDIC", hex: "Hex" };
const NOT_IN_DESCRIPTOR = ["token", "body", "body_hex", "truncated", "header_error", "data_length", "data_format"];

export const reasonOf = (letter) =>
  letter ? `${letter.reason} ${letter.reason_name}`.trim() : "No dead-letter header";

function section(title, fields, label = (name) => name) {
  const pairs = Object.entries(fields).map(([name, value]) => [label(name), el("code", String(value))]);
  return pairs.length > 0 && [el("h3", title), facts(pairs)];
}

function descriptor(title, message) {
  const isPlain = ([name, value]) => !NOT_IN_DESCRIPTOR.includes(name) && typeof value !== "object" && value !== "";
  const label = (name) => sentence(name.replaceAll("_", " ")).slice(0, -1);
  return [
    section("Properties", message.properties),
    section(title, Object.fromEntries(Object.entries(message).filter(isPlain)), label),
  ];
}

const header = (it) => [
  section(it.header, it.fields),
  it.folders?.map((folder) => el("pre", folder)),
  it.descriptor && descriptor("Its own descriptor", it.descriptor),
];

/** `message` is as the list has it, with only the start of its body. */
export function showMessage(queue, message) {
  const content = el("div");
  let [view, problem] = ["auto", undefined];
  const load = async (wanted) => {
    view = wanted;
    try {
      const answer = await call("message", { queue, token: message.token, view });
      if (view === wanted) [message, problem] = [answer, undefined];
    } catch (failure) {
      problem = failure.message;
    }
    draw();
  };
  const draw = () => {
    const { dead_letter: letter, body, body_hex, truncated, data_length, header_error } = message;
    const views = Object.entries(VIEWS).map(([name, label]) =>
      button(label, () => load(name), { class: "small", "aria-pressed": String(name === view) }),
    );
    update(
      content,
      el(
        "header",
        el("h2", "Message on ", queue),
        button("Close", () => dialog.close()),
      ),
      [problem, header_error].filter(Boolean).map((text) => notice("warn", sentence(text))),
      letter &&
        notice("bad", `It could not be put on ${letter.queue} at ${letter.queue_manager}: ${reasonOf(letter)}.`),
      el(
        "header",
        el("h3", `Body, ${bytes(data_length)}${truncated ? ", of which this is the start" : ""}`),
        el("div.actions", views),
      ),
      el("pre.body", body ?? dump(body_hex)),
      descriptor("Descriptor", message),
      message.headers.map(header),
    );
  };
  draw();
  const dialog = openDialog("drawer", "Message", content);
  load(view);
}
