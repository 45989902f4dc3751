// Moves the form for a comment to the line of a hand-in whose number was clicked.

import { findElement } from "../dom.ts";

export function enhanceCommentForm(form: HTMLFormElement): void {
  document.addEventListener("click", (event) => {
    const number = event.target instanceof HTMLElement ? event.target.closest(".source-line a") : null;
    const line = number?.parentElement;
    if (!number || !line) return;
    event.preventDefault();

    const file = line.closest<HTMLElement>("[data-file-path]")?.dataset.filePath ?? "";
    findElement<HTMLSelectElement>(form, "[name=file]").value = file;
    findElement<HTMLInputElement>(form, "[name=line]").value = number.textContent;
    // The page comes back to this line once the comment is stored.
    form.dataset.anchor = `#${line.id}`;
    line.after(form);
    findElement(form, "textarea").focus();
  });
}
