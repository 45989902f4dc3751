// Saves each answer of a quiz as it is given, so that a reload or the deadline loses none.

import { findElement } from "../dom.ts";
import { isProblem, RequestError, request } from "../requests.ts";

const RETRY_MS = 3000;

interface Answer {
  question: number;
  choices: number[];
  text: string;
}

function answerIn(question: HTMLElement): Answer {
  return {
    question: Number(question.dataset.question),
    choices: [...question.querySelectorAll<HTMLInputElement>("input:checked")].map((input) => Number(input.value)),
    text: question.querySelector<HTMLInputElement>("input[type=text]")?.value ?? "",
  };
}

export class AnswerSheet {
  private readonly unsaved = new Set<HTMLElement>();
  private isSaving = false;

  constructor(private readonly form: HTMLFormElement) {
    this.showProgress();
    form.addEventListener("input", ({ target }) => {
      const question = target instanceof HTMLElement && target.closest<HTMLElement>("[data-question]");
      if (question) this.unsaved.add(question);
      this.showProgress();
      this.save();
    });

    // Enter in a field would submit the form, and so use up an attempt.
    form.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && event.target instanceof HTMLInputElement) event.preventDefault();
    });
    addEventListener("beforeunload", (event) => {
      if ((this.isSaving || this.unsaved.size > 0) && !form.dataset.accepted) event.preventDefault();
    });
  }

  private showProgress(): void {
    const answers = [...this.form.querySelectorAll<HTMLElement>("[data-question]")].map(answerIn);
    const given = answers.filter((answer) => answer.choices.length > 0 || answer.text.trim()).length;
    const progress = `${given} of ${answers.length} answered.`;
    findElement(this.form, "[data-progress]").textContent = progress;
    this.form.dataset.confirm = given < answers.length ? `${progress} Submit anyway?` : "";
  }

  /** Sends one request at a time, so that an older answer never overtakes a newer one. */
  private async save(): Promise<void> {
    if (this.isSaving || this.unsaved.size === 0) return;
    const status = findElement(this.form, "[data-saving]");
    const questions = [...this.unsaved];
    this.unsaved.clear();
    this.isSaving = true;
    status.textContent = "Saving…";

    try {
      await request("PATCH", this.form.dataset.answers ?? "", {
        body: JSON.stringify({ answers: questions.map(answerIn) }),
      });
      status.textContent = "Saved.";
    } catch (error) {
      status.textContent = `Not saved. ${error instanceof RequestError ? error.message : ""}`;
      // An attempt that has been submitted or deleted will never take the answers.
      if (!isProblem(error, "wrong_state") && !isProblem(error, "not_found")) {
        for (const question of questions) this.unsaved.add(question);
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
    this.isSaving = false;
    this.save();
  }
}
