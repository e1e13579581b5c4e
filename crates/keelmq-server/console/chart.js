// Line charts of the last minutes.

import { el, svg } from "./dom.js";
import { brief, clock } from "./format.js";
import { WINDOW_MS } from "./history.js";

/** @typedef {{ label: string, tone: string, points: import("./history.js").Points }} Line */

const SHORTEST_MS = 30_000;
// The lines are drawn in a square of this size, which is stretched to fit.
const SIZE = 1000;

/** The next of 2, 4, 6, 8, 10, 20... so that its half is whole. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return [2, 4, 6, 8, 10].find((step) => step * unit >= value) * unit;
}

/** @param {Line[]} lines */
function frame(lines) {
  const points = lines.flatMap((line) => line.points);
  const times = points.map(([time]) => time);
  const end = times.length ? Math.max(...times) : Date.now();
  const start = Math.max(end - WINDOW_MS, Math.min(end - SHORTEST_MS, ...times));
  return { start, end, top: ceiling(Math.max(0, ...points.map(([, value]) => value))) };
}

function plot(lines, { start, end, top }, ...more) {
  const across = (time) => ((SIZE * (time - start)) / (end - start)).toFixed(1);
  const draw = ({ tone, points }) => {
    if (points.length < 2) return null;
    const path = `M${points.map(([time, value]) => `${across(time)} ${(SIZE * (1 - value / top)).toFixed(1)}`).join("L")}`;
    const area = `${path}V${SIZE}H${across(points[0][0])}Z`;
    return svg(`g.${tone}`, svg("path.area", { d: area }), svg("path.line", { d: path }));
  };
  return svg(
    "svg",
    { viewBox: `0 -20 ${SIZE} ${SIZE + 40}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    more,
    lines.map(draw),
  );
}

export function sparkline(points) {
  const lines = [{ tone: "first", points }];
  return el("div.spark", plot(lines, frame(lines)));
}

export class Chart {
  /** Where the pointer is, from 0 to 1. */
  #pointer;

  /** @param {(value: number) => string} format */
  constructor(format, redraw) {
    Object.assign(this, { format, redraw });
  }

  #point(place) {
    this.#pointer = place;
    this.redraw();
  }

  /** @param {Line[]} lines */
  render(...lines) {
    const { start, end, top } = frame(lines);
    const isPointing = this.#pointer !== undefined;
    const time = isPointing ? start + this.#pointer * (end - start) : end;
    const valueAt = (points) => (time < points[0]?.[0] ? undefined : points.find(([at]) => at >= time)?.[1]);
    const key = ({ label, tone, points }) => el(`span.key.${tone}`, label, el("strong", this.format(valueAt(points))));
    const rules = svg("path.rule", { d: [0, SIZE / 2, SIZE].map((height) => `M0 ${height}H${SIZE}`).join("") });
    const cursor = svg("path.cursor", { d: isPointing ? `M${this.#pointer * SIZE} 0V${SIZE}` : "" });
    const onpointermove = ({ clientX, currentTarget }) => {
      const { left, width } = currentTarget.getBoundingClientRect();
      this.#point((clientX - left) / width);
    };
    return el(
      "figure.chart",
      el("figcaption", lines.map(key), isPointing && el("span.muted", `at ${clock(time)}`)),
      el(
        "div.heights",
        [top, top / 2, 0].map((value) => el("span", brief(value))),
      ),
      el(
        "div.plot",
        { onpointermove, onpointerleave: () => this.#point() },
        plot(lines, { start, end, top }, rules, cursor),
      ),
      el(
        "div.times",
        [start, (start + end) / 2, end].map((at) => el("span", clock(at))),
      ),
    );
  }
}

/** The rates of an object that has TOTALIN and TOTALOUT. @returns {Line[]} */
export const traffic = (history, name) => [
  { label: "In", tone: "first", points: history.rates(name, "TOTALIN") },
  { label: "Out", tone: "second", points: history.rates(name, "TOTALOUT") },
];
