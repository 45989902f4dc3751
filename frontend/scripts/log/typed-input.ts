// The line beneath a job's output, into which its owner types the job's input.

import { findElement } from "../dom.ts";
import { request } from "../requests.ts";

/** Not every way of reading can be noticed, so a job that has run this long gets the line even if it has not asked. */
const UNASKED_OFFER_MS = 3000;
const MAX_PROMPT_CHARS = 200;

export interface InputState {
  id: number;
  attempt: number;
  state: string;
  interaction: string;
  awaits_input: boolean;
  actions: string[];
}

interface Input {
  text: string;
  end: boolean;
}

export class TypedInput {
  private readonly field: HTMLInputElement;
  private job?: InputState;
  private isOffered = false;
  private hasEnded = false;
  private offerTimer = 0;
  /** Whether the user has typed or clicked since they last ran something. */
  private isUserBusy = false;
  /** Each piece of input is sent once the one before it has been answered, which keeps them in order. */
  private sending = Promise.resolve();

  constructor(private readonly form: HTMLFormElement) {
    this.field = findElement(form, "input");
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.send({ text: `${this.field.value}\n`, end: false });
    });
    findElement(form, "[data-end]").addEventListener("click", () => this.end());
    this.field.addEventListener("keydown", (event) => {
      if (!event.ctrlKey || event.key !== "d") return;
      event.preventDefault();
      this.end();
    });
    this.field.addEventListener("paste", (event) => this.pasteLines(event));

    const noteActivity = (event: Event): void => {
      const isRun = event instanceof KeyboardEvent && event.key === "Enter" && (event.ctrlKey || event.metaKey);
      this.isUserBusy = !isRun;
    };
    for (const type of ["keydown", "pointerdown", "input"]) addEventListener(type, noteActivity, { capture: true });
  }

  /** Forgets the job that was shown. */
  reset(): void {
    clearTimeout(this.offerTimer);
    this.offerTimer = 0;
    this.job = undefined;
    this.isOffered = false;
    this.hasEnded = false;
    findElement(this.form, "[role=alert]").replaceChildren();
    this.draw();
  }

  update(job: InputState): void {
    if (job.attempt !== this.job?.attempt) this.reset();
    const hasJustAsked = job.awaits_input && !this.job?.awaits_input;
    this.job = job;
    this.isOffered ||= job.awaits_input;
    if (this.takesInput && !this.offerTimer) {
      this.offerTimer = window.setTimeout(() => {
        this.isOffered = true;
        this.draw();
      }, UNASKED_OFFER_MS);
    }
    this.draw();
    if (hasJustAsked && !this.form.hidden && this.mayTakeFocus()) this.field.focus();
  }

  /** `prompt` is the line that the program has left unfinished, if any. */
  showPrompt(prompt: string): void {
    findElement(this.form, "label span").textContent = prompt.trim().slice(-MAX_PROMPT_CHARS) || "Input";
  }

  private get takesInput(): boolean {
    const { job } = this;
    return job?.interaction === "typed_input" && job.state === "running" && job.actions.includes("enter");
  }

  private draw(): void {
    this.form.hidden = !this.takesInput || !this.isOffered || this.hasEnded;
    this.form.classList.toggle("awaited", this.job?.awaits_input === true);
  }

  private mayTakeFocus(): boolean {
    const isInField = document.activeElement?.matches("input, textarea, select, #code");
    return isInField ? !this.isUserBusy : getSelection()?.type !== "Range";
  }

  /** A field of one line would join pasted lines. As at a terminal, each whole line is sent. */
  private pasteLines(event: ClipboardEvent): void {
    const pasted = event.clipboardData?.getData("text/plain").replace(/\r\n?/g, "\n") ?? "";
    if (!pasted.includes("\n")) return;
    event.preventDefault();
    const { value, selectionStart, selectionEnd } = this.field;
    const whole = value.slice(0, selectionStart ?? 0) + pasted + value.slice(selectionEnd ?? 0);
    const restStart = whole.lastIndexOf("\n") + 1;
    this.send({ text: whole.slice(0, restStart), end: false });
    this.field.value = whole.slice(restStart);
  }

  private end(): void {
    const { value } = this.field;
    this.send({ text: value ? `${value}\n` : "", end: true });
  }

  private send(input: Input): void {
    const id = this.job?.id;
    const alert = findElement(this.form, "[role=alert]");
    this.field.value = "";
    this.sending = this.sending.then(async () => {
      try {
        await request("POST", `/api/v1/jobs/${id}/input`, { body: JSON.stringify(input) });
        alert.replaceChildren();
        if (input.end && id === this.job?.id) this.hasEnded = true;
      } catch (error) {
        alert.textContent = (error as Error).message;
        this.field.value ||= input.text.trimEnd().replaceAll("\n", " ");
      }
      this.draw();
    });
  }
}
