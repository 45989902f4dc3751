// The box in which a teacher writes a quiz. It adds examples, imports a file, and selects the line of a fault.

import { findElement } from "../dom.ts";

const EXAMPLES: Record<string, string> = {
  single: `::Waiting::Which call waits for a message? {
=MPI_Recv
~MPI_Irecv#It returns at once.
~MPI_Comm_rank
####A blocking receive returns only when its message has come.
}`,
  multiple: `::Collectives::Which of these calls are collective? {
~%50%MPI_Bcast
~%50%MPI_Reduce
~%-100%MPI_Send
}`,
  truth: "::First rank::The first rank is 0. {TRUE}",
  number: "::Share::Each of 8 ranks does the same work. What share of it does one do? {#0.125:0.001}",
  short: "::Last call::Which call ends a rank's use of MPI? {=MPI_Finalize =MPI_Finalize()}",
  program: `::Lines::How many lines does this print with 3 ranks?
\`\`\`c run ranks=3
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    printf("Hello\\n");
    return MPI_Finalize();
}
\`\`\`
{#3}`,
};

export function enhanceGiftBox(section: HTMLElement): void {
  const box = findElement<HTMLTextAreaElement>(section, "textarea");
  const form = box.form;
  if (!form) return;
  const alert = findElement(form, "[role=alert]");

  for (const button of section.querySelectorAll<HTMLElement>("[data-example]")) {
    button.addEventListener("click", () => append(box, EXAMPLES[button.dataset.example ?? ""] ?? ""));
  }

  const chooser = findElement<HTMLInputElement>(section, "[type=file]");
  chooser.addEventListener("change", async () => {
    const file = chooser.files?.[0];
    if (!file) return;
    alert.textContent = "";
    try {
      append(box, decode(new Uint8Array(await file.arrayBuffer())));
    } catch {
      alert.textContent = `${file.name} is not text in UTF-8. Save it as plain text, with the encoding UTF-8.`;
    }
    chooser.value = "";
  });

  new MutationObserver(() => {
    const line = alert.textContent.match(/^Line (\d+):/)?.[1];
    if (line) selectLine(box, Number(line));
  }).observe(alert, { childList: true });

  addEventListener("beforeunload", (event) => {
    if (box.value !== box.defaultValue && !form.dataset.accepted) event.preventDefault();
  });
}

/** A file is UTF-8, unless a byte-order mark says that it is UTF-16. This throws for anything else. */
function decode(bytes: Uint8Array): string {
  const encodings: Record<string, string> = { "255,254": "utf-16le", "254,255": "utf-16be" };
  const text = new TextDecoder(encodings[bytes.slice(0, 2).join()] ?? "utf-8", { fatal: true }).decode(bytes);
  if (text.includes("\0")) throw new TypeError("The file is not text.");
  return text;
}

function append(box: HTMLTextAreaElement, questions: string): void {
  const earlier = box.value.trim() ? `${box.value.trimEnd()}\n\n` : "";
  box.value = `${earlier}${questions.trimEnd()}\n`;
  select(box, earlier.length, earlier.length);
}

function selectLine(box: HTMLTextAreaElement, number: number): void {
  const lines = box.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((offset, line) => offset + line.length + 1, 0);
  select(box, start, start + (lines[number - 1]?.length ?? 0));
}

function select(box: HTMLTextAreaElement, start: number, end: number): void {
  // A browser scrolls to the caret when the box gets the focus, but not to a selection.
  box.blur();
  box.setSelectionRange(start, start);
  box.focus();
  box.setSelectionRange(start, end);
}
