// Sessions, and their open units of work.

import { run } from "../api.js";
import { ask } from "../dialogs.js";
import { el } from "../dom.js";
import { bytes, duration, plural, rate } from "../format.js";
import { History } from "../history.js";
import { badge, button, card, heading } from "../parts.js";
import { Table, actions, number, text } from "../table.js";

const FIGURES =
  "APPLTAG USERID CONNAME CHANNEL CONNSTAT HANDLES PUTS GETS BACKOUTS UOWSTATE UOWAGE UOWPUTS UOWGETS UOWBYTES";
const history = new History("PUTS", "GETS");
const hasUnit = (connection) => connection.UOWSTATE === "ACTIVE";

const stop = (connection) =>
  ask({
    title: "End this connection?",
    body: [
      el(
        "p",
        el("strong", connection.APPLTAG),
        ` at ${connection.CONNAME} is disconnected, and its open unit of work is backed out.`,
      ),
      hasUnit(connection) &&
        el(
          "p",
          `That discards ${plural(connection.UOWPUTS, "put")}, and returns ${plural(connection.UOWGETS, "message")} to their queues.`,
        ),
      el("p.muted", el("code", connection.name)),
    ],
    verb: "End the connection",
    destroys: true,
    act: () =>
      run({ command: "STOP CONN(0000000000000000)", name: connection.name }).then(
        () => `Ended the connection of ${connection.APPLTAG}.`,
      ),
  });

/** @param {import("../main.js").Visit} visit */
export function connections({ display, redraw, refresh }) {
  const application = (name, { CONNSTAT }) => [el("span.name", name), CONNSTAT === "AWAY" && badge("away", "warn")];
  const who = [
    text("Application", "APPLTAG", application),
    text("User", "USERID"),
    text("From", "CONNAME"),
    text("Connection", "name", (id) => el("code", id)),
  ];
  const end = actions((connection) => button("End", () => stop(connection).then(refresh), { class: "small" }));
  const unit = [
    number("Open for", "UOWAGE", duration),
    number("Puts", "UOWPUTS"),
    number("Gets", "UOWGETS"),
    number("Size", "UOWBYTES", bytes),
  ];
  const work = [
    text("Channel", "CHANNEL"),
    number("Handles", "HANDLES"),
    number("Puts/s", "ratePuts", rate),
    number("Gets/s", "rateGets", rate),
    number("Backouts", "BACKOUTS"),
  ];
  const units = new Table({ name: "units of work", columns: [...who, ...unit, end], redraw, sortBy: "Open for" });
  const all = new Table({ name: "connections", columns: [...who, ...work, end], redraw });
  return {
    async load() {
      [all.rows] = await display(`DISPLAY CONN(*) ${FIGURES}`);
      history.record(all.rows);
      for (const connection of all.rows) {
        connection.ratePuts = history.rate(connection.name, "PUTS");
        connection.rateGets = history.rate(connection.name, "GETS");
      }
      units.rows = all.rows.filter(hasUnit);
    },
    render: () => [
      heading(
        "Connections",
        `${plural(all.rows.length, "connection")}, ${units.rows.length} with an open unit of work`,
      ),
      card("Open units of work", units.tools(), units.render("No unit of work is open.")),
      card("All connections", all.tools(), all.render("There is no connection that you may see.")),
    ],
  };
}
