import { expect, type Page } from "@playwright/test";
import { type Cluster, test } from "./cluster.ts";
import { drop, expectAccessible, fill, follow, MARKUP, press, verdict } from "./steps.ts";

const code = (page: Page) => page.locator(".cm-content");
const saving = (page: Page) => page.getByLabel("Saving");
const stored = async (page: Page, path: string) =>
  (await page.request.get(new URL(`/api/v1/home/files/${path}`, page.url()).href)).text();

async function type(page: Page, text: string): Promise<void> {
  await code(page).focus();
  await page.keyboard.press("Control+Home");
  await page.keyboard.insertText(text);
}

async function startProject(page: Page, cluster: Cluster): Promise<void> {
  await cluster.createFirstAdmin(page);
  await follow(page, "Editor");
  await fill(page, { Name: "lab 1" });
  await press(page, "Start");
  await expect(code(page)).toContainText("MPI_Init");
}

test("a newcomer goes from login to a running example in three clicks", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await press(page, "Log out");
  await cluster.logIn(page);
  await follow(page, "Examples");
  await press(page, "Run Heat diffusion");
  await expect(code(page)).toContainText("Heat spreads over a plate");
  await expect(page.getByRole("log")).toContainText("Picture 1 of 8");

  await fill(page, { Arguments: "30000" });
  await page.keyboard.press("Control+Enter");
  await expect(page.getByRole("link", { name: "Job 2" })).toBeVisible();
  await expect(page.getByAltText("heat-1.ppm")).toHaveJSProperty("naturalWidth", 240);
  // Only a running job can be cancelled, so the picture showed before the end.
  await press(page, "Cancel");
  await expect(verdict(page)).toContainText("Cancelled");
});

test("a compile error and then a deadlock are mended in the editor, by keyboard", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await follow(page, "Examples");
  await press(page, "Run A deadlock");
  await expect(verdict(page)).toContainText("Deadlock");
  const marked = page.locator(".cm-lintRange-error");

  await type(page, "int oops = nothing;\n");
  await page.keyboard.press("Control+Enter");
  await expect(verdict(page)).toContainText("The build failed at broken_deadlock.c:1");
  await expect(marked).toHaveText("nothing;");
  await page.keyboard.press("Control+z");
  await page.keyboard.press("Control+Enter");
  await expect(verdict(page)).toContainText("Deadlock. Ranks 0-2 wait in MPI_Recv");
  await expect(page.locator(".cm-line", { has: marked })).toContainText("MPI_Recv(&received");
  await expect(page.locator(".waits .arrow")).toHaveCount(3);
  await expectAccessible(page, [page.url().slice(cluster.url.length + 1)], ".cm-lintRange-error");

  await page.getByRole("button", { name: "broken_deadlock.c:14" }).press("Enter");
  for (const key of ["Shift+ArrowDown", "Shift+End"]) await page.keyboard.press(key);
  await page.keyboard.insertText(
    "received = rank; MPI_Sendrecv_replace(&received, 1, MPI_INT, right, 0, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);",
  );
  await page.keyboard.press("Control+Enter");
  await expect(verdict(page)).toContainText("3 ranks finished");
  await expect(page.getByRole("log").getByText("correct")).toHaveCount(3);
  await expect(marked).toHaveCount(0);
  for (const key of ["Escape", "Tab"]) await page.keyboard.press(key);
  await expect(page.getByRole("link", { name: "Job 4" })).toBeFocused();

  await follow(page, "Editor");
  await follow(page, "examples/broken_deadlock");
  await expect(page.getByLabel("Ranks", { exact: true })).toHaveValue("3");
  await expect(code(page)).toContainText("MPI_Sendrecv_replace");
});

test("work outlasts a server that is away, a reload and the end of a login", async ({ page, context, cluster }) => {
  await startProject(page, cluster);
  await cluster.stopServer();
  await type(page, "// one\n");
  await expect(saving(page)).toHaveText("Not saved");
  const address = page.url();
  await page.goto("about:blank");
  await cluster.startServer();
  await page.goto(address);
  await expect.poll(() => stored(page, "lab 1/main.c")).toContain("// one");

  await context.clearCookies();
  await type(page, "// two\n");
  await expect(page.getByRole("alert").first()).toContainText("Your login has ended");
  await cluster.logIn(await context.newPage());
  await expect(saving(page)).toHaveText("Saved");
  expect(await stored(page, "lab 1/main.c")).toMatch(/^\/\/ two\n\/\/ one\n/);
  await press(page, "Run");
  await expect(verdict(page)).toContainText("2 ranks finished");
});

test("two tabs cannot overwrite each other unawares", async ({ page, context, cluster }) => {
  await startProject(page, cluster);
  const other = await context.newPage();
  await other.goto(page.url());
  await expect(code(other)).toContainText("MPI_Init");
  await type(page, "// first\n");
  await expect.poll(() => stored(page, "lab 1/main.c")).toContain("// first");
  await type(other, "// second\n");
  await expect(other.getByRole("alert").first()).toContainText("has been changed elsewhere");
  await other.reload();
  await expect(code(other)).toContainText("// second");
  await press(other, "Run");
  await expect(other.getByText("It was not run")).toBeVisible();
  expect(await stored(page, "lab 1/main.c")).not.toContain("// second");

  await press(other, "Keep both");
  await expect(saving(other)).toHaveText("Saved");
  await expect(code(other)).toContainText("// second");
  await press(other, "main.c");
  await expect(code(other)).toContainText("// first");
});

test("files are dropped in, made, renamed and deleted, and keep their line ends", async ({ page, cluster }) => {
  await startProject(page, cluster);
  await drop(page, { [`${MARKUP}.py`]: "\ufeffprint(1)\r\nprint(2)\r\n", "data.bin": "\0" });
  await press(page, "data.bin");
  await expect(page.getByRole("alert").first()).toContainText("is not text in UTF-8");
  await press(page, `${MARKUP}.py`);
  await expect(code(page)).toContainText("print(2)");
  await type(page, "print(0)\n");
  page.once("dialog", (dialog) => dialog.accept("src/count.py"));
  await press(page, "Rename");
  await expect(page.getByRole("button", { name: "count.py" })).toHaveAttribute("aria-current", "true");
  expect(await stored(page, "lab 1/src/count.py")).toBe("print(0)\r\nprint(1)\r\nprint(2)\r\n");
  page.once("dialog", (dialog) => dialog.accept());
  await press(page, "Delete");
  await expect(code(page)).toContainText("MPI_Init");

  // Of two programs, the one that is open runs.
  page.once("dialog", (dialog) => dialog.accept("other.c"));
  await press(page, "New file");
  await expect(code(page)).toHaveText("");
  await type(page, "int main(void) { return 7; }");
  await press(page, "Run");
  await expect(verdict(page)).toContainText("exited with code 7");
});
