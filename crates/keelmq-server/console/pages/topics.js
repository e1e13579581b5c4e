// The topic tree, and the subscriptions.

import { run } from "../api.js";
import { ask } from "../dialogs.js";
import { el } from "../dom.js";
import { plural, shortened } from "../format.js";
import { badge, button, card, heading, queueLink } from "../parts.js";
import { Table, actions, number, text } from "../table.js";
import { put } from "./put.js";

const KINDS = { ADMIN: "Defined", API: "Application", PROXY: "Cluster" };

const clearRetained = ({ name }) =>
  ask({
    title: "Clear the retained publication?",
    body: el("p", "New subscribers to ", el("strong", name), " will no longer get it."),
    verb: "Clear it",
    destroys: true,
    act: () =>
      run({ command: "CLEAR TOPICSTR(X) CLTRTYPE(RETAINED)", name }).then(() => "Cleared the retained publication."),
  });

const remove = ({ name, DESTCLAS, waiting }) =>
  ask({
    title: "Delete this subscription?",
    body: [
      el("p", el("strong", name), " will get no more publications."),
      DESTCLAS === "MANAGED" &&
        el(
          "p",
          `Its queue is deleted too, with ${waiting === undefined ? "its messages" : plural(waiting, "message")}.`,
        ),
    ],
    verb: "Delete the subscription",
    destroys: true,
    act: () => run({ command: "DELETE SUB(X)", name }).then(() => "Deleted the subscription."),
  });

/** @param {import("../main.js").Visit} visit */
export function topics({ display, redraw, refresh }) {
  const small = (label, action) => button(label, () => action().then(refresh), { class: "small" });
  const long = (value) => el("span.name", { title: value }, shortened(value, 80));
  const tree = new Table({
    name: "topics",
    redraw,
    columns: [
      text("Topic", "name", (name, { RETAINED }) => [long(name), RETAINED === "YES" && badge("retained", "accent")]),
      text("Topic object", "ADMIN"),
      text("Cluster", "CLUSTER"),
      number("Subscriptions", "SUBCOUNT"),
      actions((topic) => [
        topic.RETAINED === "YES" && small("Clear", () => clearRetained(topic)),
        small("Publish", () => put({ topic: topic.name })),
      ]),
    ],
  });
  const subscriptions = new Table({
    name: "subscriptions",
    redraw,
    columns: [
      text("Subscription", "name", (name, { ACTCONN }) => [
        long(name),
        /[^0]/.test(ACTCONN ?? "") && badge("open", "good"),
      ]),
      text("Topic", "TOPICSTR", (topic, { SELECTOR }) => [
        long(topic),
        SELECTOR && el("div.muted", "where ", long(SELECTOR)),
      ]),
      {
        title: "Kind",
        value: ({ SUBTYPE, DURABLE }) => KINDS[SUBTYPE] + (SUBTYPE === "API" && DURABLE === "YES" ? ", durable" : ""),
      },
      text("Queue", "DEST", (queue, { isLocal, DESTQMGR }) =>
        isLocal ? queueLink(queue) : queue && `${queue}@${DESTQMGR}`,
      ),
      number("Delivered", "NUMMSGS"),
      number("Waiting", "waiting"),
      actions((it) => it.DURABLE === "YES" && it.SUBTYPE !== "PROXY" && small("Delete", () => remove(it))),
    ],
  });
  return {
    async load() {
      const [strings, statuses, definitions, queues, [manager]] = await display(
        "DISPLAY TPSTATUS('#') ADMIN CLUSTER SUBCOUNT RETAINED",
        "DISPLAY SBSTATUS(*) ALL",
        "DISPLAY SUB(*) DEST DESTQMGR DESTCLAS SELECTOR",
        "DISPLAY QSTATUS(*) WHERE(CURDEPTH GT 0)",
        "DISPLAY QMGR DEADQ",
      );
      const byName = (objects) => new Map(objects.map((object) => [object.name, object]));
      const [defined, depths] = [byName(definitions), byName(queues)];
      tree.rows = strings.filter((topic) => topic.name);
      subscriptions.rows = statuses.map((status) => {
        const definition = defined.get(status.name) ?? {};
        const isLocal = definition.DEST && ["", manager?.name].includes(definition.DESTQMGR);
        return {
          ...definition,
          ...status,
          isLocal,
          waiting: isLocal ? (depths.get(definition.DEST)?.CURDEPTH ?? 0) : undefined,
        };
      });
    },
    render: () => [
      heading(
        "Topics",
        `${plural(tree.rows.length, "topic")} and ${plural(subscriptions.rows.length, "subscription")}`,
        button("Publish a message", () => put({ topic: "" }).then(refresh), { class: "primary" }),
      ),
      card(
        "Topic tree",
        tree.tools(),
        tree.render("No topic has an object, a subscription or a retained publication."),
      ),
      card("Subscriptions", subscriptions.tools(), subscriptions.render("There is no subscription that you may see.")),
    ],
  };
}
