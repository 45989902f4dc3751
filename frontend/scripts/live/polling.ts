// Keeps up with a home folder. Jobs and shells may write to it on other machines, so the server gets no news to push.

import { send } from "../requests.ts";
import { mergeElement } from "./fragments.ts";

const LISTING_INTERVAL_MS = 1500;
/** A page waits at least this many times as long as a look took, so a large folder or a busy server is asked less. */
const REST_FACTOR = 10;

/** Looks again and again while the page is in view. */
export class Poller {
  private timer = 0;
  private dueAt = Infinity;
  private restsUntil = 0;
  private isLooking = false;
  private isWantedAgain = false;

  constructor(
    private readonly intervalMs: number,
    private readonly look: () => Promise<void>,
  ) {
    document.addEventListener("visibilitychange", () => this.lookIn(0));
    this.lookIn(intervalMs);
  }

  /** Brings the next look forward, because something has probably changed. */
  lookIn(milliseconds: number): void {
    this.isWantedAgain ||= this.isLooking;
    const dueAt = Math.max(performance.now() + milliseconds, this.restsUntil);
    if (this.isLooking || dueAt >= this.dueAt) return;
    this.dueAt = dueAt;
    clearTimeout(this.timer);
    this.timer = window.setTimeout(() => this.lookNow(), dueAt - performance.now());
  }

  private async lookNow(): Promise<void> {
    this.dueAt = Infinity;
    if (document.hidden) return;
    const startedAt = performance.now();
    this.isLooking = true;
    this.isWantedAgain = false;
    // A look that fails is simply made again.
    await this.look().catch(() => {});
    this.isLooking = false;

    const now = performance.now();
    this.restsUntil = now + Math.min(REST_FACTOR * (now - startedAt), 60_000);
    this.lookIn(this.isWantedAgain ? 0 : this.intervalMs);
  }
}

/** Fetches this page now and then, and merges in the parts that have `data-refreshed` and an id. */
export function refreshListing(afterUpdate: () => void): void {
  let shown = "";
  new Poller(LISTING_INTERVAL_MS, async () => {
    const reply = await send("GET", location.href);
    const parts = [...reply.page().querySelectorAll("[data-refreshed]")];
    const html = parts.map((part) => part.outerHTML).join("");
    if (!reply.ok || html === shown) return;
    shown = html;
    for (const part of parts) mergeElement(part);
    afterUpdate();
  });
}
