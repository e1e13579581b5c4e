// Numbers and times in words.

const WHOLE = new Intl.NumberFormat("en");
const BRIEF = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const isNumber = Number.isFinite;

export const count = (number) => (isNumber(number) ? WHOLE.format(number) : "–");
export const brief = (number) => BRIEF.format(number);
export const rate = (number) => (number > 0 && number < 9.95 ? number.toFixed(1) : count(Math.round(number)));
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
export const clock = (ms) => new Date(ms).toLocaleTimeString("en-GB");
/** In the browser's time zone, as 2025-04-22 09:14:03. */
export const moment = (time) => (time ? new Date(time).toLocaleString("sv") : "–");
export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

export function bytes(number) {
  if (!isNumber(number)) return "–";
  const power = Math.min(4, Math.floor(Math.log2(number || 1) / 10));
  const value = number / 1024 ** power;
  return `${value.toFixed(power && value < 100 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  if (!isNumber(seconds)) return "–";
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${count(Math.floor(seconds / size))} ${unit}`;
}

/** Sixteen bytes to a line, with their offset and their ASCII. @param {string} hex */
export function dump(hex) {
  const letter = (pair) => String.fromCharCode(parseInt(pair, 16)).replace(/[^ -~]/, "·");
  const line = (digits, index) => {
    const pairs = digits.match(/../g);
    return `${(index * 16).toString(16).padStart(6, "0")}  ${pairs.join(" ").padEnd(47)}  ${pairs.map(letter).join("")}`;
  };
  return (hex.match(/.{1,32}/g) ?? []).map(line).join("\n");
}
