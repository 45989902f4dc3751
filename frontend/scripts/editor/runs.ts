// Runs the project, and follows that job beside the editor.

import { button, make, part, putInAddress } from "../dom.ts";
import { fieldsOf } from "../forms.ts";
import { keepFresh } from "../live/fragments.ts";
import { LogPanel } from "../log/panel.ts";
import { json, Refusal, request } from "../requests.ts";
import type { Mark } from "./code.ts";
import type { Project } from "./project.ts";

export class Runs {
  private readonly log: LogPanel;
  private stop?: () => void;
  private shownMarks = "[]";
  private isStarting = false;

  constructor(
    private readonly bench: HTMLElement,
    private readonly project: Project,
    /** Where the browser keeps the job that Run last started. A job that was only opened here is never replaced. */
    private readonly lastRunKey: string,
    private readonly onJob: (job: string) => void,
  ) {
    this.log = new LogPanel(part(bench, ".output"));
    bench.addEventListener("click", ({ target }) => {
      const job = target instanceof HTMLElement && target.dataset.cancel;
      if (job) request("POST", `/api/v1/jobs/${job}/cancel`).catch((error) => this.refuse(error));
    });
  }

  watch(job: string): void {
    this.stop?.();
    this.mark("[]");
    this.stop = keepFresh(`/live/editor/jobs/${job}`, () =>
      this.mark(part(this.bench, "#report").dataset.marks ?? "[]"),
    );
    this.log.watch(job);
    putInAddress({ job });
    this.onJob(job);
  }

  private mark(asJson: string): void {
    if (asJson === this.shownMarks) return;
    this.shownMarks = asJson;
    const { project } = this;
    const marks: Mark[] = JSON.parse(asJson);
    const report = part(this.bench, "#report").textContent;
    const item = (mark: Mark): HTMLElement => {
      const place = button(`${mark.file}:${mark.line}`, () => project.attempt(() => project.open(mark.file, mark)));
      const isSaid = mark.message.split(". ").every((sentence) => report.includes(sentence));
      const message = isSaid ? "" : ` ${mark.message}`;
      return make("li", mark.severity === "error" ? "failed" : "cautioned", place, message);
    };
    const distinct = new Map(marks.map(item).map((made) => [made.textContent, made]));
    part(this.bench, "#problems").replaceChildren(...distinct.values());
    project.setMarks(marks);
    const first = marks.find(({ file, severity }) => file === project.current && severity === "error");
    if (first) project.reveal(first, false);
  }

  private refuse(error: Error): void {
    const choices = error instanceof Refusal ? error.problem.choices : undefined;
    const choice = (value: string): HTMLElement => {
      const made = Object.assign(make("button", "", `Run ${value}`), { name: choices?.field, value });
      made.setAttribute("form", "run");
      return made;
    };
    part(this.bench, "#refusal").replaceChildren(
      error.message,
      make("span", "choices", ...(choices?.options.slice(0, 100).map(choice) ?? [])),
    );
  }

  async start(form: HTMLFormElement, submitter: HTMLElement | null): Promise<void> {
    if (this.isStarting) return;
    this.isStarting = true;
    const body = fieldsOf(form);
    if (submitter instanceof HTMLButtonElement && submitter.name) {
      body.set(submitter.name, submitter.value);
      // The choice holds for later runs too, and the form shows it.
      const field = form.querySelector<HTMLInputElement>(`input[name="${submitter.name}"]`);
      if (field && submitter.name !== "main") field.value = submitter.value;
      body.delete("earlier_main");
    }
    body.set("open", this.project.current);
    body.set("replaces", localStorage.getItem(this.lastRunKey) ?? "");
    try {
      if (!(await this.project.saveAll())) throw new Error("It was not run, since a file is not saved.");
      const { id } = await json<{ id: number }>("POST", "/editor/run", { body });
      localStorage.setItem(this.lastRunKey, String(id));
      part(this.bench, "#refusal").replaceChildren();
      history.replaceState(null, "", location.pathname + location.search);
      this.watch(String(id));
    } catch (error) {
      this.refuse(error as Error);
    }
    this.isStarting = false;
  }
}
