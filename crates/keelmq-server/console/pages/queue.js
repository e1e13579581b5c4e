// One queue: its charts, its messages, and who has it open.

import { run } from "../api.js";
import { Chart, traffic } from "../chart.js";
import { ask } from "../dialogs.js";
import { el } from "../dom.js";
import { bytes, count, duration, moment, plural, rate } from "../format.js";
import { queueHistory } from "../history.js";
import { badge, button, card, facts, heading, row, tile } from "../parts.js";
import { Table, grid, number, text } from "../table.js";
import { Browser } from "./browser.js";
import { put } from "./put.js";

const purpose = ({ INPUT, OUTPUT, BROWSE }) =>
  [
    INPUT !== "NO" && (INPUT === "EXCL" ? "exclusive get" : "get"),
    OUTPUT === "YES" && "put",
    BROWSE === "YES" && "browse",
  ]
    .filter(Boolean)
    .join(", ");
const HANDLE_COLUMNS = [
  text("Application", "APPLTAG"),
  text("User", "USERID"),
  text("From", "CONNAME"),
  text("Channel", "CHANNEL"),
  { title: "Open to", value: purpose },
];

const ACTIVITY_COLUMNS = [
  { title: "When", value: ({ DATE, TIME }) => moment(`${DATE}T${TIME.replaceAll(".", ":")}Z`), kind: "tight" },
  text("What", "TEXT"),
  number("Times", "COUNT"),
];

const clear = (name, depth) =>
  ask({
    title: "Clear this queue?",
    body: el(
      "p",
      "Every message on ",
      el("strong", name),
      ` is deleted for good. It has ${plural(depth, "message")} now.`,
    ),
    verb: "Clear the queue",
    destroys: true,
    act: () => run({ command: "CLEAR QLOCAL(X)", name }).then(() => `Cleared ${name}.`),
  });

/** @param {import("../main.js").Visit} visit */
export function queue({ name, display, redraw, refresh }) {
  const [depthChart, rateChart] = [new Chart(count, redraw), new Chart(rate, redraw)];
  const handles = new Table({ name: "handles", columns: HANDLE_COLUMNS, redraw });
  const changed = () => {
    browser.load();
    refresh();
  };
  const browser = new Browser({ queue: name, redraw, changed });
  const reload = (isTried) => isTried && changed();
  let status, definition, activity;
  return {
    async load() {
      const commands = [
        "DISPLAY QSTATUS(X) ALL",
        "DISPLAY QUEUE(X) ALL",
        "DISPLAY QSTATUS(X) TYPE(HANDLE) ALL",
        "DISPLAY QACTIVITY(X) ALL",
      ];
      // A name that ends in * would match others.
      const own = (objects) => objects.filter((object) => object.name === name);
      const answers = await display(...commands.map((command) => ({ command, name })));
      [[status], [definition], handles.rows, activity] = answers.map(own);
      queueHistory.record(status ? [status] : []);
      // Following a link must change nothing, and opening a model would make a queue.
      if (status && browser.isDue()) browser.load();
    },
    render() {
      const disabled = ["PUT", "GET"]
        .filter((call) => definition?.[call] === "DISABLED")
        .map((call) => badge(`${call} disabled`, "warn"));
      const attributes = Object.entries(definition ?? {}).filter(
        ([keyword, value]) => /^[A-Z]/.test(keyword) && value !== "",
      );
      return [
        heading(
          [name, disabled],
          definition?.DESCR,
          button("Put a message", () => put({ queue: name }).then(reload), { class: "primary" }),
          button("Clear", () => clear(name, status.CURDEPTH).then(reload), { disabled: !status?.CURDEPTH }),
        ),
        status && [
          row(
            "tiles",
            tile("Depth", count(status.CURDEPTH), bytes(status.CURBYTES)),
            tile("Oldest message", duration(status.CURDEPTH ? status.MSGAGE : undefined)),
            tile("Consumers", count(status.IPPROCS)),
            tile("Uncommitted", count(Number(status.UNCOM) || 0)),
          ),
          row(
            "halves",
            card(
              "Depth",
              [],
              depthChart.render({ label: "Messages", tone: "first", points: queueHistory.levels(name, "CURDEPTH") }),
            ),
            card("Messages a second", [], rateChart.render(...traffic(queueHistory, name))),
          ),
        ],
        browser.render(),
        status && card("Open handles", [], handles.render("No application has it open.")),
        activity.length > 0 && card("Recent activity", [], grid(ACTIVITY_COLUMNS, activity.toReversed())),
        definition &&
          el("details.card.attributes", { "data-key": "attributes" }, el("summary", "Attributes"), facts(attributes)),
      ];
    },
  };
}
