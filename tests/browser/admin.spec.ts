import { expect } from "@playwright/test";
import { PASSWORD, test } from "./cluster.ts";
import { expectAccessible, fill, follow, press, runCommand } from "./steps.ts";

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

  await follow(page, "Nodes");
  await page.locator(".heat-map a").click();
  await expect(page.locator(".graph").first().locator(".band")).toHaveCount(1);
  await fill(page, { "Reason to drain": "a new <fan>" });
  // What is pushed meanwhile leaves the field as it is.
  const before = await page.locator(".graph").first().innerHTML();
  await expect.poll(() => page.locator(".graph").first().innerHTML()).not.toBe(before);
  await press(page, "Drain");
  await expect(page.locator(".note")).toHaveText("Drained by grace: a new <fan>.");
  await expect(overview.locator(".heat-map a")).toContainText("draining");
  const node = new URL(page.url()).pathname.slice(1);
  await expectAccessible(page, ["nodes", "jobs/1", node]);
  await press(page, "Resume");
  await expect(page.locator(".heading .state")).toHaveText("up");

  await follow(page, "1 exec sleep 100");
  await expect(page.locator(".note")).toContainText("It used 0% of its 2 cores.");
  await press(page, "Cancel");
  await expect(overview.locator(".totals")).toContainText("0 jobs running");
});

test("a class is imported, a student gets in by their link, and is shut out at once", async ({
  page,
  browser,
  cluster,
}) => {
  await cluster.createFirstAdmin(page);
  await follow(page, "Admin");
  await follow(page, "Notice");
  await fill(page, { Text: "Down on Friday" });
  await press(page, "Save");
  await follow(page, "Users");
  const preview = async (csv: string) => {
    await page
      .getByLabel("CSV file")
      .setInputFiles({ name: "class.csv", mimeType: "text/csv", buffer: Buffer.from(csv, "latin1") });
    await press(page, "Preview");
  };
  await fill(page, { "Group for all": "class" });
  await preview("Name;Username\r\nZoë;zoë\r\n");
  await expect(page.getByRole("alert")).toContainText("Line 2:");
  await preview("Name;Username\r\nZoë;zoe\r\nAda;ada\r\n");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("This would add 2 users");
  await press(page, "Import");
  const link = (await page.locator(".copyable pre").innerText()).split("\n")[1].split(",")[2];

  const student = await (await browser.newContext()).newPage();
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
  await follow(student, "Jobs");

  await expectAccessible(page, ["admin/audit", "admin/notice", "admin/users", "users/zoe"]);
  await expect(page.getByLabel("Email")).toHaveValue("zoe@example.org");
  page.once("dialog", (dialog) => dialog.accept());
  await press(page, "Disable");
  await expect(student.getByRole("heading", { name: "Log in" })).toBeVisible();
  await follow(page, "Admin");
  await follow(page, "Audit log");
  await expect(page.locator("tbody tr").first()).toContainText("Changed zoe: disabled.");
});
