// The form that puts or publishes a message.

import { call } from "../api.js";
import { ask, field } from "../dialogs.js";
import { el } from "../dom.js";

const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** @param {{ queue: string } | { topic: string }} target */
export function put(target) {
  const isTopic = "topic" in target;
  // Sending the same form again, after a failure with no outcome, puts no second message.
  let key = newKey();
  const input = (name, attributes) => el("input", { name, autocomplete: "off", ...attributes });
  const body = el(
    "div.fields",
    { oninput: () => (key = newKey()) },
    isTopic && field("Topic", input("topic", { value: target.topic, required: true })),
    field("Body", el("textarea", { name: "body", rows: 7, spellcheck: "false", autofocus: !isTopic })),
    el(
      "div.inline",
      field("Priority", input("priority", { type: "number", min: 0, max: 9, placeholder: "default" })),
      field("Expires after (s)", input("expiry", { type: "number", min: 1, placeholder: "never" })),
      field("Reply-to queue", input("replyTo")),
    ),
    !isTopic && field("Correlation id, as text or 48 hex digits", input("correlation")),
    field(
      "Properties, one to a line, as name=text or name:int=7",
      el("textarea", { name: "properties", rows: 2, spellcheck: "false" }),
    ),
    isTopic &&
      el(
        "label.toggle",
        input("retain", { type: "checkbox" }),
        "Retain it, in place of the topic's last retained publication",
      ),
  );
  const act = async (fields) => {
    await call("put", {
      to: isTopic ? { topic: { string: fields.topic, retain: "retain" in fields } } : target,
      key,
      body: fields.body,
      priority: fields.priority ? Number(fields.priority) : null,
      expiry_seconds: fields.expiry ? Number(fields.expiry) : null,
      reply_to: fields.replyTo.trim(),
      correlation_id: fields.correlation ?? "",
      properties: fields.properties.split("\n").filter((line) => line.trim()),
    });
    return isTopic ? `Published on ${fields.topic}.` : `Put a message on ${target.queue}.`;
  };
  return ask({
    title: isTopic ? "Publish a message" : `Put a message on ${target.queue}`,
    body,
    verb: isTopic ? "Publish" : "Put",
    act,
  });
}
