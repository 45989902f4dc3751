// Lets the page of a home folder take uploads.

import { findElement } from "../dom.ts";
import { uploadHome } from "./home.ts";
import { describeLeftOut, onDrop, openFilePicker, showLeftOut, type UploadItem } from "./items.ts";

/** The page is reloaded after an upload, and must then still say what was left out. */
const LEFT_OUT_KEY = "left-out";

export function enhanceFileManager(toolbar: HTMLElement): void {
  showLeftOut(sessionStorage.getItem(LEFT_OUT_KEY) ?? "");
  sessionStorage.removeItem(LEFT_OUT_KEY);

  const queue = new UploadQueue(toolbar.dataset.uploadTo ?? "");
  const upload = (items: UploadItem[]): void => queue.add(items);
  for (const picker of toolbar.querySelectorAll<HTMLElement>("[data-pick]")) {
    const kind = picker.dataset.pick === "folder" ? "folder" : "files";
    picker.addEventListener("click", () => openFilePicker(kind, upload));
  }
  onDrop(upload, (error) => queue.showError(error));
}

function askBeforeLeaving(event: Event): void {
  event.preventDefault();
}

/** Runs uploads one after another, and reloads the page after the last. */
class UploadQueue {
  private readonly status = findElement(document, "#uploading");
  private readonly alert = findElement(document, "[role=alert]");
  private lastUpload = Promise.resolve();
  private unfinished = 0;

  constructor(private readonly folder: string) {}

  add(items: UploadItem[]): void {
    if (this.unfinished === 0) this.alert.replaceChildren();
    this.unfinished += 1;
    addEventListener("beforeunload", askBeforeLeaving);
    this.lastUpload = this.lastUpload.then(() => this.upload(items));
  }

  showError(error: Error): void {
    this.alert.replaceChildren(error.message);
  }

  private async upload(items: UploadItem[]): Promise<void> {
    const leftOut = describeLeftOut(items);
    if (leftOut) sessionStorage.setItem(LEFT_OUT_KEY, leftOut);
    this.status.hidden = false;
    findElement(this.status, "span").textContent = `Uploading ${items.map((item) => item.name).join(", ")}`;

    const progress = findElement<HTMLProgressElement>(this.status, "progress");
    try {
      await uploadHome(this.folder, items, (fraction) => {
        progress.value = fraction;
      });
    } catch (error) {
      this.showError(error as Error);
    }

    this.unfinished -= 1;
    if (this.unfinished === 0) this.finish();
  }

  private finish(): void {
    removeEventListener("beforeunload", askBeforeLeaving);
    this.status.hidden = true;
    if (this.alert.textContent) this.alert.append(" Reload the page to see the files that did arrive.");
    else location.assign(location.href);
  }
}
