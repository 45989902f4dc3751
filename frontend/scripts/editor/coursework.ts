// Checks and hands in a student's folder, and follows the results beside the editor. A teacher pushes a folder here.

import { findElement, setQueryParameters } from "../dom.ts";
import { submitAndFollow } from "../forms.ts";
import { followFragments } from "../live/fragments.ts";
import { isProblem, requestJson } from "../requests.ts";
import { withLocalTimes } from "../times.ts";
import type { Mark } from "./code.ts";
import type { Project } from "./project.ts";

/** The server makes one hand-in for each key, however often that key is sent. */
interface Submission {
  key: string;
  /** This tells which version of the files it was made of. */
  stamp: string;
  id?: string;
}

function showRefusal(form: HTMLElement, message: string): void {
  findElement(form, "[role=alert]").textContent = withLocalTimes(message);
}

async function saveFirst(project: Project): Promise<void> {
  if (!(await project.saveAll())) throw new Error("Nothing was sent, since a file is not saved.");
}

export class Coursework {
  private readonly pane: HTMLElement;
  /** The latest check and the latest hand-in are kept under the values of their buttons. */
  private readonly latest = new Map<string, Submission>();
  private watched = "";
  private stop?: () => void;
  private marks: Mark[] = [];

  constructor(
    private readonly form: HTMLFormElement,
    private readonly project: Project,
    private readonly onWatch: () => void,
  ) {
    this.pane = findElement(document, "#checks");
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (event.submitter instanceof HTMLButtonElement) this.submit(event.submitter);
    });
    this.pane.addEventListener("click", (event) => this.openMarkedLine(event));
  }

  watch(id: string): void {
    this.leave();
    this.onWatch();
    this.watched = id;
    this.results.replaceChildren();
    this.pane.hidden = false;
    this.stop = followFragments(`/live/hand-ins/${encodeURIComponent(id)}`, () => this.afterUpdate());
    setQueryParameters({ hand_in: id });
  }

  /** Makes room for a run of the project. */
  leave(): void {
    this.stop?.();
    this.marks = [];
    this.pane.hidden = true;
    setQueryParameters({ hand_in: "" });
  }

  private get results(): HTMLElement {
    return findElement(this.pane, "#results");
  }

  private afterUpdate(): void {
    if (this.results.dataset.state !== "graded") return;
    // A check costs nothing, so the same files may be checked again.
    if (this.latest.get("check")?.id === this.watched) this.latest.delete("check");
    this.marks = JSON.parse(this.results.dataset.marks ?? "[]");
    this.project.setMarks(this.marks);
    const first = this.marks.find(({ file }) => file === this.project.current);
    if (first) this.project.reveal(first);
  }

  private openMarkedLine(event: MouseEvent): void {
    if (!(event.target instanceof HTMLElement)) return;
    const { markFile, markLine } = event.target.dataset;
    const mark = this.marks.find(({ file, line }) => file === markFile && String(line) === markLine);
    if (!mark) return;
    event.preventDefault();
    this.project.runAction(() => this.project.open(mark.file, mark));
  }

  private async submit(button: HTMLButtonElement): Promise<void> {
    if (this.form.ariaBusy === "true") return;
    this.form.ariaBusy = "true";
    showRefusal(this.form, "");
    try {
      await saveFirst(this.project);
      await this.send(button.value, button.dataset.question);
    } catch (error) {
      // Only a request that got no answer may have been carried out, and must keep its key.
      if (!isProblem(error, "unreachable")) this.latest.delete(button.value);
      showRefusal(this.form, (error as Error).message);
    }
    this.form.ariaBusy = "false";
  }

  private async send(kind: string, question?: string): Promise<void> {
    const stamp = await this.project.stampOfAllFiles();
    let submission = this.latest.get(kind);
    if (submission?.stamp !== stamp) {
      if (question && !confirm(question)) return;
      submission = { key: `${Date.now()}-${Math.random().toString(36).slice(2)}`, stamp };
      this.latest.set(kind, submission);
    }
    const body = new URLSearchParams({ kind, key: submission.key });
    const { id } = await requestJson<{ id: number }>("POST", this.form.dataset.path ?? "", { body });
    submission.id = String(id);
    this.watch(submission.id);
  }
}

export function enhancePushForm(form: HTMLFormElement, project: Project): void {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    saveFirst(project).then(
      () => submitAndFollow(form, null),
      (error: Error) => showRefusal(form, error.message),
    );
  });
}
