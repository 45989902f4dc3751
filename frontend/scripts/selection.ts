// Forms that act on the rows that are ticked.

import { part } from "./dom.ts";

function boxesOf(form: HTMLFormElement): HTMLInputElement[] {
  return [...document.querySelectorAll<HTMLInputElement>(`input[type=checkbox][form="${form.id}"]`)];
}

/** Also for after the rows have changed. */
export function countTicked(): void {
  for (const form of document.querySelectorAll<HTMLFormElement>("form[data-many]")) {
    const boxes = boxesOf(form);
    const ticked = boxes.filter((box) => box.checked).length;
    part(form, "output").textContent = `${ticked} selected`;
    form.classList.toggle("idle", ticked === 0);
    const all = document.querySelector<HTMLInputElement>(`[data-all="${form.id}"]`);
    if (all)
      Object.assign(all, { checked: ticked > 0 && ticked === boxes.length, indeterminate: ticked % boxes.length > 0 });
  }
}

export function enhanceSelection(form: HTMLFormElement): void {
  document.addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement && target.dataset.all === form.id) {
      for (const box of boxesOf(form)) box.checked = target.checked;
    }
    countTicked();
  });
  countTicked();
}
