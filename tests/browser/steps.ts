// What a user does on many pages.

import AxeBuilder from "@axe-core/playwright";
import { expect, type Page } from "@playwright/test";

export const press = (page: Page, name: string) => page.getByRole("button", { name, exact: true }).click();
export const follow = (page: Page, name: string) => page.getByRole("link", { name, exact: true }).click();
export const verdict = (page: Page) => page.locator("#verdict");

export async function fill(page: Page, fields: Record<string, string>): Promise<void> {
  for (const [label, value] of Object.entries(fields)) await page.getByLabel(label, { exact: true }).fill(value);
}

export async function runCommand(page: Page, command: string, fields: Record<string, string> = {}): Promise<void> {
  await follow(page, "Run");
  await page.getByText("When and where").click();
  await page.getByText("More options").click();
  await fill(page, { "Run command": command, ...fields });
  await press(page, "Run");
  await page.waitForURL(/jobs\/\d+/);
}

/** `awaited` is something that the pages draw only after they have loaded. */
export async function expectAccessible(page: Page, paths: string[], awaited = "main"): Promise<void> {
  for (const path of paths) {
    await page.goto(new URL(`/${path}`, page.url()).href);
    await page.locator(awaited).first().waitFor();
    // Which levels of heat a page has depends on the load, so give it all of them.
    await page.evaluate(() => {
      const tiles = [0, 1, 2, 3, 4, 5].map((level) => `<a class="heat-${level}" href="/nodes">bee${level}</a>`);
      if (document.querySelector(".heat-map")) {
        document
          .querySelector("main")
          ?.insertAdjacentHTML("beforeend", `<div class="heat-map">${tiles.join("")}</div>`);
      }
    });
    for (const colorScheme of ["light", "dark"] as const) {
      await page.emulateMedia({ colorScheme });
      // Only the colours differ in the dark.
      const axe = new AxeBuilder({ page }).options({ resultTypes: ["violations"] }).setLegacyMode();
      if (colorScheme === "dark") axe.withRules(["color-contrast", "link-in-text-block"]);
      const { violations } = await axe.analyze();
      expect(violations.flatMap(({ id, nodes }) => nodes.map((node) => `${path} ${id} ${node.html}`))).toEqual([]);
    }
  }
}

/** Markup that would show as an image, and run, if it were ever taken for more than text. */
export const MARKUP = "<img src=x onerror=alert(1)>";

/** Drops files on the page, each by its name and its text. */
export async function drop(page: Page, files: Record<string, string>): Promise<void> {
  const dataTransfer = await page.evaluateHandle((files) => {
    const transfer = new DataTransfer();
    for (const [name, text] of Object.entries(files)) transfer.items.add(new File([text], name));
    return transfer;
  }, files);
  await page.dispatchEvent("main", "drop", { dataTransfer });
}

export async function download(page: Page, link: string): Promise<string> {
  const started = page.waitForEvent("download");
  await follow(page, link);
  return (await started).path();
}

/** Calls the API with the page's login, as somebody does who changes a thing while the page is open. */
export async function callApi(page: Page, method: string, path: string, data?: unknown) {
  const headers = { "X-CSRF-Token": await page.locator("input[name=csrf]").first().inputValue() };
  const answer = await page.request.fetch(new URL(`/api/v1/${path}`, page.url()).href, { method, headers, data });
  expect(answer.ok(), await answer.text()).toBe(true);
  return answer.status() === 204 ? undefined : answer.json();
}

export const listOf = async (page: Page, path: string): Promise<Record<string, unknown>[]> =>
  (await callApi(page, "GET", path)).items;
