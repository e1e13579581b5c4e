// Small pieces that the pages share.

import { el } from "./dom.js";

/** @typedef {"good" | "warn" | "bad" | "accent" | "plain"} Tone */

export const heading = (title, about, ...actions) =>
  el(
    "header.heading",
    { "data-key": "heading" },
    el("div", el("h1", title), el("p", about)),
    el("div.actions", actions),
  );

export const card = (title, tools, ...body) =>
  el(
    "section.card",
    { "data-key": title, "aria-label": title },
    el("header", el("h2", title), el("div.actions", tools)),
    body,
  );

export const row = (key, ...children) => el(`div.row.${key}`, { "data-key": key }, children);

export const tile = (label, value, note) => el("div.tile", el("span", label), el("strong", value), el("small", note));

/** @param {Tone} tone */
export const badge = (text, tone = "plain") => el(`span.badge.${tone}`, text);

/** @param {Tone} tone */
export const notice = (tone, ...children) => el(`div.notice.${tone}`, children);

export const empty = (text) => el("p.empty", text);

export const button = (label, onclick, attributes = {}) =>
  el("button", { type: "button", onclick, ...attributes }, label);

export const queueLink = (name) => el("a.name", { href: `#/queues/${encodeURIComponent(name)}` }, name);

export const toggle = (label, checked, change) =>
  el(
    "label.toggle",
    el("input", { type: "checkbox", checked, onchange: (event) => change(event.target.checked) }),
    label,
  );

/** @param {[string, unknown][]} pairs */
export const facts = (pairs) =>
  el(
    "dl",
    pairs.map(([term, value]) => el("div", el("dt", term), el("dd", value))),
  );
