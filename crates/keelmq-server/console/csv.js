// Saving a table.

import { el, visible } from "./dom.js";

/** A spreadsheet takes text that starts like a formula for one, unless it has a leading apostrophe. */
function cell(value) {
  if (typeof value === "number") return Number.isFinite(value) ? String(value) : "";
  const text = visible(value ?? "");
  return `"${(/^\s*[=+\-@]|^[\t\r\n]/.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
}

/**
 * @param {string} name
 * @param {unknown[][]} rows
 */
export function saveCsv(name, rows) {
  // Without the byte-order mark, Excel does not read it as UTF-8.
  const lines = ["\ufeff", ...rows.map((row) => `${row.map(cell).join(",")}\r\n`)];
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  el("a", { href, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
