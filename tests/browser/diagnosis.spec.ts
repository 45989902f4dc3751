// These tests cover the pages for findings, profiles and scaling studies.

import { expect } from "@playwright/test";
import { test } from "./cluster.ts";
import { expectAccessible, expectPageAccessible, fill, follow, navigate, press, verdict } from "./steps.ts";

test("one click in strict mode shows a hidden deadlock, with its graph and its line", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await page.locator("input[type=file]").setInputFiles("tests/programs/stuck.c");
  await fill(page, { Ranks: "2", Arguments: "buffered" });
  await press(page, "Run");
  await expect(verdict(page)).toContainText("2 ranks finished");
  await follow(page, "Whole profile");
  await expect(page.getByRole("region", { name: "Traffic" }).getByText("4 B")).toHaveCount(2);
  await expect(page.locator(".message-arrows .message")).toHaveCount(2);
  await follow(page, "By time");
  await expect(page.locator(".message-arrows")).toContainText("first message");
  // A rank's receive may fall on the same pixel as its send, and must not cover it.
  await page.locator(".message-arrows circle.call-receive").evaluateAll((receives) => {
    const send = document.querySelector(".message-arrows circle.call-send");
    for (const receive of receives) {
      for (const name of ["cx", "cy"]) receive.setAttribute(name, send?.getAttribute(name) ?? "");
    }
  });
  await page.locator(".message-arrows circle.call-send").first().click();
  await expect(page.locator(".source-line:target")).toContainText("/* buffered */");
  await follow(page, "job 1");

  await press(page, "Run in strict mode");
  await expect(verdict(page)).toContainText("Deadlock. Rank 0 waits in MPI_Send for rank 1");
  await expect(page.locator(".frames pre")).toContainText("/* buffered */");
  await expect(page.locator(".waits text")).toHaveText(["0", "1"]);
  await expect(page.locator(".waits .arrow")).toHaveCount(2);

  await page.getByText("Run with changes").click();
  await fill(page, { Arguments: "polls" });
  await press(page, "Run");
  await expect(page.getByLabel("Ranks now")).toContainText("polls with MPI_Iprobe at stuck.c");
  await press(page, "Cancel");
  await expect(verdict(page)).toContainText("Cancelled");
  await expectAccessible(page, ["jobs/2", "jobs/1/source?file=stuck.c", "jobs/1/profile"]);
});

test("two scaling studies are started from the pages, and compared on one plot", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await page.locator("input[type=file]").setInputFiles("tests/programs/amdahl.c");
  await fill(page, { Arguments: "20 200" });
  await page.getByLabel("Scaling study").check();
  await expect(page.getByLabel("Plan")).toContainText("6 jobs of 1, 2 ranks");
  await press(page, "Run");
  await expect(verdict(page)).toHaveText("All 6 jobs succeeded.");
  // Each of the three plots has a point for each of the two sizes.
  await expect(page.locator(".plot rect")).toHaveCount(3 * 2);

  await navigate(page, "Run");
  await page.locator("input[type=file]").setInputFiles("tests/programs/traffic.c");
  await fill(page, { Ranks: "2", Arguments: "10" });
  await press(page, "Run");
  await page.getByText("Study its scaling").click();
  await fill(page, { "Up to ranks": "3", Repeats: "1" });
  await press(page, "Start the study");

  await page.getByLabel("Compare with").selectOption("1 amdahl.c");
  await press(page, "Show");
  await expect(page.locator(".plot .series-2 rect")).toHaveCount(3 * 2);
  await expect(page.locator(".plot .hollow")).toHaveCount(3);
  await expect(page.getByText("Job 10 failed with 1 rank")).toBeVisible();
  await expectAccessible(page, ["jobs/9?with=1"]);
});

test("a finding links to its examples, and folds away what mpirun says of it", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  const buffer = Buffer.from("from mpi4py import MPI\nprint(1 / MPI.COMM_WORLD.rank)\nMPI.COMM_WORLD.barrier()\n");
  await page.locator("input[type=file]").setInputFiles({ name: "divide.py", mimeType: "text/plain", buffer });
  await fill(page, { Ranks: "2" });
  await press(page, "Run");
  await expect(verdict(page)).toContainText("at divide.py:2: ZeroDivisionError");

  const unfold = page.getByRole("button", { name: /^Show \d+ lines from mpirun$/ });
  await expect(unfold).toBeVisible();
  await expect(page.getByRole("log")).toContainText("ZeroDivisionError");
  await expect(page.getByRole("log")).not.toContainText("Exit code");
  await unfold.click();
  await expect(page.getByRole("log")).toContainText("Exit code");

  await follow(page, "Early exit: a wrong and a right example");
  await expect(page.getByRole("heading", { name: "Wrong" })).toBeVisible();
});

test("the editor shades a run's hottest lines, and two runs are compared", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await page.locator("input[type=file]").setInputFiles("tests/programs/sampling/hot.c");
  await fill(page, { Arguments: "200" });
  await press(page, "Run");
  await expect(verdict(page)).toContainText("finished");
  await press(page, "Edit a copy");
  await expect(page.locator(".cm-content")).toContainText("Spends known amounts");

  await press(page, "Run");
  await expect(page.locator("#report")).toContainText("Job 2");
  await expect(page.getByLabel("Hottest lines")).toContainText("of the computing, mostly in memcpy");
  await expect(page.getByTitle(/of the computing, mostly in memcpy/)).toHaveText(/^\d+%$/);

  await expectPageAccessible(page);

  await follow(page, "Profile");
  await follow(page, "Compare with another job");
  await expect(page.getByRole("region", { name: "Lines" })).toContainText("memcpy(to, from, size)");
  await expectAccessible(page, ["jobs/2/profile", "jobs/2/compare"]);
});
