// Forms that act on the rows that are ticked.

import { findElement } from "./dom.ts";

function checkboxesOf(form: HTMLFormElement): HTMLInputElement[] {
  return [...document.querySelectorAll<HTMLInputElement>(`input[type=checkbox][form="${form.id}"]`)];
}

/** Shows how many rows are ticked. A live update may change the rows, so this is called after each of those too. */
export function updateSelectionCounts(): void {
  for (const form of document.querySelectorAll<HTMLFormElement>("form[data-many]")) {
    const boxes = checkboxesOf(form);
    const ticked = boxes.filter((box) => box.checked).length;
    findElement(form, "output").textContent = `${ticked} selected`;
    form.classList.toggle("idle", ticked === 0);

    const selectAll = document.querySelector<HTMLInputElement>(`[data-all="${form.id}"]`);
    if (selectAll) {
      selectAll.checked = ticked > 0 && ticked === boxes.length;
      selectAll.indeterminate = ticked > 0 && ticked < boxes.length;
    }
  }
}

export function enhanceSelection(form: HTMLFormElement): void {
  document.addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement && target.dataset.all === form.id) {
      for (const box of checkboxesOf(form)) box.checked = target.checked;
    }
    updateSelectionCounts();
  });
  updateSelectionCounts();
}
