// The form in which a teacher writes an assignment. It has a box for each file, and boxes can be added and removed.

import { findElement } from "../dom.ts";

export function enhanceFileBoxes(boxes: HTMLElement): void {
  findElement(boxes, "[data-add-file]").addEventListener("click", () => addBox(boxes));
  boxes.addEventListener("click", ({ target }) => {
    const box = target instanceof HTMLElement && target.closest("[data-remove-file]")?.closest(".file-box");
    if (box && confirm(`Remove ${findElement<HTMLInputElement>(box, "input").value}?`)) box.remove();
  });

  // A click on a link would otherwise lose the work of an hour. The form itself leaves once it has been saved.
  const form = boxes.closest("form");
  addEventListener("beforeunload", (event) => {
    const isEdited = [...boxes.querySelectorAll("textarea")].some((text) => text.value !== text.defaultValue);
    if (isEdited && !form?.dataset.accepted) event.preventDefault();
  });
}

function addBox(boxes: HTMLElement): void {
  const path = prompt("The path of the new file, such as data/small.txt or starter/grid.h")?.trim();
  if (!path) return;
  const box = document.importNode(findElement<HTMLTemplateElement>(boxes, "template").content, true);
  const text = findElement(box, "textarea");
  findElement<HTMLInputElement>(box, "input").value = path;
  text.ariaLabel = `Text of ${path}`;
  findElement(boxes, ".pair").append(box);
  text.focus();
}
