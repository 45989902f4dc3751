// Adds to server-rendered pages what only a browser can do.

import { submitInPlace } from "./forms.ts";
import { keepFresh } from "./fragments.ts";
import { showLog } from "./log.ts";
import { localiseTimes } from "./times.ts";
import { enhanceSubmitForm } from "./upload.ts";

function each<T extends HTMLElement>(selector: string, enhance: (element: T) => void): void {
  document.querySelectorAll<T>(selector).forEach(enhance);
}

localiseTimes(document);
each("[data-live]", keepFresh);
each("[data-log]", showLog);
each("#submit", enhanceSubmitForm);
each<HTMLAnchorElement>(".top nav a, .sections a", (link) => {
  if (link.dataset.covers && location.pathname.startsWith(link.dataset.covers))
    link.setAttribute("aria-current", "true");
  else if (link.pathname === location.pathname) link.setAttribute("aria-current", "page");
});

each("[data-copy]", (button) =>
  button.addEventListener("click", async () => {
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
  }),
);

document.addEventListener("submit", (event) => {
  const form = event.target as HTMLFormElement;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) event.preventDefault();
  if ("inPlace" in form.dataset) {
    event.preventDefault();
    submitInPlace(form);
  }
});
