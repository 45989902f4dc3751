// These tests follow the main paths through the site, from the first login to a job's results.

import { cp, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import AxeBuilder from "@axe-core/playwright";
import { expect } from "@playwright/test";
import { PASSWORD, test } from "./cluster.ts";
import {
  acceptNextDialog,
  chooseFolder,
  download,
  drop,
  expectAccessible,
  follow,
  navigate,
  press,
  runCommand,
  verdict,
} from "./steps.ts";

test("from the first-admin link to a job's live output on two nodes", async ({ page, context, cluster }) => {
  await cluster.createFirstAdmin(page);
  await navigate(page, "Admin", "Add a node");
  await press(page, "Make the command");
  cluster.join(await page.locator(".copyable pre").innerText(), "bee2");
  await expect(page.locator("#node-bee2 .state")).toHaveText("up");

  const jobs = await context.newPage();
  const nodes = await context.newPage();
  await jobs.goto(`${cluster.url}/jobs`);
  await nodes.goto(`${cluster.url}/nodes`);
  await page.bringToFront();
  await navigate(page, "Run");
  await page.locator("input[type=file]").setInputFiles("tests/programs/linger.c");
  await page.getByLabel("Ranks", { exact: true }).fill("4");
  await page.getByLabel("Nodes", { exact: true }).fill("2");
  await page.getByLabel("Time limit", { exact: true }).fill("2 min");
  await page.getByLabel("Arguments").fill("polite");
  await press(page, "Run");

  const log = page.getByRole("log");
  await expect(log.getByText(/is ready/)).toHaveCount(4);
  await expect(verdict(page)).toContainText(/Running on .*bee2/);
  await expect(jobs.locator("#job-1 .state")).toHaveText("running");
  await expect(nodes.locator("#node-bee2")).toContainText("2 of 2");
  await page.getByLabel("Rank", { exact: true }).selectOption("rank 3");
  await expect(log).toHaveText("rank 3 is ready");

  await press(page, "Cancel");
  await expect(verdict(page)).toHaveText("Cancelled by grace.");
  await expect(log).toContainText("rank 3 has saved its work");
  await expect(jobs.locator("#job-1 .state")).toHaveText("cancelled");
  await expect(nodes.locator("#node-bee2")).toContainText("0 of 2");
});

test("a new user drops files in, downloads a result, runs again and deletes", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await navigate(page, "Admin");
  await page.getByLabel("Name").fill("ada");
  await page.getByLabel("Password").fill(PASSWORD);
  await press(page, "Add user");

  await press(page, "Log out");
  await page.getByLabel("Name").fill("ada");
  await page.getByLabel("Password").fill(PASSWORD);
  await press(page, "Log in");
  await expect(page.getByText("No jobs yet")).toBeVisible();

  const source = await readFile("tests/programs/echo.cpp", "utf8");
  await drop(page, { "a note.txt": "honey", "echo.cpp": source });
  await expect(page.getByLabel("Plan")).toContainText("mpicxx -O2 -g echo.cpp -o echo");

  // A refusal keeps the files as well as the fields.
  await page.getByLabel("Ranks", { exact: true }).fill("999");
  await page.getByLabel("Arguments").fill("'<b>two words</b>'");
  await press(page, "Run");
  await expect(page.getByRole("alert")).toContainText('999 ranks is more than queue "batch" can ever give');
  await page.getByLabel("Ranks", { exact: true }).fill("2");
  await press(page, "Run");
  await expect(verdict(page)).toContainText("2 ranks finished");
  await expect(page.getByRole("log").getByText("args=[<b>two words</b>]")).toHaveCount(2);

  await follow(page, "rank1.txt");
  await expect(page.locator("pre")).toHaveText("from 1");
  expect(await readFile(await download(page, "Download"), "utf8")).toBe("from 1");
  await follow(page, "Job 1");

  await press(page, "Run again");
  await expect(page.getByText("Reused from job 1")).toBeVisible();
  acceptNextDialog(page);
  await press(page, "Delete");
  await expect(page.locator("tbody tr")).toHaveCount(1);
});

test("a folder's plan is shown, its choices are offered, and it runs again with changes", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  const folder = join(cluster.folder, "course");
  await cp("tests/programs/ring.f90", join(folder, "week 1/ring.f90"));
  await cp("tests/programs/ring.c", join(folder, "week2/ring.c"));
  await chooseFolder(page, "Choose a folder", folder);

  const plan = page.getByLabel("Plan");
  await expect(plan.getByRole("button")).toHaveText(["week 1/ring.f90", "week2/ring.c"]);
  await press(page, "week2/ring.c");
  await page.getByRole("combobox", { name: "MPI" }).selectOption({ index: 2 });
  await expect(plan).toContainText(/mpich.*1 rank, for up to 1 h/);

  await press(page, "Edit the build command");
  await expect(page.getByLabel("Build command", { exact: true })).toHaveValue("mpicc -O2 -g week2/ring.c -o ring");
  expect((await new AxeBuilder({ page }).analyze()).violations).toEqual([]);
  await page.getByLabel("Build command", { exact: true }).fill("mpicc week2/ring.c -o c && mpif90 week*/*.f90 -o f");
  await press(page, "Run");

  await expect(verdict(page)).toContainText("The build made several programs");
  await press(page, "Run f");
  await expect(verdict(page)).toContainText("1 rank finished");

  await page.getByText("Run with changes").click();
  await page.getByLabel("Ranks", { exact: true }).fill("3");
  await press(page, "Run");
  await expect(page.getByRole("log").getByText("sum 3, wrong 0")).toHaveCount(3);
  await expect(page.getByText("Reused from job 1")).toBeVisible();
});

test("output goes on without gap or repeat after the server restarts", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await runCommand(
    page,
    "printf 'one\\ntwo'; timeout 100 sh -c 'until [ -e go ]; do sleep 0.05; done'; echo ' halves'",
  );
  const lines = page.locator(".line");
  await expect(lines).toHaveText(["one", "two"]);

  await cluster.stopServer();
  await expect(page.getByText("The server is out of reach")).toBeVisible();

  await writeFile(join(cluster.folder, "server/worker/work/1-run-1/job/go"), "");
  await cluster.startServer();
  await expect(verdict(page)).toContainText("finished");
  await expect(lines).toHaveText(["one", "two halves"]);
  await expect(page.getByText("The server is out of reach")).toBeHidden();
});

test("a crash is shown with its source lines", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await runCommand(page, "echo 'int main() { return *(volatile int *)0; }' > a.c; mpicc a.c; mpirun ./a.out");
  await expect(verdict(page)).toContainText("(SIGSEGV) at a.c:1.");
  await expect(page.locator(".frames pre")).toHaveText("int main() { return *(volatile int *)0; }");
  await expectAccessible(page, ["jobs/1"]);
});

test("every page is accessible, light and dark", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await press(page, "Run the example");
  await expect(page.getByRole("log")).toContainText("add up to 1");
  await expectAccessible(page, [
    "",
    "jobs",
    "jobs/1",
    "nodes",
    "tokens",
    "editor",
    "examples",
    "files",
    "help",
    "help/manual/tutorial",
    "help/api#submit-job",
    "admin/users",
    "admin/nodes",
    "login",
    "absent",
  ]);
});

test("the API reference lists every route", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await page.goto(`${cluster.url}/help/api`);
  await expect(page.getByRole("heading", { name: "Submit a job" })).toBeVisible();

  const document = await (await page.request.get(`${cluster.url}/api/v1/openapi.json`)).json();
  const operations = Object.values<object>(document.paths).flatMap(Object.values);
  for (const { operationId } of operations) {
    await expect(page.locator(`#link-${operationId.replaceAll("_", "-")}`)).toBeAttached();
  }
});
