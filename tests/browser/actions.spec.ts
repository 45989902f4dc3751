// Each action happens once, changes only what the user changed, and says what it did.

import { expect, type Page } from "@playwright/test";
import { test } from "./cluster.ts";
import {
  acceptNextDialog,
  callApi,
  drop,
  expectAccessible,
  fill,
  follow,
  listOf,
  navigate,
  press,
  runCommand,
  statusOf,
  verdict,
} from "./steps.ts";

/** Returns the sentence with which a page says what an action did. */
const confirmation = (page: Page) => page.locator("#done");
/** Returns the token, command or link that a page shows only once. */
const secret = (page: Page) => page.locator(".copyable pre").first();

/** Returns the link in the last row of the CSV that an import shows. */
async function lastInvitationLink(page: Page): Promise<string> {
  const csv = await secret(page).innerText();
  return csv.trim().split(",").at(-1) ?? "";
}

async function previewClass(page: Page, csv: string): Promise<void> {
  await page.goto(new URL("/admin/users", page.url()).href);
  await page
    .getByLabel("CSV file")
    .setInputFiles({ name: "class.csv", mimeType: "text/csv", buffer: Buffer.from(csv) });
  await press(page, "Preview");
}

/** Sends the button's form twice at once, as an impatient user does on a slow network, and then clicks it. */
async function submitThreeTimes(page: Page, name: string): Promise<void> {
  const button = page.getByRole("button", { name, exact: true });
  await button.evaluate(async ({ form }: HTMLButtonElement) => {
    if (!form) throw new Error("The button has no form.");
    const send = () =>
      fetch(form.action, { method: "POST", body: new URLSearchParams([...new FormData(form)] as string[][]) });
    await Promise.all([send(), send()]);
  });
  await button.click();
}

test("a double click on Run or Run again makes one job", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await page.getByText("More options").click();
  await fill(page, { "Run command": "true" });
  await page.getByRole("button", { name: "Run", exact: true }).dblclick();
  await expect(verdict(page)).toContainText("finished");

  await page.getByRole("button", { name: "Run again", exact: true }).dblclick();
  await page.waitForURL(/jobs\/2/);
  await expect(verdict(page)).toContainText("finished");
  await submitThreeTimes(page, "Run again");
  await page.waitForURL(/jobs\/3/);
  await expect(verdict(page)).toContainText("finished");
  expect(await listOf(page, "jobs")).toHaveLength(3);

  // After coming back to a page, a press counts as a new action.
  await page.goBack();
  await press(page, "Run again");
  await page.waitForURL(/jobs\/4/);
});

test("a reload shows the same token, command or link, and makes no other", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await callApi(page, "POST", "users", { name: "ada" });
  const forms: { path: string; fields: Record<string, string>; button: string }[] = [
    { path: "tokens", fields: { "What is it for?": "laptop" }, button: "Make a token" },
    { path: "admin/nodes", fields: {}, button: "Make the command" },
    { path: "users/ada", fields: {}, button: "Make a password link" },
  ];

  for (const { path, fields, button } of forms) {
    await page.goto(`${cluster.url}/${path}`);
    await fill(page, fields);
    await submitThreeTimes(page, button);
    const first = await secret(page).innerText();
    await page.reload();
    await expect(secret(page)).toHaveText(first);
  }

  expect(await listOf(page, "users/grace/tokens")).toHaveLength(1);
  expect(await listOf(page, "join-tokens")).toHaveLength(1);
  expect(await statusOf(page, await secret(page).innerText())).toBe(200);
});

test("an import that is sent again keeps its links, and a later one can make new ones", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  const sheet = "Name,Email\nAda Lovelace,ada@example.org\nTotal,1\n";

  await previewClass(page, sheet);
  await expect(page.getByText('Line 3: "Total" is not a person')).toBeVisible();
  await submitThreeTimes(page, "Import");
  const first = await lastInvitationLink(page);
  expect(await statusOf(page, first)).toBe(200);

  await previewClass(page, sheet);
  await page.getByLabel("Make new links").check();
  await press(page, "Import");
  expect(await statusOf(page, await lastInvitationLink(page))).toBe(200);
  expect(await statusOf(page, first)).toBe(403);
});

test("a group's form keeps the members who joined while it was open", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  for (const name of ["ada", "bob"]) {
    await callApi(page, "POST", "users", { name });
  }
  await callApi(page, "PUT", "groups/class", { members: ["grace"] });
  await page.goto(`${cluster.url}/admin/groups?edit=class`);

  await callApi(page, "PUT", "groups/class/members/ada");
  await fill(page, { Shares: "3", Members: "bob" });
  await press(page, "Save");
  await expect(confirmation(page)).toHaveText("Saved class.");
  expect(await listOf(page, "groups")).toEqual([{ name: "class", shares: 3, members: ["ada", "bob"] }]);

  await follow(page, "Edit class");
  await callApi(page, "PUT", "groups/class", { shares: 5, members: ["ada", "bob"] });
  await fill(page, { Shares: "4" });
  await press(page, "Save");
  await expect(page.getByRole("alert")).toContainText('"5" while this form was open');
});

test("a group's members are added and removed one at a time", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await callApi(page, "POST", "users", { name: "ada" });
  await callApi(page, "PUT", "groups/class", { members: ["grace"] });
  await page.goto(`${cluster.url}/admin/groups`);

  await follow(page, "Members of class");
  await fill(page, { "Users to add": "ada" });
  await press(page, "Add");
  await press(page, "Remove grace");
  await expect(confirmation(page)).toHaveText("Removed grace.");
  await expect(page.locator("td.grow")).toHaveText(["ada"]);
  await expectAccessible(page, ["admin/groups/class"]);
});

test("a job's Change form keeps a dependency that was set elsewhere", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  for (let job = 1; job <= 2; job++) {
    await callApi(page, "POST", "jobs", { command: "true", hold: true });
  }
  await page.goto(`${cluster.url}/jobs/2`);
  await page.getByText("Change", { exact: true }).click();
  await fill(page, { "Time limit": "5m" });

  const depends_on = [{ condition: "afterok", job: 1 }];
  await callApi(page, "PATCH", "jobs/2", { depends_on });
  await expect(page.locator(".history")).toContainText("Changed by grace");
  await press(page, "Save");
  await expect.poll(() => callApi(page, "GET", "jobs/2")).toMatchObject({ time_limit_s: 300, depends_on });
});

test("a Move that half fails says so, and renaming never merges two folders", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  for (const path of ["kept/a.txt", "other/c.txt"]) {
    await callApi(page, "PUT", `home/files/${path}`, "old");
  }
  await navigate(page, "Files");
  await drop(page, { "a.txt": "new", "b.txt": "new" });
  for (const name of ["a.txt", "b.txt"]) {
    await page.getByLabel(`Select ${name}`).check();
  }
  acceptNextDialog(page, "kept");
  await press(page, "Move");
  await expect(confirmation(page)).toContainText('Moved 1 of 2 items. "a.txt" stays where it was');
  await expect(confirmation(page)).not.toContainText("nothing was changed");

  acceptNextDialog(page, "kept");
  await press(page, "Rename other");
  await expect(page.getByRole("alert")).toContainText('There is already a folder "kept"');
  await expect(page.locator("td.grow")).toHaveText(["kept/", "other/", "a.txt"]);
});

test("a list has a total and a way back, and says what was done to many jobs", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await runCommand(page, "true");
  await expect(verdict(page)).toContainText("finished");
  for (let job = 2; job <= 53; job++) {
    await callApi(page, "POST", "jobs", { command: "true", hold: true });
  }

  await navigate(page, "Jobs");
  await follow(page, "Next");
  await expect(page.locator(".pager")).toContainText("51 to 53 of 53 jobs");

  await page.getByLabel("Select all").check();
  acceptNextDialog(page);
  await press(page, "Delete");
  await expect(confirmation(page)).toContainText("Deleted 1 of 3 jobs. Job 3");

  await follow(page, "Previous");
  await expect(page.locator(".pager")).toContainText("1 to 50 of 52 jobs");
  await expect(confirmation(page)).toHaveCount(0);
});
