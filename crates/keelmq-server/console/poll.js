// Doing something again and again, while anyone is looking.

const INTERVAL_MS = 2000;
const LONGEST_MS = 15_000;
// A slow answer is asked for less often, so that a page takes at most this share of the member's time.
const SHARE = 1 / 6;

export class Poll {
  #timer;
  #took = 0;
  #isRunning = false;
  #isDue = false;
  #isStopped = false;
  #wake = () => this.now();

  /** @param {() => Promise<boolean>} step Never fails. Returns whether it got an answer. */
  constructor(step) {
    this.step = step;
    document.addEventListener("visibilitychange", this.#wake);
  }

  async now() {
    clearTimeout(this.#timer);
    if (this.#isStopped || document.hidden) return;
    this.#isDue = this.#isRunning;
    if (this.#isRunning) return;
    const start = performance.now();
    this.#isRunning = true;
    const isAnswered = await this.step().finally(() => (this.#isRunning = false));
    const took = performance.now() - start;
    // One slow answer may only have waited for an election.
    const wait = isAnswered ? Math.max(INTERVAL_MS, Math.min(took, this.#took) / SHARE) : INTERVAL_MS / 2;
    this.#took = took;
    this.#timer = setTimeout(this.#wake, this.#isDue ? 0 : Math.min(wait, LONGEST_MS));
  }

  stop() {
    this.#isStopped = true;
    document.removeEventListener("visibilitychange", this.#wake);
  }
}
