// The Copy buttons.

/** Copies the text of the element before `button`. It is also selected, in case the user has to copy it by hand. */
export async function copyPreviousText(button: HTMLElement): Promise<void> {
  const source = button.previousElementSibling;
  if (!source) return;

  getSelection()?.selectAllChildren(source);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    // Browsers offer the clipboard only over HTTPS and on loopback.
    button.textContent = "Press Ctrl+C";
  }
}
