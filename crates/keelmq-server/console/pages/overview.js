// The first page: the members, the traffic, and where messages wait.

import { Chart, traffic } from "../chart.js";
import { el } from "../dom.js";
import { count, duration, rate } from "../format.js";
import { health } from "../health.js";
import { History, queueHistory } from "../history.js";
import { card, empty, heading, queueLink, row, tile } from "../parts.js";
import { grid, number, text } from "../table.js";
import { members } from "./members.js";
import { QUEUE_FIGURES, isSystem } from "./queues.js";

const DEEPEST = 6;
const history = new History("TOTALIN", "TOTALOUT");
const COLUMNS = [
  text("Queue", "name", queueLink),
  number("Depth", "CURDEPTH"),
  number("Oldest", "MSGAGE", duration),
  number("Consumers", "IPPROCS"),
];

const totals = { name: "all", TOTALIN: 0, TOTALOUT: 0 };
let earlier = new Map();

/** Adds what each queue has done since last time, so that one that comes or goes makes no jump. */
function addUp(queues) {
  for (const keyword of history.keywords) {
    for (const queue of queues)
      totals[keyword] += Math.max(0, queue[keyword] - (earlier.get(queue.name) ?? queue)[keyword]);
  }
  earlier = new Map(queues.map((queue) => [queue.name, queue]));
  history.record([totals]);
}

/** @param {import("../main.js").Visit} visit */
export function overview({ display, redraw, refresh }) {
  const chart = new Chart(rate, redraw);
  let manager, waiting, deadLetters, troubled;
  return {
    eager: true,
    async load() {
      const [statuses, [settings], queues, channels] = await display(
        "DISPLAY QMSTATUS CONNS",
        "DISPLAY QMGR DEADQ",
        `DISPLAY QSTATUS(*) WHERE(TOTALIN GT 0) ${QUEUE_FIGURES}`,
        "DISPLAY CHSTATUS(*) WHERE(STATUS NE RUNNING)",
      );
      const used = queues.filter((queue) => !isSystem(queue));
      addUp(used);
      queueHistory.record(queues);
      manager = statuses[0];
      waiting = used.filter((queue) => queue.CURDEPTH).sort((one, other) => other.CURDEPTH - one.CURDEPTH);
      deadLetters = settings && (queues.find((queue) => queue.name === settings.DEADQ)?.CURDEPTH ?? 0);
      // Whoever may not see the one may not see the other.
      troubled = manager && channels.filter((channel) => channel.STATUS !== "INACTIVE").length;
    },
    render() {
      const linked = (href, value, isBad) => el("a", { href, class: isBad && "alarm" }, count(value));
      const messages = waiting?.reduce((sum, queue) => sum + queue.CURDEPTH, 0);
      const deepest = waiting?.length
        ? grid(COLUMNS, waiting.slice(0, DEEPEST))
        : empty(waiting ? "No messages are waiting." : "");
      return [
        heading("Overview", health.status && `Queue manager ${health.status.qmgr} and its members`),
        members(refresh),
        row(
          "tiles",
          tile("Messages waiting", linked("#/queues", messages)),
          tile("Connections", linked("#/connections", manager?.CONNS)),
          tile("Dead letters", linked("#/dead-letters", deadLetters, deadLetters > 0)),
          tile("Channels not running", linked("#/cluster", troubled, troubled > 0)),
        ),
        row(
          "halves",
          card("Messages a second", [], chart.render(...traffic(history, totals.name))),
          card("Deepest queues", [], deepest),
        ),
      ];
    },
  };
}
