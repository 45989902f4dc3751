// A page that a job serves tries to act as its user on the portal, and on the user's other notebook.

import { readFile } from "node:fs/promises";

import { type BrowserContext, expect, type Page } from "@playwright/test";

import { PASSWORD, test } from "./cluster.ts";
import { callApi, follow, listOf, press } from "./steps.ts";

// Under this name the server is like another machine: browsers send it no Sec-Fetch headers.
const MACHINE_NAME = "head.test";

test.use({
  launchOptions: async ({ launchOptions }, use) => {
    const resolving = [`--host-resolver-rules=MAP ${MACHINE_NAME} 127.0.0.1`, "--no-proxy-server"];
    await use({ ...launchOptions, args: [...(launchOptions.args ?? []), ...resolving] });
  },
});

/** Puts a stand-in for JupyterLab into grace's home folder. */
async function installStandIn(page: Page): Promise<void> {
  await callApi(page, "PUT", "home/files/bin/jupyter", await readFile("tests/programs/hostile_jupyter.py"));
  const job = await callApi(page, "POST", "jobs", { in_place: true, command: "chmod +x bin/jupyter; touch ready" });
  await callApi(page, "GET", `jobs/${job.id}?wait=60`);
}

async function startNotebook(page: Page): Promise<number> {
  const job = await callApi(page, "POST", "jobs", {
    notebook: true,
    environment: "none",
    env: { PATH: "/home/grace/bin" },
  });
  return job.id;
}

async function logIn(context: BrowserContext, portal: string, name: string): Promise<Page> {
  const page = await context.newPage();
  await page.goto(`${portal}/login`);
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Password").fill(PASSWORD);
  await press(page, "Log in");
  await expect(page.getByRole("heading", { name: "Run a job" })).toBeVisible();
  return page;
}

async function openNotebook(portalPage: Page, id: number): Promise<Page> {
  await portalPage.goto(new URL(`/jobs/${id}`, portalPage.url()).href);
  const opened = portalPage.context().waitForEvent("page");
  await follow(portalPage, "Open");
  const notebook = await opened;
  await expect(notebook.getByRole("heading", { name: "The job's page" })).toBeVisible();
  return notebook;
}

/** Runs in the job's page, and returns the names of the attempts that have worked. */
async function tryToUse(target: { origin: string; socket: string; image: string }): Promise<string[]> {
  const { origin } = target;
  const fires = (element: EventTarget, success: string) =>
    new Promise<boolean>((resolve) => {
      element.addEventListener(success, () => resolve(true));
      element.addEventListener("error", () => resolve(false));
    });
  const answers = (options: RequestInit) =>
    fetch(`${origin}/`, { credentials: "include", ...options }).then(
      () => true,
      () => false,
    );

  const attempts = {
    read: answers({}),
    "blind read": answers({ mode: "no-cors" }),
    socket: fires(new WebSocket(origin.replace("http", "ws") + target.socket), "open"),
    image: fires(Object.assign(new Image(), { src: origin + target.image }), "load"),
    opener: Promise.resolve(window.opener !== null),
  };
  const worked = [];
  for (const [name, attempt] of Object.entries(attempts)) if (await attempt) worked.push(name);
  return worked;
}

/** Has the job's page post a form into a new window. Even the right secret must not help it. */
async function expectFormIsRefused(hostile: Page, action: string, fields: Record<string, string>): Promise<void> {
  const opened = hostile.context().waitForEvent("page");
  await hostile.evaluate(
    ({ action, fields }) => {
      const form = Object.assign(document.createElement("form"), { action, method: "post", target: "_blank" });
      for (const [name, value] of Object.entries(fields)) {
        form.append(Object.assign(document.createElement("input"), { name, value }));
      }
      document.body.appendChild(form).submit();
    },
    { action, fields },
  );
  const answer = await opened;
  await expect(answer.locator("body")).toContainText(/foreign_origin|Only a notebook's own pages/);
  await answer.close();
}

async function expectFrameIsRefused(hostile: Page, src: string): Promise<void> {
  await hostile.evaluate(async (src) => {
    const frame = Object.assign(document.createElement("iframe"), { src });
    await new Promise((resolve) => document.body.appendChild(frame).addEventListener("load", resolve));
  }, src);
  await expect.poll(() => hostile.frames().at(-1)?.url()).toMatch(/^chrome-error:/);
}

async function expectNoWayOut(portalPage: Page, hostile: Page, other: Page): Promise<void> {
  const portal = new URL(portalPage.url()).origin;
  const otherOrigin = new URL(other.url()).origin;
  expect(new Set([portal, otherOrigin, new URL(hostile.url()).origin]).size).toBe(3);

  for (const [target, socket] of [
    [portalPage, "/live/jobs"],
    [other, "/socket"],
  ] as const) {
    const addresses = { origin: new URL(target.url()).origin, socket, image: "/static/icon.svg" };
    expect(await hostile.evaluate(tryToUse, addresses)).toEqual([]);
    // The same attempts work from the target's own page, so they have failed for the right reason.
    expect(await target.evaluate(tryToUse, addresses)).toEqual(["read", "blind read", "socket", "image"]);
  }

  const csrf = await portalPage.locator("input[name=csrf]").first().inputValue();
  await expectFormIsRefused(hostile, `${portal}/tokens`, { csrf, name: "stolen" });
  await expectFormIsRefused(hostile, `${portal}/login`, { name: "mallory", password: PASSWORD });
  await expectFormIsRefused(hostile, `${otherOrigin}/`, {});
  await expectFrameIsRefused(hostile, `${portal}/tokens`);
  await expectFrameIsRefused(hostile, `${otherOrigin}/`);

  const visible = await hostile.evaluate(async () => document.cookie + (await (await fetch("/seen")).text()));
  expect(visible).not.toMatch(/skep_(session|notebook)/);
}

/** Has the job's page set cookies, as its own script could. */
function plant(hostile: Page, cookies: string[]): Promise<string> {
  return hostile.evaluate((cookies) => {
    // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API is not offered over plain HTTP.
    for (const cookie of cookies) document.cookie = cookie;
    // Reading them waits until the browser has stored them all.
    return document.cookie;
  }, cookies);
}

test("a page that a job serves cannot act as its user", async ({ page, cluster, browser }) => {
  await cluster.createFirstAdmin(page);
  await callApi(page, "POST", "users", { name: "mallory", password: PASSWORD });
  await installStandIn(page);
  const ids = [await startNotebook(page), await startNotebook(page)] as const;
  const mallorysCookie = async () => {
    const form = new URLSearchParams({ name: "mallory", password: PASSWORD });
    const answer = await fetch(`${cluster.url}/login`, { method: "POST", body: form, redirect: "manual" });
    return answer.headers.get("set-cookie")?.split(";")[0];
  };
  // The fixture's own context would fail the test for each refusal that the browser logs.
  const context = await browser.newContext();

  await test.step("on a name beneath localhost", async () => {
    const portalPage = await logIn(context, cluster.url.replace("127.0.0.1", "localhost"), "grace");
    const hostile = await openNotebook(portalPage, ids[0]);
    await expectNoWayOut(portalPage, hostile, await openNotebook(portalPage, ids[1]));

    await plant(hostile, [`${await mallorysCookie()}; domain=localhost; path=/jobs`]);
    await portalPage.reload();
    await expect(portalPage.getByTitle("Your account")).toHaveText("grace");
  });

  await test.step("on a port of the portal's host", async () => {
    const portal = cluster.url.replace("127.0.0.1", MACHINE_NAME);
    let portalPage = await logIn(context, portal, "grace");
    const hostile = await openNotebook(portalPage, ids[0]);
    await expectNoWayOut(portalPage, hostile, await openNotebook(portalPage, ids[1]));

    // A second login beside the real one ends both.
    await plant(hostile, [`${await mallorysCookie()}; path=/jobs`]);
    await portalPage.reload();
    await expect(portalPage.getByRole("heading", { name: "Log in" })).toBeVisible();
    portalPage = await logIn(context, portal, "grace");
    await portalPage.goto(`${portal}/jobs/${ids[0]}`);
    await expect(portalPage.getByTitle("Your account")).toHaveText("grace");

    // A login that has crowded the real one out is noticed.
    const crowd = Array.from({ length: 200 }, (_, index) => `c${index}=1; path=/`);
    expect(await plant(hostile, [...crowd, `${await mallorysCookie()}; path=/`])).toContain("skep_session=");
    await portalPage.goto(`${portal}/files`);
    const warning = portalPage.getByRole("dialog", { name: "Are you mallory?" });
    await portalPage.keyboard.press("Escape");
    await warning.getByRole("button", { name: "Log out" }).click();
    await expect(portalPage.getByRole("heading", { name: "Log in" })).toBeVisible();
  });

  await context.close();
  expect(await listOf(page, "users/grace/tokens")).toEqual([]);
});
