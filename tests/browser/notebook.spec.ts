// A notebook with the real JupyterLab. pip takes its packages from a folder.

import { readFile } from "node:fs/promises";
import { expect, type Locator, type Page } from "@playwright/test";
import { test } from "./cluster.ts";
import { callApi, expectPageAccessible, fill, navigate, press, verdict } from "./steps.ts";

/** Returns a notebook's file with these cells. */
function notebookOf(cells: string[]): string {
  return JSON.stringify({
    nbformat: 4,
    nbformat_minor: 4,
    metadata: { kernelspec: { name: "python3", display_name: "Python 3" } },
    cells: cells.map((source) => ({ cell_type: "code", source, metadata: {}, outputs: [], execution_count: null })),
  });
}

const CELLS = [
  "from mpi4py import MPI\nprint('alone:', MPI.COMM_WORLD.size)",
  "!mpirun python3 stuck.py receive",
  "!mpirun hostname | sort -u | wc -l | sed 's/$/ nodes/'",
  "import matplotlib.pyplot as plt\nplt.plot([1, 3, 2]);",
];

function outputOf(page: Page, cell: number): Locator {
  return page.locator(".jp-Cell").nth(cell).locator(".jp-OutputArea");
}

async function chooseFromMenu(page: Page, menu: string, item: string): Promise<void> {
  await page.getByRole("menubar").getByText(menu, { exact: true }).click();
  await page.getByRole("menu").getByText(item, { exact: true }).click();
}

test("cells run mpirun on two nodes in JupyterLab, until it is shut down", async ({ page, context, cluster }) => {
  test.slow();
  const hosts = new Set<string>();
  context.on("request", (request) => hosts.add(new URL(request.url()).hostname));
  await cluster.createFirstAdmin(page);
  await callApi(page, "PUT", "home/files/stuck.py", await readFile("tests/programs/stuck.py"));
  await callApi(page, "PUT", "home/files/lab.ipynb", Buffer.from(notebookOf(CELLS)));
  await navigate(page, "Admin", "Add a node");
  await press(page, "Make the command");
  cluster.join(await page.locator(".copyable pre").innerText(), "bee2");
  await expect(page.locator("#node-bee2 .state")).toHaveText("up");

  await navigate(page, "Notebook");
  await expectPageAccessible(page);
  await fill(page, { Nodes: "2" });
  await press(page, "Start");
  await page.locator(".jp-DirListing-item", { hasText: "lab.ipynb" }).dblclick({ timeout: 400_000 });
  const timeLeft = page.frameLocator("[title='Time left']");
  await expect(timeLeft.locator("body")).toContainText(/Time left: 5\d min/);
  await timeLeft.getByRole("link", { name: "Extend" }).click({ trial: true });
  expect(JSON.parse(await page.locator("#jupyter-config-data").innerText()).token).toBe("");

  await expect(page.locator(".jp-Notebook-ExecutionIndicator")).toHaveAttribute("data-status", "idle");
  // JupyterLab drops the command while its kernel is still connecting, which it does not always show.
  await expect(async () => {
    await chooseFromMenu(page, "Run", "Run All Cells");
    await expect(page.locator(".jp-InputPrompt").first()).toHaveText(/\[[*\d]+\]/, { timeout: 10_000 });
  }).toPass();
  await expect(outputOf(page, 0)).toContainText("alone: 1");
  await expect(outputOf(page, 1)).toContainText(/Skep has stopped these ranks\. Deadlock.*stuck\.py/);
  await expect(outputOf(page, 2)).toContainText("2 nodes");
  await expect(outputOf(page, 3).locator("img")).toBeAttached();

  const portal = await context.newPage();
  await portal.goto(`${cluster.url}/notebook`);
  await expect(portal.getByLabel("Nodes")).toHaveValue("2");
  await portal.getByRole("link", { name: /^Job \d+/ }).click();
  await expect(portal.getByRole("button", { name: "Extend" })).toBeVisible();

  await page.bringToFront();
  await chooseFromMenu(page, "File", "Shut Down");
  await press(page, "Shut Down");
  await expect(verdict(portal)).toContainText("The notebook was shut down");
  expect([...hosts].filter((host) => !/^(|127\.0\.0\.1|.*localhost)$/.test(host))).toEqual([]);
});
