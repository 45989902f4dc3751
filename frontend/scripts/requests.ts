// Requests in the name of the login. They outlast that login, once the user has logged in again in any tab.

import { rooted } from "./dom.ts";

export interface Problem {
  code: string;
  detail: string;
  choices?: { field: string; options: string[] };
}

export class Refusal extends Error {
  constructor(readonly problem: Problem) {
    super(problem.detail);
  }
}

export const isRefusal = (error: unknown, code: string): error is Refusal =>
  error instanceof Refusal && error.problem.code === code;

interface Options {
  body?: XMLHttpRequestBodyInit;
  headers?: Record<string, string>;
  onProgress?: (bytes: number) => void;
}

const SECRET = "input[name=csrf]";
const secret = (page: Document): string => page.querySelector<HTMLInputElement>(SECRET)?.value ?? "";

function attempt(method: string, url: string, { body, headers, onProgress }: Options): Promise<XMLHttpRequest> {
  if (body instanceof URLSearchParams) body.set("csrf", secret(document));
  // fetch cannot report the progress of an upload.
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open(method, rooted(url));
    request.responseType = "arraybuffer";
    for (const pair of Object.entries({ "X-CSRF-Token": secret(document), ...headers }))
      request.setRequestHeader(...pair);
    request.upload.addEventListener("progress", (event) => onProgress?.(event.loaded));
    request.addEventListener("loadend", () => resolve(request));
    request.send(body);
  });
}

/** False unless there is a newer login than this page's, of the same user. */
async function adoptNewLogin(): Promise<boolean> {
  const html = await fetch(rooted("/tokens")).then((answer) => answer.text(), String);
  const page = new DOMParser().parseFromString(html, "text/html");
  const [before, now] = [document, page].map((each) => each.querySelector(".account a")?.textContent);
  if (before !== now) return false;
  for (const input of document.querySelectorAll<HTMLInputElement>(SECRET)) input.value = secret(page);
  return true;
}

const isLoggedOut = (answer: XMLHttpRequest): boolean =>
  answer.status === 401 || /\/login(\?|$)/.test(answer.responseURL);

export const textOf = (answer: XMLHttpRequest): string => new TextDecoder().decode(answer.response);

/** Throws a `Refusal` for anything but success. */
export async function request(method: string, url: string, options: Options = {}): Promise<XMLHttpRequest> {
  let answer = await attempt(method, url, options);
  if ((isLoggedOut(answer) || answer.status === 403) && (await adoptNewLogin()))
    answer = await attempt(method, url, options);
  if (isLoggedOut(answer)) throw new Refusal({ code: "unauthenticated", detail: "Your login has ended." });
  if (answer.status >= 200 && answer.status < 300) return answer;
  if (answer.getResponseHeader("Content-Type") === "application/problem+json")
    throw new Refusal(JSON.parse(textOf(answer)));
  const detail = answer.status
    ? `The server answered ${answer.status} ${answer.statusText}.`
    : "The server is out of reach.";
  throw new Refusal({ code: "unreachable", detail });
}

export const json = async <T>(...args: Parameters<typeof request>): Promise<T> =>
  JSON.parse(textOf(await request(...args)));

export const homeFile = (path: string): string =>
  `/api/v1/home/files/${path.split("/").map(encodeURIComponent).join("/")}`;
