// The members, and switching over.

import { call } from "../api.js";
import { ask } from "../dialogs.js";
import { el } from "../dom.js";
import { bytes, count, moment } from "../format.js";
import { health, isServing } from "../health.js";
import { badge, button, facts, row } from "../parts.js";

const TONES = { active: "accent", standby: "plain", learner: "warn", unreachable: "bad" };

const switchOver = (to) =>
  ask({
    title: `Make ${to} the active member?`,
    body: el("p", "Applications pause for a moment while they reconnect. Open units of work carry on."),
    verb: "Switch over",
    act: async () => `Member ${(await call("switchover", { to })).active} is now active.`,
  });

export function members(refresh) {
  const all = health.status?.members ?? [];
  const newest = Math.max(...all.map((member) => member.last_index));
  const show = (member) => {
    const { name, role, in_sync, last_index, problem, warnings } = member;
    const behind = newest - last_index;
    const replication = in_sync
      ? el("span.state.good", "In sync")
      : el("span.state.warn", behind ? `${count(behind)} behind` : "Not in sync");
    const mayLead = role === "standby" && in_sync && isServing();
    return el(
      `section.card.member.${role}`,
      { "aria-label": `Member ${name}` },
      el(
        "header",
        el("h2", name, badge(role, TONES[role]), member.preferred && badge("preferred")),
        mayLead && button("Make active", () => switchOver(name).then(refresh), { class: "small" }),
      ),
      el("p.muted", member.address, member.version && ` · version ${member.version}`),
      role !== "unreachable" &&
        facts([
          ["Replication", replication],
          ["Applied entry", count(member.applied_index)],
          ["Term", count(member.term)],
          ["Free disk", bytes(member.free_bytes)],
          ...(member.tls_expires ? [["TLS files last until", moment(member.tls_expires * 1000).slice(0, 10)]] : []),
        ]),
      [problem, ...warnings].filter(Boolean).map((text) => el("p.problem", text)),
    );
  };
  return row("members", all.map(show));
}
