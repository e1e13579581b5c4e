// Calls to the member that served the page.

export const NOT_AUTHORIZED = 2035;
// A DISPLAY that matches no object, or no channel status.
const NO_MATCH = [2085, 3065];
// Longer than the member waits for an election.
const PATIENCE_MS = 60_000;

/** @typedef {{ name: string, [keyword: string]: string | number }} Shown An object, with its attributes by MQSC keyword. */
/** @typedef {string | { command: string, name: string }} Command With `name`, that replaces the one in the command. */

export class Failure extends Error {
  /** @param {{ error: string, reason?: number, status?: number }} details `status` is absent if nothing answered. */
  constructor({ error, reason, status }) {
    super(error);
    // Asking again may help.
    const isPassing = !status || status >= 500;
    Object.assign(this, { reason, isPassing, status });
  }
}

/** An integer that JavaScript would round stays as its digits. */
const exactly = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;

/**
 * A GET, or with a body a POST.
 * @param {string} path
 * @param {unknown} [body]
 */
export async function request(path, body, patience = PATIENCE_MS) {
  const post = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  // An address with a user and password in it cannot be fetched.
  const url = new URL(path, location.origin + location.pathname);
  let response, text;
  try {
    response = await fetch(url, { ...post, signal: AbortSignal.timeout(patience) });
    text = await response.text();
  } catch {
    throw new Failure({ error: "the member that served this page does not answer" });
  }
  const isJson = response.headers.get("content-type")?.startsWith("application/json");
  if (response.ok && isJson) return JSON.parse(text, /\d{16}/.test(text) ? exactly : undefined);
  const details = isJson ? JSON.parse(text) : { error: text.trim().slice(0, 300) || `HTTP ${response.status}` };
  throw new Failure({ ...details, status: response.status });
}

export const call = (name, body) => request(`console/api/${name}`, body);

const spelled = (command) => (typeof command === "string" ? { command } : command);

/** @param {Command} command */
export async function run(command) {
  const [result] = await call("commands", [spelled(command)]);
  if (result.error) throw new Failure(result);
}

const wording = ({ reason, error }) =>
  reason === NOT_AUTHORIZED ? `you may not see all of this page: ${error}` : error;

/** The DISPLAY commands of one visit to a page. */
export class Displays {
  /** Why some of them failed last time. @type {string[]} */
  problems = [];
  // Asking again would only fill the audit trail.
  #forbidden = new Map();

  /**
   * @param {Command[]} commands
   * @returns {Promise<Shown[][]>} For each, its objects: none if it failed.
   */
  async ask(...commands) {
    const keys = commands.map((command) => JSON.stringify(command));
    const allowed = commands.filter((_, index) => !this.#forbidden.has(keys[index]));
    const answers = allowed.length ? await call("commands", allowed.map(spelled)) : [];
    const results = keys.map((key) => this.#forbidden.get(key) ?? answers.shift());
    for (const [index, result] of results.entries()) {
      if (result.reason === NOT_AUTHORIZED) this.#forbidden.set(keys[index], result);
    }
    const failed = results.filter((result) => result.error && !NO_MATCH.includes(result.reason));
    this.problems = [...new Set(failed.map(wording))];
    return results.map((result) => result.objects?.map(({ name, attributes }) => ({ ...attributes, name })) ?? []);
  }
}
