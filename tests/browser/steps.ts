// The steps that a user takes on many pages.

import AxeBuilder from "@axe-core/playwright";
import { expect, type Locator, type Page } from "@playwright/test";

/** Markup that would show as an image, and run a script, if a page ever took it for more than text. */
export const MARKUP = "<img src=x onerror=alert(1)>";

/** Clicks the button that has exactly this name. */
export function press(page: Page, name: string): Promise<void> {
  return page.getByRole("button", { name, exact: true }).click();
}

/** Clicks the link that has exactly this name. */
export function follow(page: Page, name: string): Promise<void> {
  return page.getByRole("link", { name, exact: true }).click();
}

export function topBarLink(page: Page, name: string): Locator {
  return page.getByRole("banner").getByRole("link", { name, exact: true });
}

/** Clicks one of the tabs within the present page. */
export function openTab(page: Page, name: string): Promise<void> {
  return page.getByRole("main").getByRole("navigation").getByRole("link", { name, exact: true }).click();
}

/** Clicks an entry of the top bar and then, if one is named, a tab of the page that it leads to. */
export async function navigate(page: Page, entry: string, tab?: string): Promise<void> {
  await topBarLink(page, entry).click();
  if (tab !== undefined) {
    await openTab(page, tab);
  }
}

/** Returns the sentence that says how a job is doing, or how it ended. */
export function verdict(page: Page): Locator {
  return page.locator("#verdict");
}

/** Types each value into the field that has its label. */
export async function fill(page: Page, fields: Record<string, string>): Promise<void> {
  for (const [label, value] of Object.entries(fields)) {
    await page.getByLabel(label, { exact: true }).fill(value);
  }
}

/** Accepts the next dialog that the page opens, and types `answer` into it if it is a prompt. */
export function acceptNextDialog(page: Page, answer?: string): void {
  page.once("dialog", (dialog) => dialog.accept(answer));
}

/** Submits a shell line through the form, and waits for the new job's page. */
export async function runCommand(page: Page, command: string, fields: Record<string, string> = {}): Promise<void> {
  await navigate(page, "Run");
  await page.getByText("When and where").click();
  await page.getByText("More options").click();
  await fill(page, { "Run command": command, ...fields });
  await press(page, "Run");
  await page.waitForURL(/jobs\/\d+/);
}

/** Drops files on the page. Each key is a file's name, and its value is the file's text. */
export async function drop(page: Page, files: Record<string, string>): Promise<void> {
  const dataTransfer = await page.evaluateHandle((files) => {
    const transfer = new DataTransfer();
    for (const [name, text] of Object.entries(files)) {
      transfer.items.add(new File([text], name));
    }
    return transfer;
  }, files);
  await page.dispatchEvent("main", "drop", { dataTransfer });
}

/** Presses a button that opens the browser's file chooser, and chooses this folder. */
export async function chooseFolder(page: Page, button: string, folder: string): Promise<void> {
  const opened = page.waitForEvent("filechooser");
  await press(page, button);
  const chooser = await opened;
  await chooser.setFiles(folder);
}

/** Follows a link that starts a download, and returns the path of the downloaded file. */
export async function download(page: Page, link: string): Promise<string> {
  const started = page.waitForEvent("download");
  await follow(page, link);
  const file = await started;
  return file.path();
}

/** Returns the HTTP status with which the server answers a request for this address. */
export async function statusOf(page: Page, url: string): Promise<number> {
  const answer = await page.request.get(url);
  return answer.status();
}

/** Calls the API with the page's login. This stands for somebody who changes a thing while the page is open. */
export async function callApi(page: Page, method: string, path: string, data?: unknown) {
  const url = new URL(`/api/v1/${path}`, page.url()).href;
  const csrf = await page.locator("input[name=csrf]").first().inputValue();
  const answer = await page.request.fetch(url, { method, headers: { "X-CSRF-Token": csrf }, data });
  expect(answer.ok(), await answer.text()).toBe(true);
  return answer.status() === 204 ? undefined : answer.json();
}

/** Returns the items of one of the API's lists. */
export async function listOf(page: Page, path: string): Promise<Record<string, unknown>[]> {
  const list = await callApi(page, "GET", path);
  return list.items;
}

/** Gives a page that has a heat map a tile of every level, since the levels that it has depend on the load. */
async function addEveryHeatLevel(page: Page): Promise<void> {
  await page.evaluate(() => {
    if (!document.querySelector(".heat-map")) return;
    const tiles = [0, 1, 2, 3, 4, 5].map((level) => `<a class="heat-${level}" href="/nodes">bee${level}</a>`);
    document.querySelector("main")?.insertAdjacentHTML("beforeend", `<div class="heat-map">${tiles.join("")}</div>`);
  });
}

/** Returns a line for each element that breaks a rule of accessibility in this colour scheme. */
async function findViolations(page: Page, colorScheme: "light" | "dark"): Promise<string[]> {
  await page.emulateMedia({ colorScheme });
  const axe = new AxeBuilder({ page }).options({ resultTypes: ["violations"] }).setLegacyMode();
  // RapiDoc's own markup has faults that we cannot fix, and one of them is a second main landmark.
  if ((await page.locator("rapi-doc").count()) > 0) axe.exclude("rapi-doc").disableRules("landmark-no-duplicate-main");
  if (colorScheme === "dark") {
    // Only the colours differ in the dark, so the other rules need not be checked twice.
    axe.withRules(["color-contrast", "link-in-text-block"]);
  }

  const { violations } = await axe.analyze();
  return violations.flatMap((rule) => rule.nodes.map((node) => `${rule.id} ${node.html}`));
}

/**
 * Opens each path, and checks that its page is accessible in both colour schemes.
 * `readySelector` names something that the pages draw only after they have loaded.
 */
export async function expectAccessible(page: Page, paths: string[], readySelector = "main"): Promise<void> {
  for (const path of paths) {
    await page.goto(new URL(`/${path}`, page.url()).href);
    await page.locator(readySelector).first().waitFor();
    await addEveryHeatLevel(page);

    await expectPageAccessible(page);
  }
}

/** Checks the page as it is now, in both colour schemes. */
export async function expectPageAccessible(page: Page): Promise<void> {
  for (const colorScheme of ["light", "dark"] as const) {
    expect(await findViolations(page, colorScheme), `${page.url()} in the ${colorScheme} scheme`).toEqual([]);
  }
}
