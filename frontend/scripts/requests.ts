// Every HTTP request that the pages' scripts make is sent from here.
//
// `send` returns whatever came back, for forms that show the server's own page of refusal. `request` builds on it for
// the API: it proves the login, and throws unless it succeeds.

import { withRoot } from "./dom.ts";

const CSRF_INPUT = "input[name=csrf]";

interface Options {
  body?: XMLHttpRequestBodyInit;
  headers?: Record<string, string>;
  /** This is called as the body is uploaded. */
  onProgress?: (sentBytes: number, totalBytes: number) => void;
}

/** The server's reply to a request. */
export class Reply {
  /** The status is 0 if no reply came. */
  readonly status: number;
  readonly statusText: string;
  /** The address that replied, after any redirects. */
  readonly url: string;
  readonly bytes: ArrayBuffer;

  constructor(private readonly finished: XMLHttpRequest) {
    this.status = finished.status;
    this.statusText = finished.statusText;
    this.url = finished.responseURL;
    this.bytes = finished.response ?? new ArrayBuffer(0);
  }

  get ok(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  get isLoggedOut(): boolean {
    return this.status === 401 || /\/login(\?|$)/.test(this.url);
  }

  header(name: string): string {
    return this.finished.getResponseHeader(name) ?? "";
  }

  text(): string {
    return new TextDecoder().decode(this.bytes);
  }

  page(): Document {
    return new DOMParser().parseFromString(this.text(), "text/html");
  }
}

/** The API's description of why it refused a request. */
export interface Problem {
  code: string;
  detail: string;
  choices?: { field: string; options: string[] };
}

export class RequestError extends Error {
  constructor(readonly problem: Problem) {
    super(problem.detail);
  }
}

export function isProblem(error: unknown, code: string): error is RequestError {
  return error instanceof RequestError && error.problem.code === code;
}

/** Sends one request to `url`, which must include the portal's root. It never throws. */
export function send(method: string, url: string, { body, headers = {}, onProgress }: Options = {}): Promise<Reply> {
  // fetch cannot report the progress of an upload.
  const request = new XMLHttpRequest();
  request.open(method, url);
  request.responseType = "arraybuffer";
  for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
  request.upload.addEventListener("progress", (event) => onProgress?.(event.loaded, event.total));

  return new Promise((resolve) => {
    request.addEventListener("loadend", () => resolve(new Reply(request)));
    request.send(body);
  });
}

/**
 * Sends a request to a path within the portal, with proof of the login. It works even after the page's login has
 * ended, once the user has logged in again in any tab.
 */
export async function sendAsUser(method: string, path: string, options: Options = {}): Promise<Reply> {
  const reply = await sendWithCsrfToken(method, path, options);
  const mayBeStale = reply.isLoggedOut || reply.status === 403;
  return mayBeStale && (await adoptNewLogin()) ? sendWithCsrfToken(method, path, options) : reply;
}

/** Sends a request as the user, and throws a `RequestError` for anything but success. */
export async function request(method: string, path: string, options: Options = {}): Promise<Reply> {
  const reply = await sendAsUser(method, path, options);
  if (reply.isLoggedOut) throw new RequestError({ code: "unauthenticated", detail: "Your login has ended." });
  if (reply.ok) return reply;
  if (reply.header("Content-Type") === "application/problem+json") throw new RequestError(JSON.parse(reply.text()));
  const detail = reply.status
    ? `The server answered ${reply.status} ${reply.statusText}.`
    : "The server is out of reach.";
  throw new RequestError({ code: "unreachable", detail });
}

export async function requestJson<T>(method: string, path: string, options: Options = {}): Promise<T> {
  const reply = await request(method, path, options);
  return JSON.parse(reply.text());
}

/** Splits a path such as `/groups/NAME/sub`. Any other path starts from the home folder. */
export function splitGroup(typed: string): { group?: string; path: string } {
  const [, group, path = ""] = typed.match(/^\/groups\/([^/]+)(?:\/(.*))?$/) ?? [];
  return group ? { group, path } : { path: typed };
}

export function homeFileUrl(typed: string, parameters: Record<string, string> = {}): string {
  const { group, path } = splitGroup(typed);
  const query = String(new URLSearchParams(group ? { ...parameters, group } : parameters));
  return `/api/v1/home/files/${path.split("/").map(encodeURIComponent).join("/")}${query && `?${query}`}`;
}

function csrfToken(page: Document): string {
  return page.querySelector<HTMLInputElement>(CSRF_INPUT)?.value ?? "";
}

function sendWithCsrfToken(method: string, path: string, options: Options): Promise<Reply> {
  const token = csrfToken(document);
  if (options.body instanceof URLSearchParams || options.body instanceof FormData) options.body.set("csrf", token);
  return send(method, withRoot(path), { ...options, headers: { "X-CSRF-Token": token, ...options.headers } });
}

function userName(page: Document): string | undefined {
  return page.querySelector(".account a")?.textContent;
}

/** Takes over the CSRF token of the browser's current login. Returns false unless that login is the same user's. */
async function adoptNewLogin(): Promise<boolean> {
  const page = (await send("GET", withRoot("/tokens"))).page();
  if (userName(page) !== userName(document)) return false;

  for (const input of document.querySelectorAll<HTMLInputElement>(CSRF_INPUT)) input.value = csrfToken(page);
  return true;
}
