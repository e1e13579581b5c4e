// The dead-letter queue: by reason and destination, and message by message.

import { call } from "../api.js";
import { el } from "../dom.js";
import { count, moment, plural, sentence } from "../format.js";
import { button, card, empty, heading, notice, queueLink } from "../parts.js";
import { Table, actions, number, text } from "../table.js";
import { remove, sendBack } from "./acts.js";
import { Browser } from "./browser.js";
import { reasonOf } from "./message.js";

/** @param {import("../main.js").Visit} visit */
export function deadLetters({ display, redraw, refresh }) {
  let browser, depth, failure;
  const summarize = async () => {
    [groups.rows, failure] = await call("dead-letters", { queue: browser.queue }).then(
      (rows) => [rows],
      (failure) => [[], failure],
    );
    redraw();
  };
  const reload = () => Promise.all([summarize(), browser.load()]);
  const changed = () => {
    reload();
    refresh();
  };
  const small = (label, act, { reason, queue, queue_manager, newest_ms, count: size }) => {
    const chosen = {
      queue: browser.queue,
      which: { letters: { reason, queue, queue_manager, newest_ms } },
      about: `Those for ${queue} at ${queue_manager}, with reason ${reason}.`,
      size,
      reasons: [reason],
    };
    return button(label, async () => (await act(chosen)) && changed(), { class: "small" });
  };
  const cause = (name, group) => [el("span.name", name), group.reason > 0 && el("div.muted", sentence(group.meaning))];
  const groups = new Table({
    name: "dead letters",
    redraw,
    sortBy: "Messages",
    columns: [
      { title: "Reason", value: (group) => reasonOf(group.reason && group), show: cause },
      text("Bound for", "queue"),
      text("At", "queue_manager"),
      number("Messages", "count"),
      { title: "Oldest", value: (group) => moment(group.oldest_ms), kind: "tight" },
      { title: "Newest", value: (group) => moment(group.newest_ms), kind: "tight" },
      actions((group) => group.reason > 0 && [small("Send back", sendBack, group), small("Delete", remove, group)]),
    ],
  });
  return {
    async load() {
      const [[manager]] = await display("DISPLAY QMGR DEADQ");
      if (browser?.queue !== manager?.DEADQ) browser = undefined;
      if (!manager?.DEADQ) return;
      const [[status]] = await display({ command: "DISPLAY QSTATUS(X) CURDEPTH", name: manager.DEADQ });
      depth = status?.CURDEPTH;
      browser ??= new Browser({ queue: manager.DEADQ, redraw, changed });
      if (browser.isDue() || failure?.isPassing) await reload();
    },
    render() {
      if (!browser) return [heading("Dead letters"), empty("The queue manager has no DEADQ, or you may not see it.")];
      const grouped = groups.rows.reduce((sum, group) => sum + group.count, 0);
      return [
        heading("Dead letters", [depth !== undefined && `${plural(depth, "message")} on `, queueLink(browser.queue)]),
        card(
          "By reason",
          [
            depth > grouped && !failure && el("span.muted", `${count(grouped)} of ${count(depth)} are counted`),
            button("Refresh", reload),
            groups.tools(),
          ],
          failure ? notice("warn", sentence(failure.message)) : groups.render("There are no dead letters."),
        ),
        browser.render(),
      ];
    },
  };
}
