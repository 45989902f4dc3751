// The form that starts a job. It is sent from here so that a refusal keeps the chosen files, which
// no page from the server could put back.

import { createButton, createElement, findElement, withRoot } from "../dom.ts";
import { errorMessageIn, fieldsOf } from "../forms.ts";
import { type Reply, send } from "../requests.ts";
import { localiseTimes } from "../times.ts";
import {
  describeLeftOut,
  displayName,
  fileItem,
  filesByJobPath,
  modifiedAt,
  onDrop,
  openFilePicker,
  showLeftOut,
  type UploadItem,
} from "../uploads/items.ts";
import { offerCommands } from "./commands.ts";

/** A plan takes an upload of its own, so for more than this the user has to ask for it. */
const MAX_AUTOMATIC_PLAN_BYTES = 8 << 20;
const TYPING_PAUSE_MS = 400;

export function enhanceSubmitForm(form: HTMLFormElement): void {
  new SubmitForm(form).start();
}

class SubmitForm {
  /** The chosen files and folders, by name. */
  private readonly items = new Map<string, UploadItem>();
  private readonly picker: HTMLInputElement;
  private readonly plan: HTMLElement;
  private readonly alert: HTMLElement;
  private readonly runButton: HTMLButtonElement;
  /** Plans may come back out of order, and only the last that was requested is shown. */
  private planRequests = 0;
  private typingTimer = 0;

  constructor(private readonly form: HTMLFormElement) {
    this.picker = findElement(form, "input[type=file]");
    this.plan = findElement(form, "#plan");
    this.alert = findElement(form, "[role=alert]");
    this.runButton = findElement(form, "button.primary");
  }

  start(): void {
    this.acceptFiles();
    offerCommands(this.form, () => this.chosenItems());

    // The plan changes as the user types, and not when a field is left: Run would move from under the pointer.
    this.form.addEventListener("input", ({ target }) => {
      clearTimeout(this.typingTimer);
      if (target !== this.picker) this.typingTimer = window.setTimeout(() => this.showPlan(), TYPING_PAUSE_MS);
    });
    this.plan.addEventListener("click", ({ target }) => {
      if (target instanceof HTMLButtonElement && target.dataset.fill) this.fillField(target.dataset.fill, target.value);
    });
    this.showPlan();

    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.submit();
    });
    // The Back button may bring the page back as it was left.
    addEventListener("pageshow", () => {
      this.runButton.disabled = false;
    });
  }

  private acceptFiles(): void {
    const add = (items: UploadItem[]): void => {
      for (const item of items) this.items.set(item.name, item);
      this.onItemsChanged();
    };

    const folderButton = findElement(this.form, "[data-pick-folder]");
    folderButton.hidden = false;
    folderButton.addEventListener("click", () => openFilePicker("folder", add));
    this.picker.addEventListener("change", () => {
      const picked = [...(this.picker.files ?? [])];
      this.picker.value = "";
      add(picked.map(fileItem));
    });
    onDrop(add, (error) => this.alert.replaceChildren(error.message));
  }

  private chosenItems(): UploadItem[] {
    return [...this.items.values()];
  }

  private totalBytes(): number {
    return filesByJobPath(this.chosenItems()).reduce((total, { file }) => total + file.size, 0);
  }

  private field(name: string): HTMLInputElement | null {
    return this.form.elements.namedItem(name) as HTMLInputElement | null;
  }

  private onItemsChanged(): void {
    const items = this.chosenItems();
    findElement(this.form, ".chosen").replaceChildren(...items.map((item) => this.drawItem(item)));
    showLeftOut(describeLeftOut(items));
    this.alert.textContent = "";
    this.showPlan();
  }

  private drawItem(item: UploadItem): HTMLElement {
    const removeButton = createButton("×", () => {
      this.items.delete(item.name);
      this.onItemsChanged();
    });
    removeButton.setAttribute("aria-label", `Remove ${item.name}`);
    return createElement("li", "", displayName(item), removeButton);
  }

  /** Takes a choice that the plan offered, such as which file to start from. */
  private fillField(name: string, value: string): void {
    const input = this.field(name);
    if (!input) return;

    input.value = value;
    input.closest("details")?.setAttribute("open", "");
    input.focus();
    this.alert.textContent = "";
    this.showPlan();
  }

  /**
   * Shows the whole plan if there is something to run and it is small enough, or else only when the job would start.
   */
  private async showPlan(maxBytes = MAX_AUTOMATIC_PLAN_BYTES): Promise<void> {
    const number = ++this.planRequests;
    const isTooLarge = this.totalBytes() > maxBytes;
    const hasSomethingToRun =
      this.items.size > 0 || ["folder", "command", "template"].some((name) => this.field(name)?.value);
    const reply =
      hasSomethingToRun && !isTooLarge
        ? await this.postWithFiles(withRoot("/jobs/plan"))
        : await send("POST", withRoot("/jobs/start"), { body: fieldsOf(this.form) });
    if (number !== this.planRequests) return;

    const plan = reply?.page().querySelector(".plan");
    this.plan.replaceChildren();
    if (plan) this.plan.append(plan);
    if (isTooLarge) this.plan.append(createButton("Show the whole plan", () => this.showPlan(Infinity)));
    localiseTimes(this.plan);
  }

  /** Returns nothing if the files are too large to be sent. */
  private async postWithFiles(url: string): Promise<Reply | undefined> {
    const limit = Number(this.form.dataset.uploadLimit);
    if (this.totalBytes() > limit) {
      this.alert.textContent = `The upload is larger than the limit of ${limit / 2 ** 20} MiB. Send less.`;
      return undefined;
    }

    const body = new FormData(this.form);
    const files = filesByJobPath(this.chosenItems());
    for (const { path, file } of files) body.append("file", file, path);
    const manifest = files.map(({ path, file }) => ({ path, modified_at: modifiedAt(file) }));
    body.append("manifest", JSON.stringify(manifest));

    const progress = findElement<HTMLProgressElement>(this.form, "progress");
    const onProgress = (sentBytes: number, totalBytes: number): void => {
      progress.hidden = sentBytes >= totalBytes;
      progress.value = sentBytes / totalBytes;
    };
    const reply = await send("POST", url, { body, onProgress });
    progress.hidden = true;
    return reply;
  }

  private async submit(): Promise<void> {
    if (this.runButton.disabled) return;
    this.runButton.disabled = true;

    const reply = await this.postWithFiles(this.form.action);
    if (reply && /\/jobs\/\d+$/.test(reply.url)) return location.assign(reply.url);
    this.runButton.disabled = false;
    if (reply) this.alert.textContent = describeFailure(reply);
  }
}

function describeFailure(reply: Reply): string {
  if (reply.status === 0) {
    return "The upload did not get through. If you have changed a file since you chose it, choose it again.";
  }
  if (new URL(reply.url).pathname === withRoot("/login")) {
    return "Your login has ended. Log in again in another tab, and then reload this page.";
  }
  return errorMessageIn(reply) || `The server refused the job: ${reply.status} ${reply.statusText}.`;
}
