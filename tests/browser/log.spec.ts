// These tests cover the viewer of a job's output.

import { readFile } from "node:fs/promises";
import { expect } from "@playwright/test";
import { test } from "./cluster.ts";
import { download, press, runCommand, verdict } from "./steps.ts";

test("a million lines are followed, searched, linked to, filtered and downloaded", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await runCommand(page, "seq 1000000; printf '\\033[31mred\\033[0m alert\\n' >&2");
  await expect(verdict(page)).toContainText("finished");
  const lines = page.locator(".line");
  const target = page.locator(".line.target");
  await expect(lines.getByText("1000000", { exact: true })).toBeInViewport();
  // The viewer draws only the lines that are in view.
  expect(await lines.count()).toBeLessThan(200);

  await page.getByLabel("Search the output").fill("77777");
  await expect(page.getByLabel("Matches")).toHaveText("1 of 19");
  await page.keyboard.press("Shift+Enter");
  await expect(target).toHaveText("977777");
  await expect(target.locator("mark")).toBeInViewport();
  await expect(page.getByRole("button", { name: "Follow" })).toHaveAttribute("aria-pressed", "false");

  await target.getByRole("link").click();
  await page.reload();
  await expect(target).toHaveText("977777");
  await expect(target).toBeInViewport();

  await page.getByRole("log").press("Home");
  await expect(lines.getByText("1", { exact: true })).toBeInViewport();
  await press(page, "Follow");
  await expect(lines.getByText("1000000", { exact: true })).toBeInViewport();

  await page.getByLabel("Stream").selectOption("stderr");
  await expect(lines).toHaveText(["red alert"]);
  await expect(lines.locator(".ansi-red")).toHaveText("red");
  expect(await readFile(await download(page, "Download"), "utf8")).toBe("\u001b[31mred\u001b[0m alert\n");
});

test("it says when the browser is offline, and then misses and repeats nothing", async ({ page, context, cluster }) => {
  await cluster.createFirstAdmin(page);
  await runCommand(page, "for line in $(seq 60); do echo $line; sleep 0.05; done; exec sleep 300");
  await expect(page.locator(".line").first()).toHaveText("1");

  await context.setOffline(true);
  await expect(page.getByText("The server is out of reach")).toBeVisible();

  await context.setOffline(false);
  await expect(page.locator(".line")).toHaveText(Array.from({ length: 60 }, (_, index) => String(index + 1)));
  await expect(page.getByText("The server is out of reach")).toBeHidden();
  await press(page, "Cancel");
  await expect(verdict(page)).toContainText("Cancelled");
});
