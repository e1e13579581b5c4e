// The map: this queue manager in the middle, and an arrow for each direction of each partner.

import { el, svg } from "../dom.js";
import { brief, count, rate, shortened } from "../format.js";

const MOST_PARTNERS = 24;
const [WIDTH, ROW, BOX_WIDTH, BOX_HEIGHT] = [1040, 100, 168, 68];
// Between the middle of a box and each of its arrows.
const LANE = 12;
const WORST_FIRST = ["bad", "warn", "good", "plain"];

/** @returns {import("../parts.js").Tone} */
export const toneOf = (state) =>
  ({ RUNNING: "good", INACTIVE: "plain", RETRYING: "bad", STOPPED: "bad" })[state] ?? "warn";
const rank = (state) => WORST_FIRST.indexOf(toneOf(state));

/** Several channels in one direction are one arrow, in the state of the worst. */
function flow(channels) {
  const sum = (key) => channels.reduce((total, channel) => total + (channel[key] || 0), 0);
  const [worst] = channels.map((channel) => channel.STATUS).sort((one, other) => rank(one) - rank(other));
  return (
    worst && {
      state: worst,
      rate: sum("rate"),
      waiting: sum("XQMSGSA"),
      names: channels.map((channel) => channel.name),
    }
  );
}

function partners(own, known, channels) {
  const linked = Map.groupBy(
    channels.filter((channel) => channel.partner),
    (channel) => channel.partner,
  );
  const names = new Set([...known.map((manager) => manager.name), ...linked.keys()]);
  names.delete(own);
  return [...names].sort().map((name) => {
    const { true: out = [], false: back = [] } = Object.groupBy(linked.get(name) ?? [], (channel) => channel.sends);
    return { name, out: flow(out), back: flow(back) };
  });
}

function box(name, known, x, y, isOwn) {
  const records = known.filter((manager) => manager.name === name);
  const isRepository = records.some((it) => it.QMTYPE === "REPOS");
  const role = records.some((it) => it.SUSPEND === "YES")
    ? "suspended"
    : isRepository
      ? "full repository"
      : records.length
        ? "cluster member"
        : "";
  const note = role || (isOwn ? "this queue manager" : "not in a cluster");
  return svg(
    `g.node${isOwn ? ".own" : ""}`,
    { transform: `translate(${x} ${y})` },
    svg("title", name),
    svg("rect", { x: -BOX_WIDTH / 2, y: -BOX_HEIGHT / 2, width: BOX_WIDTH, height: BOX_HEIGHT, rx: 12 }),
    svg("text.title", { y: -3 }, shortened(name.replace("SYSTEM.TEMPQMGR.", ""), 17)),
    svg("text.note", { y: 17 }, note),
  );
}

/** `side` is -1 for a partner on the left. The label is at the partner's end, where the arrows are apart. */
function arrow({ state, rate: perSecond, waiting, names }, isOutward, side, [nearY, farY]) {
  const lane = isOutward ? -LANE : LANE;
  const [nearX, farX] = [side * (BOX_WIDTH / 2 + 6), side * (WIDTH / 2 - BOX_WIDTH - 8)];
  const [bendX, levelX] = [nearX + side * 60, nearX + side * 120];
  const [near, far] = [nearY + lane / 2, farY + lane];
  const [tipX, tipY, back] = isOutward ? [farX, far, -side * 8] : [nearX, near, side * 8];
  const label = [
    state === "RUNNING" ? `${rate(perSecond)}/s` : state.toLowerCase(),
    waiting > 0 && `${brief(waiting)} waiting`,
  ];
  return svg(
    `g.flow.${toneOf(state)}`,
    { class: perSecond > 0 && (isOutward ? "moving" : "moving inward") },
    svg("title", names.join(", ")),
    svg("path.track", { d: `M${nearX} ${near}C${bendX} ${near} ${bendX} ${far} ${levelX} ${far}H${farX}` }),
    svg("path.tip", { d: `M${tipX + back} ${tipY - 5}L${tipX} ${tipY}L${tipX + back} ${tipY + 5}` }),
    svg("text", { x: (levelX + farX) / 2, y: far + (isOutward ? -9 : 18) }, label.filter(Boolean).join(" · ")),
  );
}

/** Nothing, if there is no partner. */
export function map(own, known, channels) {
  const all = partners(own, known, channels);
  if (!all.length) return undefined;
  const urgency = ({ out, back }) => Math.min(...[out, back].map((it) => rank(it?.state ?? "INACTIVE")));
  const chosen = new Set(all.toSorted((one, other) => urgency(one) - urgency(other)).slice(0, MOST_PARTNERS));
  const shown = all.filter((partner) => chosen.has(partner));
  const rows = Math.ceil(shown.length / 2);
  const draw = ({ name, out, back }, index) => {
    const [side, place, places] = index < rows ? [1, index, rows] : [-1, index - rows, shown.length - rows];
    const offset = place - (places - 1) / 2;
    const heights = [(offset * (BOX_HEIGHT - 12)) / places, offset * ROW];
    return [
      out && arrow(out, true, side, heights),
      back && arrow(back, false, side, heights),
      box(name, known, side * (WIDTH / 2 - BOX_WIDTH / 2 - 2), offset * ROW),
    ];
  };
  const height = rows * ROW + 20;
  return el(
    "figure.map",
    svg(
      "svg",
      {
        viewBox: `${-WIDTH / 2} ${-height / 2} ${WIDTH} ${height}`,
        role: "img",
        "aria-label": "The channels of the table below",
      },
      shown.map(draw),
      box(own, known, 0, 0, true),
    ),
    shown.length < all.length &&
      el("figcaption.muted", `${shown.length} of ${count(all.length)} partners are drawn, those in trouble first.`),
  );
}
