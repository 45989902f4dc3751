// What all forms have in common: confirming, acting only once, and being sent without leaving the page.

import { withRoot } from "./dom.ts";
import { type Reply, send, sendAsUser } from "./requests.ts";
import { withLocalTimes } from "./times.ts";

/** Returns a form's fields, without its files. */
export function fieldsOf(form: HTMLFormElement, submitter: HTMLElement | null = null): URLSearchParams {
  const fields = new URLSearchParams();
  for (const [name, value] of new FormData(form, submitter)) {
    if (typeof value === "string") fields.append(name, value);
  }
  return fields;
}

/** Returns the error message on the page that the server sent back. It is empty if there is none. */
export function errorMessageIn(reply: Reply): string {
  return withLocalTimes(reply.page().querySelector("[role=alert]")?.textContent ?? "");
}

export function enhanceForms(): void {
  document.addEventListener("click", ignoreSecondClick, { capture: true });
  addEventListener("pageshow", (event) => {
    if (event.persisted) renewOnceKeys();
  });
  document.addEventListener("submit", (event) => {
    const form = event.target as HTMLFormElement;
    if (!askUser(form, event.submitter ?? form)) {
      event.preventDefault();
    } else if ("inPlace" in form.dataset) {
      event.preventDefault();
      submitInPlace(form);
    } else if ("follow" in form.dataset) {
      event.preventDefault();
      submitAndFollow(form, event.submitter);
    }
  });
}

/** The second click of a double click would cancel the first one's request, or act again once that is answered. */
function ignoreSecondClick(event: MouseEvent): void {
  const isSubmit = event.target instanceof HTMLButtonElement && event.target.type === "submit";
  if (isSubmit && event.detail > 1) event.preventDefault();
}

/** The server acts once for each key. When the browser brings back a page that it kept, its forms may act again. */
function renewOnceKeys(): void {
  const now = Date.now();
  for (const input of document.querySelectorAll<HTMLInputElement>("input[name=once]")) {
    input.value = `${input.value.slice(0, 80)}${now}`;
  }
}

/** A form or its button may ask for confirmation, or for the field "answer". Returns whether to go on. */
function askUser(form: HTMLFormElement, { dataset }: HTMLElement): boolean {
  if (dataset.prompt) {
    const answer = prompt(dataset.prompt, dataset.answer)?.trim();
    if (!answer) return false;
    (form.elements.namedItem("answer") as HTMLInputElement).value = answer;
    return true;
  }
  const question = dataset.confirm ?? form.dataset.confirm;
  return !question || confirm(question);
}

/** Sends a small form without leaving the page, so that a refusal keeps what was typed. */
async function submitInPlace(form: HTMLFormElement): Promise<void> {
  const reply = await send("POST", form.action, { body: fieldsOf(form) });
  if (reply.ok) return location.reload();

  const message = errorMessageIn(reply) || "That did not get through. Try again.";
  form.querySelector("[role=alert]")?.replaceChildren(message);
}

/**
 * Sends a form, and goes where its answer leads. A refusal is shown within the form instead, which therefore keeps
 * all that was typed and chosen.
 */
export async function submitAndFollow(form: HTMLFormElement, submitter: HTMLElement | null): Promise<void> {
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  const alert = form.querySelector("[role=alert]");
  alert?.replaceChildren();

  // A field named "action" hides the form's property of that name.
  const path = (form.getAttribute("action") ?? location.pathname).slice(withRoot("").length);
  const body = form.enctype === "multipart/form-data" ? new FormData(form, submitter) : fieldsOf(form, submitter);
  const reply = await sendAsUser("POST", path, { body });
  form.ariaBusy = "false";
  if (reply.ok && !reply.isLoggedOut) {
    form.dataset.accepted = "true";
    return location.assign(reply.url + (form.dataset.anchor ?? ""));
  }

  const loggedOut = "Your login has ended. Log in again in another tab, and then press the button again.";
  alert?.replaceChildren(
    reply.isLoggedOut ? loggedOut : errorMessageIn(reply) || "That did not get through. Try again.",
  );
  alert?.scrollIntoView({ block: "nearest" });
}
