// Walks through docs/tutorial.md as a new user does. With SKEP_PICTURES=1 it also saves the tutorial's pictures.

import { readFileSync } from "node:fs";
import { expect, type Locator, type Page } from "@playwright/test";
import { test } from "./cluster.ts";
import { navigate, press, verdict } from "./steps.ts";

const TUTORIAL = readFileSync("docs/tutorial.md", "utf8");

test.use({ viewport: { width: 1360, height: 880 } });

async function savePicture(page: Page, name: string): Promise<void> {
  if (process.env.SKEP_PICTURES === "1") {
    await page.screenshot({ path: `docs/images/tutorial-${name}.png` });
  }
}

/** Checks that the page shows each line, and that the tutorial quotes it. */
async function expectAsQuoted(shown: Locator, lines: string[]): Promise<void> {
  for (const line of lines) {
    expect(TUTORIAL).toContain(line);
    await expect(shown).toContainText(line);
  }
}

async function pressKeyTimes(page: Page, key: string, times: number): Promise<void> {
  for (let count = 0; count < times; count++) {
    await page.keyboard.press(key);
  }
}

/** Changes the tag on the line of add.c that calls MPI_Send. */
async function changeSendTag(page: Page, oldTag: string, newTag: string): Promise<void> {
  const line = page.locator(".cm-line", { hasText: "MPI_Send" });
  await line.click();
  await page.keyboard.press("End");
  await pressKeyTimes(page, "ArrowLeft", ", MPI_COMM_WORLD);".length);
  await pressKeyTimes(page, "Backspace", oldTag.length);
  await page.keyboard.insertText(newTag);
  await expect(line).toContainText(`0, ${newTag}, MPI_COMM_WORLD`);
}

test("the tutorial's program runs, deadlocks with a wrong tag, and runs again", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  const log = page.getByRole("log");

  await test.step("run a program", async () => {
    await navigate(page, "Run", "Examples");
    await expect(page.getByRole("heading", { name: "Two ranks add" })).toBeVisible();
    await savePicture(page, "examples");

    await press(page, "Run Two ranks add");
    await expect(verdict(page)).toContainText("2 ranks finished");
    await expectAsQuoted(log, ["Rank 0 has 125250", "Rank 1 has 375250", "Together they have 500500: correct"]);
    await savePicture(page, "run");
  });

  await test.step("break it, and read the finding", async () => {
    await changeSendTag(page, "TAG", "7");
    await press(page, "Run");
    await expectAsQuoted(verdict(page), [
      "Deadlock. Rank 0 waits in MPI_Recv for rank 1 (tag 0) at add.c:28.",
      "Rank 1 has reached MPI_Finalize at add.c:33.",
      "A message with tag 7 is waiting, which rank 1 sent at add.c:25, but rank 0 asks for tag 0.",
    ]);
    await expect(page.locator(".waits .arrow")).toHaveCount(1);
    await expect(page.locator(".cm-lintRange-error").first()).toBeVisible();
    await savePicture(page, "deadlock");
  });

  await test.step("fix it", async () => {
    await changeSendTag(page, "7", "TAG");
    await press(page, "Run");
    await expect(verdict(page)).toContainText("2 ranks finished");
    await expect(log).toContainText("correct");
  });
});

test("the tutorial's scaling study shows a speed-up for 1, 2 and 4 ranks", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await navigate(page, "Run", "Examples");
  await press(page, "Run Broadcast and reduce");
  await expect(verdict(page)).toContainText("4 ranks finished");

  await page.getByRole("link", { name: /^Job \d+$/ }).click();
  await page.getByText("Study its scaling").click();
  await press(page, "Start the study");
  await expect(verdict(page)).toHaveText("All 9 jobs succeeded.");

  const figures = page.getByLabel(/^Figures of job/);
  await expect(figures.getByRole("columnheader", { name: "Speed-up" })).toBeVisible();
  await expect(figures.locator("tbody td:first-child")).toHaveText(["1", "2", "4"]);
  await savePicture(page, "speed-up");
});
