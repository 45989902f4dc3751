// Opens and closes the editor's terminal. Its script is loaded only when it is first opened.

import { findElement, queryParameter, setQueryParameters } from "../dom.ts";

export function offerTerminal(workbench: HTMLElement): void {
  const toggle = findElement(workbench, "[data-terminal-script]");
  const section = findElement(workbench, "#terminal");

  const show = async (isOpen: boolean): Promise<void> => {
    section.hidden = !isOpen;
    toggle.ariaExpanded = String(isOpen);
    setQueryParameters({ pane: isOpen ? "terminal" : "" });
    if (isOpen) await import(toggle.dataset.terminalScript ?? "");
  };

  toggle.addEventListener("click", async () => {
    await show(toggle.ariaExpanded !== "true");
    section.querySelector("textarea")?.focus();
  });
  if (queryParameter("pane") === "terminal") show(true);
}
