// Notices when the browser's login has become another user's, although nobody has logged in here.
//
// A page on another port of this host, such as a notebook's, can crowd the login's cookie out and plant its author's.
// The server cannot tell that from a real login. This script can, since no other origin reaches the portal's storage.

import { createButton, createElement, findElement } from "./dom.ts";

/** The name of the user who last logged in with this browser. */
const USER_KEY = "user";
/** The name with which this tab has just set off to log in. */
const AWAITED_KEY = "awaited login";
/** With single sign-on, nobody types a name here. */
const ANYBODY = "";

export function guardLogin(): void {
  const awaited = sessionStorage.getItem(AWAITED_KEY);
  sessionStorage.removeItem(AWAITED_KEY);

  const logOutForm = document.querySelector<HTMLFormElement>("form.account");
  if (!logOutForm) {
    noteLogins();
    return;
  }
  const user = findElement(logOutForm, "a").textContent ?? "";
  const isAwaited = awaited === ANYBODY || awaited?.toLowerCase() === user.toLowerCase();
  const lastUser = localStorage.getItem(USER_KEY);
  if (isAwaited || lastUser === null || lastUser === user) {
    localStorage.setItem(USER_KEY, user);
  } else {
    warn(user, lastUser, logOutForm);
  }
}

/** Watches a page that has no login for the forms and links that lead to one. */
function noteLogins(): void {
  for (const form of document.forms) {
    const name = form.querySelector<HTMLInputElement>("[autocomplete=username]");
    form.addEventListener("submit", () => sessionStorage.setItem(AWAITED_KEY, name?.value.trim() ?? ANYBODY));
    for (const link of form.querySelectorAll("a")) {
      link.addEventListener("click", () => sessionStorage.setItem(AWAITED_KEY, ANYBODY));
    }
  }
}

function warn(user: string, lastUser: string, logOutForm: HTMLFormElement): void {
  const heading = createElement("h1", "", `Are you ${user}?`);
  heading.id = "login-warning";
  const explanation = createElement(
    "p",
    "",
    `This browser was logged in as ${lastUser}, but it now has a login of ${user}. A notebook's page may have changed ` +
      `that, so that ${user} gets what you upload or type. If this is not you, close your notebooks and log out.`,
  );
  const logOut = createButton("Log out", () => logOutForm.requestSubmit(), "primary");
  const carryOn = createButton(`I am ${user}`, () => {
    localStorage.setItem(USER_KEY, user);
    location.reload();
  });

  const buttons = createElement("div", "actions", logOut, carryOn);
  const dialog = createElement("dialog", "card narrow", heading, explanation, buttons);
  dialog.setAttribute("aria-labelledby", heading.id);
  // Escape would otherwise let the user past it.
  dialog.addEventListener("close", () => dialog.showModal());
  document.body.append(dialog);
  dialog.showModal();
}
