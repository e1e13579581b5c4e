// The queue managers that this one knows, and its channels to them.

import { run } from "../api.js";
import { ask } from "../dialogs.js";
import { el } from "../dom.js";
import { plural, rate } from "../format.js";
import { health } from "../health.js";
import { History } from "../history.js";
import { badge, button, card, empty, heading } from "../parts.js";
import { Table, actions, number, text } from "../table.js";
import { map, toneOf } from "./map.js";

const history = new History("MSGS");
const TYPES = {
  SDR: "Sender",
  SVR: "Server",
  RCVR: "Receiver",
  RQSTR: "Requester",
  CLUSSDR: "Cluster sender",
  CLUSRCVR: "Cluster receiver",
};
const SENDERS = ["SDR", "SVR", "CLUSSDR"];
// A receiver has a status for each partner.
const instanceOf = (status) => `${status.name} ${status.RQMNAME}`;

const control = (verb, name) =>
  ask({
    title: `${verb} the channel ${name}?`,
    body: el(
      "p",
      verb === "Stop"
        ? "It stops for every partner. Messages wait at the sending end until it is started again."
        : "It will carry messages again.",
    ),
    verb,
    destroys: verb === "Stop",
    act: () => run({ command: `${verb} CHANNEL(X)`, name }).then(() => `Told ${name} to ${verb.toLowerCase()}.`),
  });

/** One row for each status, and one for each channel that has none. */
function instances(statuses, definitions, known) {
  const started = new Set(statuses.map((status) => status.name));
  const isIdle = ({ name, CHLTYPE }) =>
    CHLTYPE in TYPES && !started.has(name) && !name.startsWith("SYSTEM.DEF.") && !name.includes("+");
  const reached = new Map(known.map((manager) => [manager.CHANNEL, manager.name]));
  return [...statuses, ...definitions.filter(isIdle).map((it) => ({ ...it, STATUS: "INACTIVE" }))].map((channel) => {
    const sends = SENDERS.includes(channel.CHLTYPE);
    const partner = channel.RQMNAME || (sends ? (reached.get(channel.name) ?? channel.CONNAME) : "");
    return { ...channel, sends, partner, rate: history.rate(instanceOf(channel), "MSGS") };
  });
}

/** @param {import("../main.js").Visit} visit */
export function channels({ display, redraw, refresh }) {
  const small = (verb, { name }) => button(verb, () => control(verb, name).then(refresh), { class: "small" });
  const table = new Table({
    name: "channels",
    redraw,
    columns: [
      text("Channel", "name", (name, { PROBLEM }) => [el("span.name", name), PROBLEM && el("div.problem", PROBLEM)]),
      { title: "Type", value: (channel) => TYPES[channel.CHLTYPE] },
      text("Partner", "partner"),
      text("State", "STATUS", (state) => badge(state.toLowerCase(), toneOf(state))),
      number("Messages/s", "rate", rate),
      number("Messages", "MSGS"),
      number("Waiting", "XQMSGSA"),
      actions((it) => [
        (it.STATUS === "STOPPED" || (it.sends && it.STATUS !== "RUNNING")) && small("Start", it),
        it.STATUS !== "STOPPED" && small("Stop", it),
      ]),
    ],
  });
  let known = [];
  return {
    async load() {
      const [statuses, definitions, managers] = await display(
        "DISPLAY CHSTATUS(*) WHERE(CHLTYPE NE SVRCONN) ALL",
        "DISPLAY CHANNEL(*) CONNAME",
        "DISPLAY CLUSQMGR(*) QMTYPE SUSPEND",
      );
      history.record(statuses, instanceOf);
      [known, table.rows] = [managers, instances(statuses, definitions, managers)];
    },
    render() {
      const own = health.status?.qmgr ?? "";
      const clusters = [...new Set(known.map((manager) => manager.CLUSTER))].join(", ");
      const drawn = map(own, known, table.rows) ?? empty("This queue manager has no channel to another.");
      return [
        heading(
          "Cluster",
          `${clusters ? `${own} is in ${clusters}` : `${own} is in no cluster`}, and has ${plural(table.rows.length, "channel")}`,
        ),
        card("Map", [], drawn),
        card("Channels", table.tools(), table.render("There is no channel that you may see.")),
      ];
    },
  };
}
