// These tests cover the pages for the queue, the timeline, usage and reservations.

import { readFile } from "node:fs/promises";
import { expect } from "@playwright/test";
import { test } from "./cluster.ts";
import {
  acceptNextDialog,
  callApi,
  download,
  expectAccessible,
  fill,
  follow,
  navigate,
  openTab,
  press,
  runCommand,
  verdict,
} from "./steps.ts";

test.use({ timezoneId: "Asia/Tokyo" });

test("a wait is predicted, explained, drawn, changed and accounted for", async ({ page, context, cluster }) => {
  await cluster.createFirstAdmin(page);
  await expect(page.getByLabel("Plan")).toContainText("At once.");
  const queue = await context.newPage();
  const timeline = await context.newPage();
  await queue.goto(`${cluster.url}/queue`);
  await timeline.goto(`${cluster.url}/timeline`);
  await page.bringToFront();
  await runCommand(page, "exec sleep 100", { Ranks: "2" });

  await navigate(page, "Run");
  await expect(page.getByLabel("Plan")).toContainText("Expected to start when job 1 ends.");
  await runCommand(page, "true", { Array: "1-3" });
  await expect(queue.locator("#job-2")).toContainText("3 jobs: 3 waiting");
  await expect(queue.locator("tr[id^=job]")).toHaveCount(2);
  await expect(timeline.locator(".block.planned")).toContainText("3 and 2 more");

  await page.getByText("Change", { exact: true }).click();
  await fill(page, { Ranks: "99" });
  await press(page, "Save");
  await expect(page.getByRole("alert")).toContainText("99 ranks is more than");

  // A live update of the job must leave the typed values as they are.
  await queue.goto(`${cluster.url}/jobs/2`);
  await press(queue, "Hold");
  await expect(verdict(page)).toContainText("Held by grace");
  await expect(page.getByLabel("Ranks")).toHaveValue("99");
  await fill(page, { Ranks: "2" });
  await press(page, "Save");
  await expect(page.locator(".history")).toContainText("Changed by grace");
  await press(page, "Release");
  await expectAccessible(page, ["queue", "timeline", "jobs?array=2", "jobs/2", "jobs/1"]);

  await press(page, "Cancel");
  await expect(verdict(queue)).toHaveText("All 3 jobs succeeded.");

  await navigate(page, "Cluster", "Usage");
  await page.getByRole("main").getByRole("link", { name: "grace", exact: true }).click();
  await expect(page.locator("tbody tr")).toHaveCount(4);
  const totals = await readFile(await download(page, "totals"), "utf8");
  expect(totals).toContain(",1,exec sleep 100,grace,,batch,1,");
  await expectAccessible(page, ["usage"]);
});

test("an admin sets up a weekly class, and is warned before stranding a job", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await runCommand(page, "true", { "Earliest start": "2099-01-06 14:00" });
  await expect(verdict(page).locator("time")).toHaveAttribute("datetime", "2099-01-06T05:00:00.000Z");

  await navigate(page, "Admin", "Groups");
  await fill(page, { Name: "class", Members: "grace" });
  await press(page, "Save");

  await openTab(page, "Reservations");
  await fill(page, { Name: "lab", "And these groups": "class", Start: "2026-01-06T14:00", End: "2026-01-06T16:00" });
  await press(page, "Save");
  await expect(page.getByRole("alert")).toContainText("over already");
  await page.getByLabel("Every week").check();
  await press(page, "Save");
  await expect(page.locator("tbody")).toContainText(/Tue \S+ 14:00 to 16:00 JST\s*weekly/);

  await openTab(page, "Queues");
  await follow(page, "Edit batch");
  await fill(page, { "Greatest time": "30m" });
  await press(page, "Save");
  await expect(page.getByRole("listitem")).toContainText("Job 1 of grace: A time limit of 1 h is more than");
  await press(page, "Do it anyway");
  await expect(page.locator("tbody")).toContainText("up to 30 min");

  await expectAccessible(page, ["admin/queues", "admin/reservations", "admin/labels", "timeline?hours=168"]);
  await expect(page.locator(".block.reservation").first()).toBeVisible();
  await page.goto(`${cluster.url}/jobs/1`);
  await expect(verdict(page)).toContainText("It cannot start until it is changed.");
});

test("a running job counts down, and is extended, shared and requeued", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await callApi(page, "PUT", "groups/lab", {});
  await runCommand(page, "exec sleep 100");
  const timer = page.getByRole("timer");
  await expect(timer).toHaveText(/^0:59:\d\d$/);

  await page.getByLabel("Time to add").fill("8d");
  await press(page, "Extend");
  await expect(page.locator("#extend")).toContainText("At most 6 d 23 h more is possible");
  await page.getByLabel("Time to add").fill("1h");
  await press(page, "Extend");
  await expect(timer).toHaveText(/^1:59:\d\d$/);

  const share = page.locator("#share");
  await share.locator("summary").click();
  await share.getByRole("combobox").selectOption("group");
  await share.getByLabel("Called").fill("lab");
  await press(page, "Share the job");
  await expect(share.locator("summary")).toHaveText("Share (1)");

  acceptNextDialog(page);
  await press(page, "Requeue");
  await expect(timer).toHaveText(/^0:59:\d\d$/);
  await expect(page.locator("#job-facts")).toContainText("Attempt2");
});
