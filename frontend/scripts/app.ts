// Adds to server-rendered pages what only a browser can do.

import { putInAddress, rooted } from "./dom.ts";
import { submitInPlace } from "./forms.ts";
import { keepFresh } from "./live/fragments.ts";
import { LogPanel } from "./log/panel.ts";
import { countTicked, enhanceSelection } from "./selection.ts";
import { copy } from "./submit/commands.ts";
import { enhanceSubmitForm } from "./submit/form.ts";
import { localiseTimes, rememberZone } from "./times.ts";
import { enhanceFileManager } from "./uploads/home.ts";

function each<T extends HTMLElement>(selector: string, enhance: (element: T) => void): void {
  document.querySelectorAll<T>(selector).forEach(enhance);
}

localiseTimes(document);
rememberZone();
// What an action said is not said again after a reload.
if (document.getElementById("done")) putInAddress({ done: "" });
each("[data-live]", (region) => keepFresh(region.dataset.live ?? "", countTicked));
each("[data-log]", (section) => new LogPanel(section).watch(section.dataset.log ?? ""));
each("#submit", enhanceSubmitForm);
each("[data-many]", enhanceSelection);
each("[data-upload-to]", enhanceFileManager);
each("[data-copy]", (button) => button.addEventListener("click", () => copy(button)));
each("[data-back]", (button) => {
  button.hidden = history.length < 2;
  button.addEventListener("click", () => history.back());
});
each<HTMLAnchorElement>(".top nav a, .sections a:not([href^='?'])", (link) => {
  const covers = link.dataset.covers?.split(" ").some((start) => location.pathname.startsWith(rooted(start)));
  if (!covers && link.pathname !== location.pathname) return;
  link.setAttribute("aria-current", covers ? "true" : "page");
  link.parentElement?.scrollTo({ left: link.offsetLeft - innerWidth / 2 });
});

function openLinked(): void {
  const linked = document.getElementById(location.hash.slice(1));
  if (linked instanceof HTMLDetailsElement) linked.open = true;
}
addEventListener("hashchange", openLinked);
openLinked();

/** A form or its button may ask first: whether to go on, or for the field "answer". */
function isWanted(form: HTMLFormElement, { dataset }: HTMLElement): boolean {
  const question = dataset.confirm ?? form.dataset.confirm;
  if (!dataset.prompt) return !question || confirm(question);
  const answer = prompt(dataset.prompt, dataset.answer)?.trim();
  if (answer) (form.elements.namedItem("answer") as HTMLInputElement).value = answer;
  return Boolean(answer);
}

// The second click of a double click would cancel the first one's request, or act again once that is answered.
document.addEventListener(
  "click",
  (event) => {
    const isSubmit = event.target instanceof HTMLButtonElement && event.target.type === "submit";
    if (isSubmit && event.detail > 1) event.preventDefault();
  },
  { capture: true },
);

// A page that the browser has kept is a new occasion, on which its forms may act again.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  const mark = Date.now();
  each<HTMLInputElement>("input[name=once]", (input) =>
    Object.assign(input, { value: `${input.value.slice(0, 80)}${mark}` }),
  );
});

document.addEventListener("submit", (event) => {
  const form = event.target as HTMLFormElement;
  if (!isWanted(form, event.submitter ?? form)) event.preventDefault();
  else if ("inPlace" in form.dataset) {
    event.preventDefault();
    submitInPlace(form);
  }
});
