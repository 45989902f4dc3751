// A terminal in a job. It follows the job's heading, which the server keeps fresh, and connects once the job runs.

import { createButton, findElement } from "../dom.ts";
import { followFragments } from "../live/fragments.ts";
import { isProblem, requestJson } from "../requests.ts";
import { Pane } from "./pane.ts";

interface Job {
  outcome: { message: string } | null;
}

export class JobTerminal {
  private readonly pane: Pane;
  private readonly job: string;
  private hasAttached = false;
  private startAgain?: HTMLElement;

  constructor(private readonly section: HTMLElement) {
    this.pane = new Pane(section);
    this.job = section.dataset.job ?? "";
  }

  start(): void {
    followFragments(`/live/jobs/${this.job}/terminal${location.search}`, () => this.onHeading());
    this.onHeading();
  }

  /** Returns the node and the session that the page was asked for. */
  private choice(): Record<string, string> {
    const { node, session = "" } = this.section.dataset;
    return node ? { node, session } : { session };
  }

  private onHeading(): void {
    const mayEnter = "mayEnter" in findElement(document, "#job-heading").dataset;
    if (this.startAgain) this.startAgain.hidden = !mayEnter;
    if (mayEnter && !this.hasAttached) this.attach();
  }

  private attach(): void {
    this.hasAttached = true;
    const target = { path: `/api/v1/jobs/${this.job}/terminal`, query: this.choice(), whyGone: () => this.whyGone() };
    this.pane.attach(target, (message) => this.showEnd(message));
    if (!document.activeElement?.matches("input, select")) this.pane.focus();
  }

  private showEnd(message: string): void {
    if ("endsJob" in this.section.dataset) {
      this.pane.showEnd(message);
      return;
    }
    this.startAgain = createButton("Start a new shell", () => this.attach(), "");
    this.pane.showEnd(message, this.startAgain);
    this.onHeading();
  }

  private async whyGone(): Promise<string | undefined> {
    try {
      const job = await requestJson<Job>("GET", `/api/v1/jobs/${this.job}`);
      return job.outcome ? "The job has ended." : undefined;
    } catch (error) {
      if (isProblem(error, "not_found")) return "The job has been deleted.";
      throw error;
    }
  }
}
