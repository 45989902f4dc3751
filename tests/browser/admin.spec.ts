// These tests follow an admin who watches and drains nodes, and who manages a class of users.

import { expect, type Page } from "@playwright/test";
import { PASSWORD, test } from "./cluster.ts";
import { acceptNextDialog, expectAccessible, fill, follow, navigate, openTab, press, runCommand } from "./steps.ts";

async function previewInLatin1(page: Page, csv: string): Promise<void> {
  const file = { name: "class.csv", mimeType: "text/csv", buffer: Buffer.from(csv, "latin1") };
  await page.getByLabel("CSV file").setInputFiles(file);
  await press(page, "Preview");
}

test("the overview, a node's page and a job's graphs are live, and a node is drained", async ({
  page,
  context,
  cluster,
}) => {
  await cluster.createFirstAdmin(page);
  const overview = await context.newPage();
  await overview.goto(`${cluster.url}/nodes?heat=booked`);
  await page.bringToFront();
  await runCommand(page, "exec sleep 100", { Ranks: "2" });
  await expect(overview.locator(".heat-map .heat-5")).toContainText("100%");
  await expect(overview.locator(".totals")).toContainText("1 job running");
  await expect(page.getByRole("img", { name: "Busy cores over time" })).toBeVisible();

  await navigate(page, "Cluster", "Nodes");
  await page.locator(".heat-map a").click();
  await expect(page.locator(".graph").first().locator(".band")).toHaveCount(1);

  await fill(page, { "Reason to drain": "a new <fan>" });
  // A live update of the graph must leave the typed reason as it is.
  const before = await page.locator(".graph").first().innerHTML();
  await expect.poll(() => page.locator(".graph").first().innerHTML()).not.toBe(before);
  await press(page, "Drain");
  await expect(page.locator(".note")).toHaveText("Drained by grace: a new <fan>.");
  await expect(overview.locator(".heat-map a")).toContainText("draining");

  const nodePath = new URL(page.url()).pathname.slice(1);
  await expectAccessible(page, ["nodes", "jobs/1", nodePath]);
  await press(page, "Resume");
  await expect(page.locator(".heading .state")).toHaveText("up");

  await follow(page, "1 exec sleep 100");
  await expect(page.locator(".note")).toContainText("It used 0% of its 2 cores.");
  await press(page, "Cancel");
  await expect(overview.locator(".totals")).toContainText("0 jobs running");
});

test("a graph shows values under the pointer, and keeps its zoom through updates", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await runCommand(page, "exec sleep 100");
  const graph = page.locator("#graph-busy-cores");
  const plot = graph.locator(".u-over");
  await plot.hover({ position: { x: 10, y: 20 } });
  await expect(graph.locator(".graph-tooltip")).toBeVisible();

  await page.mouse.down();
  await plot.hover({ position: { x: 80, y: 20 } });
  await page.mouse.up();
  const data = () => graph.locator("[data-plot]").getAttribute("data-plot");
  const before = await data();
  await expect.poll(data).not.toBe(before);

  const reset = graph.getByRole("button", { name: "Reset zoom" });
  await reset.click();
  await expect(reset).toBeHidden();
});

test("a class is imported, a student gets in by their link, and is shut out at once", async ({
  page,
  browser,
  cluster,
}) => {
  await cluster.createFirstAdmin(page);
  await navigate(page, "Admin", "Notice");
  await fill(page, { Text: "Down on Friday" });
  await press(page, "Save");

  await openTab(page, "Users");
  await fill(page, { "Group for all": "class" });
  await previewInLatin1(page, "Name;Username\r\nZoë;zoë\r\n");
  await expect(page.getByRole("alert")).toContainText("Line 2:");
  await previewInLatin1(page, "Name;Username\r\nZoë;zoe\r\nAda;ada\r\n");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("This would add 2 users");
  await press(page, "Import");
  const invitations = await page.locator(".copyable pre").innerText();
  const firstRow = invitations.split("\n")[1];
  const link = firstRow.split(",")[2];

  const studentBrowser = await browser.newContext();
  const student = await studentBrowser.newPage();
  await student.goto(link);
  await expect(student.getByLabel("Notice")).toHaveText("Down on Friday");
  await fill(student, { Password: PASSWORD, "The same again": PASSWORD });
  await press(student, "Save and log in");

  await follow(student, "zoe");
  await expect(student.getByText("user, in class")).toBeVisible();
  await fill(student, {
    "Present password": PASSWORD,
    "New password": "something new",
    "The same again": "something new",
  });
  await press(student, "Change password");
  await expect(student.getByRole("status").first()).toContainText("The password is changed");

  await fill(student, { Email: "zoe@example.org" });
  await press(student, "Save");
  await expect(student.getByText("this one")).toBeVisible();
  await navigate(student, "Jobs");

  await expectAccessible(page, ["admin/audit", "admin/notice", "admin/users", "users/zoe"]);
  await expect(page.getByLabel("Email")).toHaveValue("zoe@example.org");

  acceptNextDialog(page);
  await press(page, "Disable");
  await expect(student.getByRole("heading", { name: "Log in" })).toBeVisible();

  await navigate(page, "Admin", "Audit log");
  await expect(page.locator("tbody tr").first()).toContainText("Changed zoe: disabled.");
});
