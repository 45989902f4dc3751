// Sends a small form without leaving the page, so that a refusal keeps what was typed.

import { withLocalTimes } from "./times.ts";

export function fieldsOf(form: HTMLFormElement, submitter?: HTMLElement | null): URLSearchParams {
  return new URLSearchParams(
    [...new FormData(form, submitter)].filter((field): field is [string, string] => typeof field[1] === "string"),
  );
}

export async function postFields(
  url: string,
  form: HTMLFormElement,
): Promise<{ ok: boolean; page: Document } | undefined> {
  const answer = await fetch(url, { method: "POST", body: fieldsOf(form) }).catch(() => undefined);
  return answer && { ok: answer.ok, page: new DOMParser().parseFromString(await answer.text(), "text/html") };
}

export async function submitInPlace(form: HTMLFormElement): Promise<void> {
  const answer = await postFields(form.action, form);
  if (answer?.ok) return location.reload();
  const said = answer?.page.querySelector("[role=alert]")?.textContent;
  form
    .querySelector("[role=alert]")
    ?.replaceChildren(withLocalTimes(said ?? "") || "That did not get through. Try again.");
}
