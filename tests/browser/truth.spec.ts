// These tests check that a job runs with the settings that a page shows, and that what a page says is true.

import { expect } from "@playwright/test";
import { test } from "./cluster.ts";
import {
  acceptNextDialog,
  callApi,
  drop,
  fill,
  listOf,
  navigate,
  press,
  runCommand,
  statusOf,
  verdict,
} from "./steps.ts";

test.use({ timezoneId: "Asia/Tokyo" });

test("a template's card and form show the checks that it runs with", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  const spec = { command: "true", hold: true };
  await callApi(page, "POST", "templates", { name: "plain", spec: { ...spec, strict: false, watch: true } });
  await callApi(page, "POST", "templates", { name: "picky", spec: { ...spec, strict: true } });
  await page.goto(`${cluster.url}/templates`);
  await expect(page.getByLabel("plain", { exact: true }).locator("code")).not.toContainText(/strict|watch/);

  await page.getByLabel("picky", { exact: true }).getByRole("link", { name: "Use in the form" }).click();
  await page.getByText("More options").click();
  await page.getByLabel("Checks").selectOption("usual");
  await press(page, "Run");
  await page.waitForURL(/jobs\/1/);
  expect((await callApi(page, "GET", "jobs/1")).spec.strict).toBe(false);
});

test("an uploaded program takes the place of a template's", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await drop(page, { "hello.c": "int main(void) { return 3; }" });
  await press(page, "Run");
  await expect(verdict(page)).toContainText("exited with code 3");
  await callApi(page, "POST", "templates", { name: "lab", job: 1 });

  await page.goto(`${cluster.url}/?template=lab`);
  await drop(page, { "solve.c": "int main(void) { return 7; }" });
  await expect(page.getByLabel("Plan")).toContainText("solve.c");
  await press(page, "Run");
  await expect(verdict(page)).toContainText("exited with code 7");
});

test("Copy as skep keeps the index in a dependency", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await page.getByText("When and where").click();
  await page.getByText("More options").click();
  await fill(page, { "Run command": "true" });
  await page.locator("[name=depend]").fill("afterok:12[3]");
  await press(page, "Copy as skep");
  await expect(page.locator("#command pre")).toContainText("afterok:12_3");
});

test("a held array can be released from its page", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await drop(page, { "quick.c": "int main(void) { return 0; }" });
  await page.getByText("When and where").click();
  await fill(page, { Array: "1-2" });
  await page.locator("[name=hold]").check();
  await press(page, "Run");
  await expect(verdict(page)).toContainText("Held");
  await press(page, "Release");
  await expect(verdict(page)).toHaveText("All 2 jobs succeeded.");

  await callApi(page, "POST", "jobs", { command: "exec sleep 100", ranks: 2 });
  await runCommand(page, "true", { Array: "1-2" });
  await press(page, "Hold");
  await press(page, "Release");
  await expect(page.getByRole("button", { name: "Hold", exact: true })).toBeVisible();
});

test("a search of the output sees its text and not its colours", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await runCommand(page, "printf '\\033[31mred\\033[0m alert\\nstep 31\\n'");
  await expect(verdict(page)).toContainText("finished");
  for (const query of ["red alert", "31"]) {
    await page.getByLabel("Search the output").fill(query);
    await expect(page.getByLabel("Matches")).toHaveText("1 of 1");
  }
});

test("a reservation of two weeks is listed with its last day", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await page.goto(`${cluster.url}/admin/reservations`);
  await fill(page, { Name: "move", Start: "2099-01-06T08:00", End: "2099-01-20T18:00" });
  await press(page, "Save");
  await expect(page.locator("tbody")).toContainText("Tue 2099-01-06 08:00 to Tue 2099-01-20 18:00 JST");
});

test("removing a node warns of the queue that it strands, and its open page says so", async ({
  page,
  context,
  cluster,
}) => {
  await cluster.createFirstAdmin(page);
  const [{ name }] = await listOf(page, "nodes");
  const { token } = await callApi(page, "POST", "join-tokens", {});
  cluster.join(`skep worker --server ${cluster.url} --join ${token}`, "spare");
  const countNodesUp = async () => {
    const nodes = await listOf(page, "nodes");
    return nodes.filter((node) => node.state === "up").length;
  };
  await expect.poll(countNodesUp).toBe(2);

  await callApi(page, "PUT", "queues/lab", { nodes: ["spare"] });
  const watcher = await context.newPage();
  for (const tab of [watcher, page]) {
    await tab.goto(`${cluster.url}/nodes/spare`);
  }

  acceptNextDialog(page);
  await press(page, "Remove");
  await expect(page.getByRole("alert")).toContainText('queue "lab" would be left without nodes');
  await press(page, "Do it anyway");
  await expect(page.locator("#done")).toHaveText("Removed node spare.");
  await expect(watcher.locator(".heading .state")).toHaveText("removed");
  expect(await listOf(page, "nodes")).toMatchObject([{ name }]);
});

test("a new address for an invited user comes with a new link", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  const { link } = await callApi(page, "POST", "users", { name: "ada", email: "ada@example.com" });
  await page.goto(`${cluster.url}/users/ada`);
  await fill(page, { Email: "ada@example.org" });
  await press(page, "Save");
  expect(await statusOf(page, await page.locator(".copyable pre").innerText())).toBe(200);
  expect(await statusOf(page, link.url)).toBe(403);
});

test("times are in the reader's zone, and refusals use the form's words", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await navigate(page, "Cluster", "Usage");
  await expect(page.locator("[name=time_zone]")).toHaveValue("Asia/Tokyo");
  expect(await (await page.request.get(page.url())).text()).toContain("Asia/Tokyo");

  await runCommand(page, "true", { "Earliest start": "2099-01-06 14:00" });
  await expect(page.locator("main")).not.toContainText(/\d\dT\d\d:\d\d/, { useInnerText: true });
  await page.getByText("Change", { exact: true }).click();
  await fill(page, { "Time limit": "0s" });
  await press(page, "Save");
  await expect(page.getByRole("alert")).toContainText(/time limit/i);
  await expect(page.getByRole("alert")).not.toContainText("time_limit_s");
});
