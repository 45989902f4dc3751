// Shows the form that starts a job as a command, and copies that.

import { copyPreviousText } from "../clipboard.ts";
import { findElement } from "../dom.ts";
import { fieldsOf } from "../forms.ts";
import { request } from "../requests.ts";
import { displayName, filesByJobPath, type UploadItem } from "../uploads/items.ts";

export function offerCommands(form: HTMLFormElement, chosenItems: () => UploadItem[]): void {
  const buttons = findElement(form, "[data-commands]");
  const output = findElement(form, "#command");
  buttons.hidden = false;

  // Once the form has changed, the command is out of date.
  form.addEventListener("input", () => output.toggleAttribute("hidden", true));
  buttons.addEventListener("click", async ({ target }) => {
    if (!(target instanceof HTMLButtonElement)) return;
    try {
      findElement(output, "pre").textContent = await fetchCommand(form, target.value, chosenItems());
      output.hidden = false;
      await copyPreviousText(findElement(output, "button"));
    } catch (error) {
      findElement(form, "[role=alert]").textContent = (error as Error).message;
    }
  });
}

async function fetchCommand(form: HTMLFormElement, tool: string, items: UploadItem[]): Promise<string> {
  const paths = filesByJobPath(items).map(({ path }) => path);
  const body = fieldsOf(form);
  body.set("as", tool);
  body.set("chosen", items.map(displayName).join("\n"));
  body.set("files", paths.join("\n"));

  const reply = await request("POST", "/jobs/command", { body });
  return reply.text();
}
