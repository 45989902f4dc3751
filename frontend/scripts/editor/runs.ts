// Runs the project, and follows that job beside the editor.

import { createButton, createElement, findElement, setQueryParameters } from "../dom.ts";
import { fieldsOf } from "../forms.ts";
import { followFragments } from "../live/fragments.ts";
import { LogPanel } from "../log/panel.ts";
import { RequestError, request, requestJson } from "../requests.ts";
import type { HotLine, Mark } from "./code.ts";
import type { Project } from "./project.ts";

const MAX_CHOICES = 100;
const HOT_LINES_LINKED = 3;

export class Runs {
  private readonly log: LogPanel;
  private stop?: () => void;
  private shownMarks = "[]";
  private shownHotLines = "[]";
  private isStarting = false;

  constructor(
    private readonly workbench: HTMLElement,
    private readonly project: Project,
    /**
     * The browser keeps the job that Run last started under this key. A job that was only opened here is never
     * replaced.
     */
    private readonly lastRunKey: string,
    private readonly onJob: (job: string) => void,
  ) {
    this.log = new LogPanel(findElement(workbench, ".output"));
    workbench.addEventListener("click", ({ target }) => {
      const job = target instanceof HTMLElement && target.dataset.cancel;
      if (job) request("POST", `/api/v1/jobs/${job}/cancel`).catch((error) => this.showRefusal(error));
    });
  }

  watch(job: string): void {
    this.leave();
    this.stop = followFragments(`/live/editor/jobs/${job}`, () => {
      const { marks, hotLines } = findElement(this.workbench, "#report").dataset;
      this.showMarks(marks ?? "[]");
      this.showHotLines(hotLines ?? "[]");
    });
    this.log.watch(job);
    setQueryParameters({ job });
    this.onJob(job);
  }

  /** Stops following the job, and takes every mark out of the editor. */
  leave(): void {
    this.stop?.();
    this.showMarks("[]");
    this.showHotLines("[]");
    this.project.setMarks([]);
  }

  private showMarks(marksJson: string): void {
    if (marksJson === this.shownMarks) return;
    this.shownMarks = marksJson;
    const marks: Mark[] = JSON.parse(marksJson);

    const report = findElement(this.workbench, "#report").textContent;
    const items = marks.map((mark) => this.drawMark(mark, report));
    const distinct = new Map(items.map((item) => [item.textContent, item]));
    findElement(this.workbench, "#problems").replaceChildren(...distinct.values());

    this.project.setMarks(marks);
    const firstError = marks.find(({ file, severity }) => file === this.project.current && severity === "error");
    if (firstError) this.project.reveal(firstError);
  }

  /** Screen readers skip the editor's margin, so the hottest lines are listed as text too. */
  private showHotLines(hotLinesJson: string): void {
    if (hotLinesJson === this.shownHotLines) return;
    this.shownHotLines = hotLinesJson;
    const hotLines: HotLine[] = JSON.parse(hotLinesJson);
    const items = hotLines.map((hotLine, index) => {
      const place = `${hotLine.file}:${hotLine.line}`;
      if (index >= HOT_LINES_LINKED) return createElement("li", "unseen", `${place} ${hotLine.message}`);
      const open = () => this.project.runAction(() => this.project.open(hotLine.file, hotLine));
      return createElement("li", "muted", createButton(place, open), ` ${hotLine.message}`);
    });
    findElement(this.workbench, "#hot-lines").replaceChildren(...items);
    this.project.setHotLines(hotLines);
  }

  /** Draws a link to the mark's line, with its message unless the job's report already says that. */
  private drawMark(mark: Mark, report: string): HTMLElement {
    const open = () => this.project.runAction(() => this.project.open(mark.file, mark));
    const link = createButton(`${mark.file}:${mark.line}`, open);
    const isInReport = mark.message.split(". ").every((sentence) => report.includes(sentence));
    const className = mark.severity === "error" ? "failed" : "cautioned";
    return createElement("li", className, link, isInReport ? "" : ` ${mark.message}`);
  }

  /** Shows why the job was refused. If the user has to choose, each option gets a button that runs it. */
  private showRefusal(error: Error): void {
    const buttons = createElement("span", "choices");
    if (error instanceof RequestError && error.problem.choices) {
      const { field, options } = error.problem.choices;
      for (const option of options.slice(0, MAX_CHOICES)) {
        const button = createElement("button", "", `Run ${option}`);
        button.name = field;
        button.value = option;
        button.setAttribute("form", "run");
        buttons.append(button);
      }
    }
    findElement(this.workbench, "#refusal").replaceChildren(error.message, buttons);
  }

  private fieldsToRun(form: HTMLFormElement, submitter: HTMLElement | null): URLSearchParams {
    const fields = fieldsOf(form);
    if (submitter instanceof HTMLButtonElement && submitter.name) {
      fields.set(submitter.name, submitter.value);
      fields.delete("earlier_main");
      // The choice holds for later runs too, and the form shows it.
      const input = form.querySelector<HTMLInputElement>(`input[name="${submitter.name}"]`);
      if (input && submitter.name !== "main") input.value = submitter.value;
    }
    fields.set("open", this.project.current);
    fields.set("replaces", localStorage.getItem(this.lastRunKey) ?? "");
    return fields;
  }

  async start(form: HTMLFormElement, submitter: HTMLElement | null): Promise<void> {
    if (this.isStarting) return;
    this.isStarting = true;

    const body = this.fieldsToRun(form, submitter);
    try {
      if (!(await this.project.saveAll())) throw new Error("It was not run, since a file is not saved.");
      const { id } = await requestJson<{ id: number }>("POST", "/editor/run", { body });
      localStorage.setItem(this.lastRunKey, String(id));
      findElement(this.workbench, "#refusal").replaceChildren();
      // A link to a line of the last output would not fit the new one.
      history.replaceState(null, "", location.pathname + location.search);
      this.watch(String(id));
    } catch (error) {
      this.showRefusal(error as Error);
    }
    this.isStarting = false;
  }
}
