// A table that filters, sorts and saves all its rows, and draws a page of them.

import { saveCsv } from "./csv.js";
import { el } from "./dom.js";
import { count } from "./format.js";
import { button, empty } from "./parts.js";

const PAGE_ROWS = 50;
const COLLATOR = new Intl.Collator("en", { numeric: true });

/**
 * @typedef {object} Column
 * @property {string | Node} title
 * @property {(row: any) => string | number} [value] What is sorted, filtered and saved.
 * @property {(value: any, row: any) => unknown} [show] The cell's content, if not the value.
 * @property {string} [kind] The cell's class.
 */

/** @returns {Column} */
export const text = (title, key, show, kind) => ({ title, value: (row) => row[key] ?? "", show, kind });

/** @returns {Column} */
export const number = (title, key, show = count) => ({ title, value: (row) => row[key], show, kind: "number" });

/** @returns {Column} */
export const actions = (show) => ({ title: "", show: (_, row) => show(row), kind: "buttons" });

/** @param {Column[]} columns */
export function grid(columns, rows, title = (column) => column.title) {
  const cell = (column, row) => {
    const value = column.value?.(row);
    const kind = [column.kind, column.kind === "number" && !value && "zero"].filter(Boolean).join(" ");
    return el("td", { class: kind }, column.show ? column.show(value, row) : value);
  };
  const head = el(
    "tr",
    columns.map((column) => el("th", { class: column.kind, scope: "col" }, title(column))),
  );
  const body = rows.map((row) =>
    el(
      "tr",
      columns.map((column) => cell(column, row)),
    ),
  );
  return el("div.scroll", { "data-key": "grid" }, el("table", el("thead", head), el("tbody", body)));
}

/** @param {Column[]} columns */
export function saveButton(name, columns, rows) {
  const saved = columns.filter((column) => column.value);
  const lines = () => rows().map((row) => saved.map((column) => column.value(row)));
  return button("CSV", () => saveCsv(name, [saved.map((column) => column.title), ...lines()]));
}

export class Table {
  rows = [];
  #filter = "";
  #page = 0;

  /** @param {{ name: string, columns: Column[], redraw: () => void, sortBy?: string }} options */
  constructor({ name, columns, redraw, sortBy }) {
    Object.assign(this, { name, columns, redraw });
    this.#sortBy(columns.find((column) => column.title === sortBy) ?? columns[0]);
  }

  #sortBy(column) {
    this.direction = column === this.sorted ? -this.direction : column.kind === "number" ? -1 : 1;
    this.sorted = column;
  }

  #change(action) {
    this.#page = 0;
    action();
    this.redraw();
  }

  #matching() {
    const searched = this.columns.filter((column) => column.value && column.kind !== "number");
    const matches = (row) => searched.some((column) => String(column.value(row)).toLowerCase().includes(this.#filter));
    const { value, kind } = this.sorted;
    const compare = kind === "number" ? (one, other) => (one || 0) - (other || 0) : COLLATOR.compare;
    return this.rows.filter(matches).sort((one, other) => this.direction * compare(value(one), value(other)));
  }

  tools() {
    const oninput = (event) => this.#change(() => (this.#filter = event.target.value.trim().toLowerCase()));
    return [
      el("input", { type: "search", placeholder: "Filter", "aria-label": `Filter the ${this.name}`, oninput }),
      saveButton(this.name, this.columns, () => this.#matching()),
    ];
  }

  /** @param {string} whenEmpty */
  render(whenEmpty) {
    const rows = this.#matching();
    if (!rows.length) return empty(this.rows.length ? "Nothing matches the filter." : whenEmpty);
    const pages = Math.ceil(rows.length / PAGE_ROWS);
    const page = Math.min(this.#page, pages - 1);
    const [first, end] = [page * PAGE_ROWS, Math.min(rows.length, (page + 1) * PAGE_ROWS)];
    const title = (column) => {
      const order = column === this.sorted ? (this.direction > 0 ? " rising" : " falling") : "";
      const sort = () => this.#change(() => this.#sortBy(column));
      return column.value ? button(column.title, sort, { class: `sort${order}` }) : column.title;
    };
    const turn = (label, to) =>
      button(label, () => this.#change(() => (this.#page = to)), { disabled: to < 0 || to >= pages });
    const place = el("span", `${count(first + 1)}–${count(end)} of ${count(rows.length)}`);
    return [
      grid(this.columns, rows.slice(first, end), title),
      pages > 1 && el("footer", place, turn("Previous", page - 1), turn("Next", page + 1)),
    ];
  }
}
