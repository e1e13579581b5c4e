// Every local queue.

import { sparkline } from "../chart.js";
import { duration, plural, rate } from "../format.js";
import { queueHistory } from "../history.js";
import { card, heading, queueLink, toggle } from "../parts.js";
import { Table, number, text } from "../table.js";

export const QUEUE_FIGURES = "CURDEPTH MSGAGE IPPROCS OPPROCS TOTALIN TOTALOUT";

/** Those that only the queue manager uses. Messages on a transmission queue are an application's. */
export const isSystem = ({ name }) =>
  name.startsWith("SYSTEM.") && !/^SYSTEM\.(CLUSTER\.TRANSMIT\.(?!QUEUE$)|MANAGED\.)/.test(name);

const COLUMNS = [
  text("Queue", "name", queueLink),
  { title: "Depth lately", show: (_, { name }) => sparkline(queueHistory.levels(name, "CURDEPTH")) },
  number("Depth", "CURDEPTH"),
  number("In/s", "rateIn", rate),
  number("Out/s", "rateOut", rate),
  number("Oldest", "MSGAGE", (age, queue) => duration(queue.CURDEPTH ? age : undefined)),
  number("Consumers", "IPPROCS"),
  number("Producers", "OPPROCS"),
];

/** @param {import("../main.js").Visit} visit */
export function queues({ display, redraw }) {
  const table = new Table({ name: "queues", columns: COLUMNS, redraw });
  let [all, showsSystem] = [[], false];
  return {
    async load() {
      [all] = await display(`DISPLAY QSTATUS(*) ${QUEUE_FIGURES}`);
      queueHistory.record(all);
      for (const queue of all) {
        queue.rateIn = queueHistory.rate(queue.name, "TOTALIN");
        queue.rateOut = queueHistory.rate(queue.name, "TOTALOUT");
      }
    },
    render() {
      table.rows = showsSystem ? all : all.filter((queue) => !isSystem(queue));
      const messages = table.rows.reduce((sum, queue) => sum + queue.CURDEPTH, 0);
      const system = toggle("System queues", showsSystem, (isOn) => {
        showsSystem = isOn;
        redraw();
      });
      return [
        heading("Queues", `${plural(messages, "message")} on ${plural(table.rows.length, "queue")}`),
        card(
          "Local queues",
          [system, table.tools()],
          table.render("There is no queue that you may see. DEFINE QLOCAL makes one."),
        ),
      ];
    },
  };
}
