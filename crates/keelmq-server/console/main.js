// The frame around the pages: which one is shown, and keeping it fresh.

import { Displays } from "./api.js";
import { el, svg, update, visible } from "./dom.js";
import { sentence } from "./format.js";
import { banners, health, isServing, watchHealth } from "./health.js";
import { channels } from "./pages/channels.js";
import { connections } from "./pages/connections.js";
import { deadLetters } from "./pages/dead-letters.js";
import { mqsc } from "./pages/mqsc.js";
import { overview } from "./pages/overview.js";
import { queue } from "./pages/queue.js";
import { queues } from "./pages/queues.js";
import { topics } from "./pages/topics.js";
import { empty, notice } from "./parts.js";
import { Poll } from "./poll.js";

/**
 * @typedef {object} Visit What a page is given.
 * @property {string} name The rest of its address.
 * @property {Displays["ask"]} display
 * @property {() => void} redraw
 * @property {() => void} refresh Loads it again now.
 *
 * @typedef {object} Page
 * @property {() => Promise<void>} [load] Called every few seconds.
 * @property {() => unknown} render Called once it has loaded, or at once if it is `eager`.
 * @property {boolean} [eager]
 */

const SECTIONS = [
  { path: "", title: "Overview", page: overview, icon: "M3 3h6v6H3zM11 3h6v6h-6zM3 11h6v6H3zM11 11h6v6h-6z" },
  { path: "queues", title: "Queues", page: queues, named: queue, icon: "M3 5h14M3 10h14M3 15h9" },
  { path: "dead-letters", title: "Dead letters", page: deadLetters, icon: "M10 3l8 14H2zM10 8.5v3.5M10 14.4v.1" },
  { path: "topics", title: "Topics", page: topics, icon: "M8 3L6 17M14 3l-2 14M4 7.5h13M3 12.5h13" },
  {
    path: "connections",
    title: "Connections",
    page: connections,
    icon: "M7 2v4M13 2v4M5 6h10v3a5 5 0 0 1-10 0zM10 14v4",
  },
  {
    path: "cluster",
    title: "Cluster",
    page: channels,
    icon: "M8 2h4v4H8zM2 14h4v4H2zM14 14h4v4h-4zM10 6v4M4 14v-4h12v4",
  },
  { path: "mqsc", title: "MQSC", page: mqsc, icon: "M4 5l5 5-5 5M11 15h6" },
];

let current;

function side() {
  const { status, caller } = health;
  const link = ({ path, title, icon }) => {
    const attributes = { href: `#/${path}`, "aria-current": current.section.path === path && "page" };
    return el("a", attributes, svg("svg", { viewBox: "0 0 20 20" }, svg("path", { d: icon })), title);
  };
  const tone = !isServing() ? "bad" : status?.members.every((member) => member.in_sync) ? "good" : "warn";
  const inSync = status?.members.filter((member) => member.in_sync).length;
  return [
    el(
      "a.brand",
      { href: "#/" },
      el("img", { src: "console/icon.svg", alt: "" }),
      el("div", el("small", "KeelMQ"), el("strong", status?.qmgr)),
    ),
    el("nav", SECTIONS.map(link)),
    caller &&
      el(
        "footer",
        el(
          `p.state.${tone}`,
          tone === "bad" ? "Not serving here" : `${inSync} of ${status.members.length} members in sync`,
        ),
        el("p", "Served by member ", el("strong", caller.member)),
        el("p", caller.is_secured ? ["Signed in as ", el("strong", caller.user)] : "Open: this machine only"),
      ),
  ];
}

function draw() {
  const { section, name, page, displays, failure, isLoaded } = current;
  const problems = isServing() ? [...(failure ? [failure.message] : []), ...displays.problems] : [];
  const main = document.getElementById("page");
  document.title = visible([name || section.title, health.status?.qmgr, "KeelMQ"].filter(Boolean).join(" · "));
  update(document.getElementById("side"), side());
  update(
    document.getElementById("banners"),
    banners(),
    problems.map((problem) => notice("warn", sentence(problem))),
  );
  update(
    main,
    isLoaded || page.eager ? page.render() : empty(isServing() && !failure ? "Loading…" : "Nothing to show yet."),
  );
  main.classList.toggle("stale", Boolean(page.load) && (!isServing() || Boolean(failure)));
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function open() {
  current?.poll.stop();
  const [, path = "", ...rest] = location.hash.split("/");
  const section = SECTIONS.find((it) => it.path === path) ?? SECTIONS[0];
  const visit = { section, name: section.named ? decoded(rest.join("/")) : "", displays: new Displays() };
  const redraw = () => current === visit && draw();
  visit.poll = new Poll(async () => {
    if (!isServing()) return false;
    try {
      await visit.page.load?.();
      [visit.isLoaded, visit.failure] = [true, undefined];
    } catch (failure) {
      visit.failure = failure;
    }
    redraw();
    return !visit.failure;
  });
  const refresh = () => {
    visit.poll.now();
    healthPoll.now();
  };
  const display = (...commands) => visit.displays.ask(...commands);
  visit.page = (visit.name ? section.named : section.page)({ name: visit.name, display, redraw, refresh });
  current = visit;
  document.getElementById("page").replaceChildren();
  scrollTo(0, 0);
  draw();
  visit.poll.now();
}

const healthPoll = watchHealth((hasChanged) => {
  draw();
  if (hasChanged) current.poll.now();
});
addEventListener("hashchange", open);
open();
