// The MQSC box.

import { call } from "../api.js";
import { ask, explain } from "../dialogs.js";
import { el } from "../dom.js";
import { plural } from "../format.js";
import { button, card, heading } from "../parts.js";

const MOST_RESULTS = 200;
const MOST_SCRIPTS = 50;
const EXAMPLES = [
  "DISPLAY QMGR ALL",
  "DISPLAY QLOCAL(*) WHERE(CURDEPTH GT 0)",
  "DISPLAY CHSTATUS(*)",
  "DEFINE QLOCAL(NEW.QUEUE)",
];
const TONES = { done: "good", ignored: "plain" };

// They outlast a visit to another page. None is stored, since a script may have a password.
const scripts = [];
let results = [];
let draft = "";

/** @param {import("../main.js").Visit} visit */
export function mqsc({ redraw }) {
  let [isRunning, recalled] = [false, -1];
  const box = () => document.getElementById("script");
  const type = (text) => {
    box().value = draft = text;
    box().focus();
  };
  const send = async (script, confirmed) => {
    const answer = await call("mqsc", { script, confirmed });
    if (answer.results)
      results = [...answer.results, ...results.slice(0, Math.max(0, MOST_RESULTS - answer.results.length))];
    if (answer.results?.every((result) => result.outcome in TONES) && box()?.value === script) type("");
    return answer.destructive;
  };
  const confirm = (script, commands) =>
    ask({
      title: `Run ${plural(commands.length, "command")} that may destroy something?`,
      body: [el("pre", commands.join("")), el("p.muted", "No command of the script has run yet.")],
      verb: "Run the script",
      destroys: true,
      act: async () => void (await send(script, true)),
    });
  const run = async () => {
    const script = box().value;
    if (isRunning || !script.trim()) return;
    if (scripts[0] !== script) scripts.unshift(script);
    scripts.splice(MOST_SCRIPTS);
    [isRunning, recalled] = [true, -1];
    redraw();
    try {
      const destructive = await send(script, false);
      if (destructive) await confirm(script, destructive);
    } catch (failure) {
      results = [{ text: explain(failure) }, ...results.slice(0, MOST_RESULTS)];
    }
    isRunning = false;
    redraw();
  };
  const onkeydown = (event) => {
    const step = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      run();
    } else if (step && event.target.value === (scripts[recalled] ?? "")) {
      event.preventDefault();
      recalled = Math.max(-1, Math.min(scripts.length - 1, recalled + step));
      type(scripts[recalled] ?? "");
    }
  };
  const oninput = ({ target }) => (draft = target.value);
  const clear = () => {
    results = [];
    redraw();
  };
  const show = ({ command, text, outcome }) =>
    el(`pre.${TONES[outcome] ?? "bad"}`, command && el("strong", `${command.trimEnd()}\n`), text.trimEnd());
  return {
    eager: true,
    render: () => [
      heading("MQSC", "Commands run with your own authority, and changes go into the audit trail"),
      card(
        "Script",
        el("span.muted", "Ctrl+Enter runs it, and ↑ recalls the last"),
        el(
          "div.script",
          el(
            "textarea",
            { id: "script", rows: 6, spellcheck: "false", "aria-label": "Commands", onkeydown, oninput },
            draft,
          ),
          el(
            "div.actions",
            EXAMPLES.map((text) => button(text, () => type(text), { class: "small" })),
            button("Run", run, { class: "primary", disabled: isRunning }),
          ),
        ),
      ),
      results.length > 0 && card("Results", button("Clear", clear), el("div.transcript", results.map(show))),
    ],
  };
}
