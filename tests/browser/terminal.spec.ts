// These tests cover terminals and typed input.

import { readFile } from "node:fs/promises";
import { expect, type Page } from "@playwright/test";
import { test } from "./cluster.ts";
import { callApi, expectAccessible, expectPageAccessible, follow, listOf, navigate, press, verdict } from "./steps.ts";

const screen = (page: Page) => page.locator(".xterm-rows");
const connection = (page: Page) => page.locator("#terminal").getByRole("status");

async function enter(page: Page, line: string): Promise<void> {
  await expect(page.locator("#terminal")).toHaveAttribute("data-state", "connected");
  await page.getByLabel("Terminal input").focus();
  await page.keyboard.insertText(line);
  await page.keyboard.press("Enter");
}

test("a program is compiled and submitted in the terminal, which outlasts a restart", async ({
  page,
  context,
  cluster,
}) => {
  await cluster.createFirstAdmin(page);
  await callApi(page, "PUT", "home/files/lab/hello.c", await readFile("examples/hello.c"));
  const files = await context.newPage();
  await files.goto(`${cluster.url}/files?path=lab`);
  await files.getByLabel("Select hello.c").check();

  await navigate(page, "Terminal");
  await enter(page, "cd lab && mpicc hello.c -o hello && sbatch -H -n 2 --wrap 'srun ./hello' && squeue");
  await expect(screen(page)).toContainText(/Submitted batch job 1.*JOBID.*grace\s+PD/);

  await cluster.stopServer();
  await expect(connection(page)).toContainText("The connection is cut");
  await cluster.startServer();
  await enter(page, "scontrol release 1; echo released$?");
  await expect(screen(page)).toContainText("released0");

  // An editor asks such questions, and must not get the answers a second time after the reload.
  await enter(page, String.raw`printf '\e[?1004h\e[6n'; read -sd R; printf '\e[?1004l'; echo asked$?`);
  await expect(screen(page)).toContainText("asked0");

  await navigate(page, "Terminal");
  await page.reload();
  await expect(screen(page)).toContainText(/Submitted batch job 1.*released0/);
  await enter(page, "echo clean$?");
  await expect(screen(page)).toContainText("clean0");
  await expect(screen(page)).not.toContainText("not found");
  expect(await listOf(page, "shells")).toHaveLength(1);
  await expectPageAccessible(page);

  // This is more than one window of output, so it ends only if the page acknowledges it.
  await enter(page, "seq 100000; exit 3");
  await expect(connection(page)).toContainText("exit code 3");
  await expect(screen(page)).toContainText("100000");

  await expect(files.getByRole("link", { name: "slurm-1.out", exact: true })).toBeVisible();
  await expect(files.getByLabel("Select hello.c")).toBeChecked();
  await expect(files.getByLabel("Selection")).toHaveText("1 selected");
  await follow(files, "slurm-1.out");
  await expect(files.locator("pre")).toContainText("rank 1");

  await page.goto(`${cluster.url}/files?path=lab`);
  await follow(page, "Open a terminal here");
  await enter(page, "echo in $PWD.");
  await expect(screen(page)).toContainText("in /home/grace/lab.");
});

test("an interactive allocation waits, gives a terminal, and ends with its shell", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await callApi(page, "POST", "jobs", { command: "sleep 600", ranks: 2 });
  await expectAccessible(page, ["terminal/allocation"]);
  await press(page, "Start");
  await expect(verdict(page)).toContainText("Waiting for 2 cores");

  await callApi(page, "POST", "jobs/1/cancel");
  await enter(page, "echo job$SKEP_JOB_ID");
  await expect(screen(page)).toContainText("job2");
  await expect(page.getByRole("button", { name: "Extend" })).toBeVisible();
  await expectPageAccessible(page);
  await page.goto(`${cluster.url}/terminal/allocation`);
  await follow(page, "Return to job 2");
  await enter(page, "exit");
  await expect(page.getByRole("link", { name: "Ask for another allocation" })).toBeVisible();
});

test("a prompt is answered in the editor, whose pane changes the open file", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await callApi(page, "PUT", "home/files/lab/asks.c", await readFile("tests/programs/asks.c"));
  await page.goto(`${cluster.url}/editor?folder=lab`);
  await press(page, "Terminal");
  await enter(page, "sed -i s/intervals?/steps?/ asks.c; touch notes.txt");
  await expect(page.locator(".cm-content")).toContainText("How many steps?");
  await expect(page.getByRole("button", { name: "notes.txt" })).toBeVisible();
  for (const key of ["Escape", "Tab"]) {
    await page.keyboard.press(key);
  }
  await expect(page.getByLabel("Screen reader mode")).toBeFocused();

  await press(page, "Run");
  await expect(verdict(page)).toHaveText("Waiting for your input.");
  await expect(page.getByLabel("How many steps?")).toBeFocused();
  await expectPageAccessible(page);
  await page.keyboard.type("4096\n5 6");
  await page.keyboard.press("Control+d");
  await expect(verdict(page)).toContainText("2 ranks finished");
  await expect(page.getByRole("log")).toContainText("The rest add up to 11.");
  await expect(page.locator(".line.stdin")).toHaveText(["4096", "5 6"]);
  await expect(page.getByRole("button", { name: "End the input" })).toBeHidden();
});
