// What has been seen of counters lately. It lives in the page, so it starts when that is opened.

export const WINDOW_MS = 5 * 60_000;
// Two readings closer than this would give a wild rate.
const LEAST_GAP_MS = 500;

/** @typedef {[time: number, value: number][]} Points */

export class History {
  /** @type {Map<string, number[][]>} Readings by name: the time, and then the counters. */
  #series = new Map();

  /** @param {string[]} keywords */
  constructor(...keywords) {
    this.keywords = keywords;
  }

  /** @param {import("./api.js").Shown[]} objects */
  record(objects, nameOf = (object) => object.name) {
    const now = Date.now();
    for (const object of objects) {
      const readings = this.#series.get(nameOf(object)) ?? [];
      const reading = [now, ...this.keywords.map((keyword) => Number(object[keyword]) || 0)];
      const isSame = (earlier) => earlier?.every((value, index) => !index || value === reading[index]);
      if (now - readings.at(-1)?.[0] < LEAST_GAP_MS) continue;
      // What stands still needs only a few readings.
      if (isSame(readings.at(-1)) && isSame(readings.at(-2)) && isSame(readings.at(-3))) readings.pop();
      readings.push(reading);
      while (readings[1]?.[0] < now - WINDOW_MS) readings.shift();
      this.#series.set(nameOf(object), readings);
    }
    for (const [name, readings] of this.#series) if (readings.at(-1)[0] < now - WINDOW_MS) this.#series.delete(name);
  }

  /** @returns {Points} */
  levels(name, keyword, last = Infinity) {
    const index = this.keywords.indexOf(keyword) + 1;
    return (this.#series.get(name) ?? []).slice(-last).map((reading) => [reading[0], reading[index]]);
  }

  /** Per second. A counter that has started again gives 0. @returns {Points} */
  rates(name, keyword, last = Infinity) {
    const levels = this.levels(name, keyword, last + 1);
    const rate = ([time, value], index) => [
      time,
      Math.max(0, (1000 * (value - levels[index][1])) / (time - levels[index][0])),
    ];
    return levels.slice(1).map(rate);
  }

  /** @returns {number | undefined} */
  rate(name, keyword) {
    return this.rates(name, keyword, 1)[0]?.[1];
  }
}

export const queueHistory = new History("CURDEPTH", "TOTALIN", "TOTALOUT");
