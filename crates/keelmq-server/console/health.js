// The members' status, which needs no quorum, and what to do when the member that served the page is gone.

import { call, request } from "./api.js";
import { el } from "./dom.js";
import { sentence } from "./format.js";
import { button, notice } from "./parts.js";
import { Poll } from "./poll.js";

const PATIENCE_MS = 4000;
// One failure may only be a load balancer that has not yet noticed a loss.
const MISSES = 2;
const UNAUTHORIZED = 401;

export const health = {
  /** The last answer of /status. */
  status: undefined,
  /** Who is signed in, and at which member. */
  caller: undefined,
  failure: undefined,
  misses: 0,
};

export const isSignedOut = () => health.failure?.status === UNAUTHORIZED;
export const isServing = () => !isSignedOut() && health.misses < MISSES && !health.status?.awaiting;

const isHere = (member) => member.http_url && new URL(member.http_url).origin === location.origin;
const others = () =>
  health.status?.members.filter((member) => member.http_url && member.name !== health.caller?.member) ?? [];

/** A page may not call another member, so it goes there. Behind a load balancer, it stays. */
async function moveOn() {
  if (!health.status?.members.some(isHere)) return;
  const probe = async ({ http_url }) => {
    await fetch(`${http_url}healthz`, {
      mode: "no-cors",
      credentials: "omit",
      cache: "no-store",
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    return http_url;
  };
  const url = await Promise.any(
    others()
      .filter((member) => member.in_sync)
      .map(probe),
  ).catch(() => undefined);
  const hasWork =
    document.querySelector("dialog") || [...document.querySelectorAll("textarea")].some((box) => box.value);
  if (url && !hasWork) location.replace(url + location.hash);
}

/** @param {(hasChanged: boolean) => void} tell Called after each check: whether there is now another active member. */
export function watchHealth(tell) {
  const active = () => isServing() && health.status?.members.find((member) => member.role === "active")?.name;
  const poll = new Poll(async () => {
    const before = active();
    try {
      const earlier = health.status?.members ?? [];
      health.status = await request("status", undefined, PATIENCE_MS);
      // The browser may well reach one that this member is cut off from.
      for (const member of health.status.members)
        member.http_url ??= earlier.find((it) => it.name === member.name)?.http_url;
      if (!health.caller || health.failure) health.caller = await call("caller");
      [health.failure, health.misses] = [undefined, 0];
    } catch (failure) {
      [health.failure, health.misses] = [failure, health.misses + 1];
    }
    // Or the browser would ask for a password again and again.
    if (isSignedOut()) poll.stop();
    tell(before !== undefined && active() !== before);
    if (health.misses >= MISSES && !isSignedOut()) await moveOn();
    return false;
  });
  poll.now();
  return poll;
}

export function banners() {
  const { status, failure, misses } = health;
  const links = others().map(({ name, http_url }) =>
    el("a.button", { href: http_url + location.hash }, `Go to member ${name}`),
  );
  if (isSignedOut()) {
    return notice(
      "bad",
      el("p", el("strong", "You are no longer signed in. "), sentence(failure.message)),
      button("Sign in", () => location.reload()),
    );
  }
  if (misses >= MISSES) {
    return notice(
      "bad",
      el("p", el("strong", "Out of touch. "), sentence(failure.message), " What you see is out of date."),
      links,
    );
  }
  if (status?.awaiting) {
    const about = `It is waiting for ${status.awaiting}. Only the members' status is up to date.`;
    return notice("bad", el("p", el("strong", `${status.qmgr} cannot serve from this member. `), about), links);
  }
  return [
    status?.quiescing &&
      notice(
        "warn",
        el("p", el("strong", "Quiescing. "), "New connections are refused until ", el("code", "keelmq resume"), "."),
      ),
    status?.delivery_held &&
      notice(
        "warn",
        el(
          "p",
          el("strong", "Delivery is held. "),
          "Gets are refused until ",
          el("code", "keelmq delivery release"),
          ".",
        ),
      ),
  ];
}
