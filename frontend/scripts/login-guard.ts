// Notices when the browser's login has become another user's, although nobody has logged in here.
//
// A page on another port of this host, such as a notebook's, can crowd the login's cookie out and plant its author's.
// The server cannot tell that from a real login. This script can, since no other origin reaches the portal's storage.

import { createButton, createElement, findElement } from "./dom.ts";

/** The name of the user who last logged in with this browser. */
const USER_KEY = "user";
/** This tab has set off for a login whose user is not known yet, as with single sign-on. */
const UNNAMED_LOGIN_KEY = "unnamed login";

export function guardLogin(): void {
  const expectsAnybody = sessionStorage.getItem(UNNAMED_LOGIN_KEY) !== null;
  sessionStorage.removeItem(UNNAMED_LOGIN_KEY);

  const logOutForm = document.querySelector<HTMLFormElement>("form.account");
  if (!logOutForm) {
    noteLogins();
    return;
  }
  const user = findElement(logOutForm, "a").textContent ?? "";
  const expected = localStorage.getItem(USER_KEY);
  if (expected === null || expectsAnybody || expected.toLowerCase() === user.toLowerCase()) {
    localStorage.setItem(USER_KEY, user);
  } else {
    warn(user, expected, logOutForm);
  }
}

/** Watches a page that has no login for the forms and links that lead to one. */
function noteLogins(): void {
  const expectAnybody = () => sessionStorage.setItem(UNNAMED_LOGIN_KEY, "true");
  for (const link of document.querySelectorAll("main form a")) {
    link.addEventListener("click", expectAnybody);
  }
  for (const form of document.forms) {
    const name = form.querySelector<HTMLInputElement>("[autocomplete=username]");
    form.addEventListener("submit", name ? () => localStorage.setItem(USER_KEY, name.value.trim()) : expectAnybody);
  }
}

function warn(user: string, expected: string, logOutForm: HTMLFormElement): void {
  const heading = createElement("h1", "", `Are you ${user}?`);
  heading.id = "login-warning";
  const explanation = createElement(
    "p",
    "",
    `This browser logged in as ${expected}, but it now has a login of ${user}. A notebook's page may have changed ` +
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
