// These tests cover uploads, downloads, the home folder and the list of jobs.

import { execFileSync } from "node:child_process";
import { mkdir, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { test } from "./cluster.ts";
import {
  acceptNextDialog,
  chooseFolder,
  download,
  drop,
  expectAccessible,
  fill,
  follow,
  MARKUP,
  navigate,
  press,
  runCommand,
  verdict,
} from "./steps.ts";

test("a zip is uploaded and run, and its results are looked at and downloaded", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  const zip = join(cluster.folder, "heat.zip");
  execFileSync("zip", ["-j", zip, "examples/heat.c"]);
  await page.locator("input[type=file]").setInputFiles(zip);
  await fill(page, { Ranks: "2", Arguments: "10" });
  await press(page, "Copy as skep");
  await expect(page.locator("#command pre")).toHaveText("skep run heat.zip --ranks=2 -- 10");
  await press(page, "Run");
  await expect(verdict(page)).toContainText("2 ranks finished");
  await expect(page.getByLabel("Images").getByRole("img")).toHaveCount(8);

  const results = await download(page, "Download the results as a zip");
  const names = execFileSync("unzip", ["-Z1", results]).toString().trim().split("\n");
  expect(names).toEqual([1, 2, 3, 4, 5, 6, 7, 8].map((number) => `job-1/heat-${number}.ppm`));

  await follow(page, "Browse");
  await press(page, "Copy its results home");
  await follow(page, "heat-8.ppm");
  await expect(page.getByAltText(/The image/)).toHaveJSProperty("naturalWidth", 240);
  await expectAccessible(page, ["jobs/1", "jobs/1/files", "files?path=job-1"]);

  await page.goto(`${cluster.url}/jobs/1`);
  await press(page, "Edit a copy");
  await expect(page.locator(".cm-content")).toContainText("Heat spreads");
  await expect(page.getByLabel("Arguments")).toHaveValue("10");
});

test("a home folder is filled and tidied, and markup in it stays text", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await navigate(page, "Files");
  await mkdir(join(cluster.folder, "lab/deep"), { recursive: true });
  await writeFile(join(cluster.folder, "lab/deep/50% #1?.csv"), `size,note\n1,${MARKUP}\n`);
  await chooseFolder(page, "Upload a folder", join(cluster.folder, "lab"));
  for (const name of ["lab/", "deep/", "50% #1?.csv"]) {
    await follow(page, name);
  }
  await expect(page.locator("td")).toHaveText(["1", MARKUP]);

  await follow(page, "Home");
  await drop(page, { [MARKUP]: MARKUP, "b.txt": "old" });
  await expect(page.getByRole("link", { name: MARKUP, exact: true })).toBeVisible();
  acceptNextDialog(page);
  await drop(page, { "b.txt": "newer" });
  await expect(page.getByRole("row", { name: "b.txt" })).toContainText("5 B");

  acceptNextDialog(page, "c.txt");
  await press(page, "Rename b.txt");
  acceptNextDialog(page, "kept");
  await press(page, "New folder");
  await page.getByLabel("Select c.txt").check();
  acceptNextDialog(page, "kept");
  await press(page, "Move");

  await page.getByLabel("Select all").check();
  await page.getByLabel("Select kept").uncheck();
  acceptNextDialog(page);
  await press(page, "Delete");
  await expect(page.locator("td.grow")).toHaveText(["kept/"]);

  const zip = await download(page, "Download kept");
  expect(execFileSync("unzip", ["-p", zip, "kept/c.txt"]).toString()).toBe("newer");
});

test("jobs are searched, sorted and deleted together, and one becomes a template", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  for (const name of ["wasp", MARKUP, "bee"]) {
    await runCommand(page, `echo '${MARKUP}'`, { "Job name": name });
  }
  await expect(page.getByRole("log")).toHaveText(MARKUP);
  await expect(verdict(page)).toContainText("finished");

  await page.getByText("Save as a template").click();
  await fill(page, { "Template name": MARKUP });
  await press(page, "Save the template");
  acceptNextDialog(page);
  await press(page, "Publish");
  await expect(page.getByText("published by grace")).toBeVisible();
  await expectAccessible(page, ["templates"]);
  await follow(page, "Use in the form");
  await expect(page.getByLabel("Plan")).toContainText(`echo '${MARKUP}'`);

  const list = await page.context().newPage();
  await list.goto(`${cluster.url}/jobs`);
  await follow(list, "Job");
  await expect(list.locator("td.clip")).toHaveText([`2 ${MARKUP}`, "3 bee", "1 wasp"]);

  await list.getByLabel("Select job 2").check();
  await list.getByLabel("Select job 1").check();
  // A live update leaves the ticks alone.
  await press(page, "Run");
  await expect(list.locator("#job-4 .state")).toHaveText("succeeded");
  await expect(list.getByLabel("Selection")).toHaveText("2 selected");
  acceptNextDialog(list);
  await press(list, "Delete");
  await expect(list.locator("td.clip")).toHaveText(["4 bee", "3 bee"]);

  await list.getByLabel("Job name").fill("wasp");
  await press(list, "Search");
  await expect(list.getByText("No job matches")).toBeVisible();
  await expect(list).toHaveURL(/sort=name&name=wasp/);
});

test("a folder keeps its times and hidden data, and a running job shows its files and takes a signal", async ({
  page,
  cluster,
}) => {
  await cluster.createFirstAdmin(page);
  const folder = join(cluster.folder, "study");
  for (const inner of [".git", "store"]) {
    await mkdir(join(folder, inner), { recursive: true });
  }
  for (const name of [".git/config", ".env", "store/.zarray", 'a "b".txt']) {
    await writeFile(join(folder, name), "x");
  }
  await utimes(join(folder, "store/.zarray"), new Date("2020-06-01"), new Date("2020-06-01"));

  await chooseFolder(page, "Choose a folder", folder);
  await expect(page.getByText("caches or credentials: .env, .git.")).toBeVisible();
  await page.getByText("More options").click();
  await fill(page, { "Run command": "trap 'exit 0' USR1; date -r store/.zarray +%Y > year.txt; sleep 100 & wait" });
  await press(page, "Run");

  await expect(page.getByRole("link", { name: 'a "b".txt' })).toBeVisible();
  await follow(page, "year.txt");
  await expect(page.locator("pre")).toHaveText("2020");
  await page.goBack();

  await page.getByText("Send a signal").click();
  await press(page, "Send");
  await expect(verdict(page)).toContainText("finished");
});
