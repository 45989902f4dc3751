// Copying: of a shown line, and of the form that starts a job as a command.

import { part } from "../dom.ts";
import { fieldsOf } from "../forms.ts";
import { request, textOf } from "../requests.ts";
import { type Choice, layOut } from "../uploads/items.ts";

/** Copies what stands before the button. */
export async function copy(button: HTMLElement): Promise<void> {
  const source = button.previousElementSibling;
  if (!source) return;
  getSelection()?.selectAllChildren(source);
  // Browsers offer the clipboard only over HTTPS and on loopback.
  button.textContent = await Promise.resolve()
    .then(() => navigator.clipboard.writeText(source.textContent))
    .then(
      () => "Copied",
      () => "Press Ctrl+C",
    );
}

export function offerCommands(form: HTMLFormElement, chosen: () => Choice[]): void {
  const [buttons, shown] = [part(form, "[data-commands]"), part(form, "#command")];
  buttons.hidden = false;
  form.addEventListener("input", () => shown.toggleAttribute("hidden", true));
  buttons.addEventListener("click", async ({ target }) => {
    if (!(target instanceof HTMLButtonElement)) return;
    const body = fieldsOf(form);
    body.set("as", target.value);
    body.set(
      "chosen",
      chosen()
        .map(({ name, isFolder }) => (isFolder ? `${name}/` : name))
        .join("\n"),
    );
    body.set(
      "files",
      layOut(chosen())
        .map(([path]) => path)
        .join("\n"),
    );
    try {
      part(shown, "pre").textContent = textOf(await request("POST", "/jobs/command", { body }));
      shown.hidden = false;
      await copy(part(shown, "button"));
    } catch (error) {
      part(form, "[role=alert]").textContent = (error as Error).message;
    }
  });
}
