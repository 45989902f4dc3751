// These tests cover the editor: running from it, its marks, and saveStatus without losing work.

import { execFileSync } from "node:child_process";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, type Page } from "@playwright/test";
import { type Cluster, test } from "./cluster.ts";
import {
  acceptNextDialog,
  callApi,
  drop,
  expectAccessible,
  fill,
  follow,
  listOf,
  MARKUP,
  navigate,
  press,
  verdict,
} from "./steps.ts";

const code = (page: Page) => page.locator(".cm-content");
const saveStatus = (page: Page) => page.getByLabel("Saving");

/** Returns the text that the server has for a file of the home folder. */
async function storedText(page: Page, path: string): Promise<string> {
  const answer = await page.request.get(new URL(`/api/v1/home/files/${path}`, page.url()).href);
  return answer.text();
}

async function typeAtStart(page: Page, text: string): Promise<void> {
  await code(page).focus();
  await page.keyboard.press("Control+Home");
  await page.keyboard.insertText(text);
}

async function startProject(page: Page, cluster: Cluster): Promise<void> {
  await cluster.createFirstAdmin(page);
  await navigate(page, "Editor");
  await fill(page, { Name: "lab 1" });
  await press(page, "Start");
  await expect(code(page)).toContainText("MPI_Init");
}

test("a newcomer goes from login to a running example in three clicks", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await press(page, "Log out");
  await cluster.logIn(page);
  await navigate(page, "Run", "Examples");
  await press(page, "Run Heat diffusion");
  await expect(code(page)).toContainText("Heat spreads over a plate");
  await expect(page.getByRole("log")).toContainText("Picture 1 of 8");

  // On a busy machine, two ranks that wait for each other at every step can take minutes. So the first job is
  // cancelled, which is refused if it has ended already, and the second has one rank.
  await callApi(page, "POST", "jobs/1/cancel").catch(() => undefined);
  await fill(page, { Ranks: "1", Arguments: "30000" });
  await page.keyboard.press("Control+Enter");
  await expect(page.getByRole("link", { name: "Job 2" })).toBeVisible();
  await expect(page.getByAltText("heat-1.ppm")).toHaveJSProperty("naturalWidth", 240);
  // Only a running job can be cancelled, so the picture showed before the end.
  await press(page, "Cancel");
  await expect(verdict(page)).toContainText("Cancelled");
});

test("a compile error and then a deadlock are fixed in the editor, by keyboard", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await navigate(page, "Run", "Examples");
  await press(page, "Run A deadlock");
  await expect(verdict(page)).toContainText("Deadlock");
  const marked = page.locator(".cm-lintRange-error");

  await typeAtStart(page, "int oops = nothing;\n");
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
  for (const key of ["Shift+ArrowDown", "Shift+End"]) {
    await page.keyboard.press(key);
  }
  await page.keyboard.insertText(
    "received = rank; MPI_Sendrecv_replace(&received, 1, MPI_INT, right, 0, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);",
  );
  await page.keyboard.press("Control+Enter");
  await expect(verdict(page)).toContainText("3 ranks finished");
  await expect(page.getByRole("log").getByText("correct")).toHaveCount(3);
  await expect(marked).toHaveCount(0);
  for (const key of ["Escape", "Tab"]) {
    await page.keyboard.press(key);
  }
  await expect(page.getByRole("link", { name: "Job 4" })).toBeFocused();

  await navigate(page, "Editor");
  await follow(page, "examples/broken_deadlock");
  await expect(page.getByLabel("Ranks", { exact: true })).toHaveValue("3");
  await expect(code(page)).toContainText("MPI_Sendrecv_replace");
});

test("work outlasts a server that is away, a reload and the end of a login", async ({ page, context, cluster }) => {
  await startProject(page, cluster);
  await cluster.stopServer();
  await typeAtStart(page, "// one\n");
  await expect(saveStatus(page)).toHaveText("Not saved");

  const address = page.url();
  await page.goto("about:blank");
  await cluster.startServer();
  await page.goto(address);
  await expect.poll(() => storedText(page, "lab 1/main.c")).toContain("// one");

  await context.clearCookies();
  await typeAtStart(page, "// two\n");
  await expect(page.getByRole("alert").first()).toContainText("Your login has ended");
  await cluster.logIn(await context.newPage());
  await expect(saveStatus(page)).toHaveText("Saved");
  expect(await storedText(page, "lab 1/main.c")).toMatch(/^\/\/ two\n\/\/ one\n/);
  await press(page, "Run");
  await expect(verdict(page)).toContainText("2 ranks finished");
});

test("two tabs cannot overwrite each other without a warning", async ({ page, context, cluster }) => {
  await startProject(page, cluster);
  const other = await context.newPage();
  await other.goto(page.url());
  await expect(code(other)).toContainText("MPI_Init");
  // The second tab must not hear of the change before its own edit.
  await other.route(/home\/files\?/, (route) => route.abort());
  await typeAtStart(page, "// first\n");
  await expect.poll(() => storedText(page, "lab 1/main.c")).toContain("// first");

  await typeAtStart(other, "// second\n");
  await expect(other.getByRole("alert").first()).toContainText("has been changed elsewhere");
  await other.unrouteAll();

  await other.reload();
  await expect(code(other)).toContainText("// second");
  await press(other, "Run");
  await expect(other.getByText("It was not run")).toBeVisible();
  expect(await storedText(page, "lab 1/main.c")).not.toContain("// second");

  await press(other, "Keep both");
  await expect(saveStatus(other)).toHaveText("Saved");
  await expect(code(other)).toContainText("// second");
  expect(await storedText(page, "lab 1/main.c")).toContain("// second");
  await other.getByRole("button", { name: /main\.c\.\d+\.other/ }).click();
  await expect(code(other)).toContainText("// first");
});

test("files are dropped in, made, renamed and deleted, and keep their line ends", async ({ page, cluster }) => {
  await startProject(page, cluster);
  await drop(page, { [`${MARKUP}.py`]: "\ufeffprint(1)\r\nprint(2)\r\n", "data.bin": "\0" });
  await press(page, "data.bin");
  await expect(page.getByRole("alert").first()).toContainText("is not text in UTF-8");

  await press(page, `${MARKUP}.py`);
  await expect(code(page)).toContainText("print(2)");

  await typeAtStart(page, "print(0)\n");
  acceptNextDialog(page, "src/count.py");
  await press(page, "Rename");
  await expect(page.getByRole("button", { name: "count.py" })).toHaveAttribute("aria-current", "true");
  expect(await storedText(page, "lab 1/src/count.py")).toBe("print(0)\r\nprint(1)\r\nprint(2)\r\n");
  acceptNextDialog(page);
  await press(page, "Delete");
  await expect(code(page)).toContainText("MPI_Init");

  // Of two programs, the one that is open runs.
  acceptNextDialog(page, "other.c");
  await press(page, "New file");
  await expect(code(page)).toHaveText("");
  await typeAtStart(page, "int main(void) { return 7; }");
  await press(page, "Run");
  await expect(verdict(page)).toContainText("exited with code 7");
});

test("Run replaces the run before it", async ({ page, cluster }) => {
  await startProject(page, cluster);
  await typeAtStart(page, "__attribute__((constructor)) static void spin(void) { for (;;); }\n");
  await press(page, "Run");
  await expect.poll(() => callApi(page, "GET", "jobs")).toMatchObject({ items: [{ state: "running" }] });

  await page.reload();
  await expect(code(page)).toContainText("spin");
  await press(page, "Run");
  await expect
    .poll(() => callApi(page, "GET", "jobs"))
    .toMatchObject({ items: [{ state: "running" }, { state: "cancelled" }] });
});

test("a copy of a job runs with all of that job's settings", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await callApi(page, "PUT", "queues/short", {});
  await drop(page, { "a.c": "int main(void) { return 3; }", "b.c": "int main(void) { return 7; }" });
  await page.getByText("When and where").click();
  await page.getByText("More options").click();
  const fields = { main: "b.c", env: "GREETING='good day'", threads: "2", memory: "300M" };
  for (const [name, value] of Object.entries(fields)) {
    await page.locator(`input[name=${name}]`).fill(value);
  }
  await page.locator("[name=exclusive]").check();
  await callApi(page, "POST", "jobs", { command: "true" });
  await press(page, "Run");
  await expect(verdict(page)).toContainText("exited with code 7");
  await callApi(page, "POST", "jobs/2/rerun", { queue: "short" });

  await page.goto(`${cluster.url}/jobs/3`);
  await press(page, "Edit a copy");
  await expect(code(page)).toContainText("return 7");
  await press(page, "Run");
  await expect(page.getByRole("link", { name: "Job 4" })).toBeVisible();
  await expect(verdict(page)).toContainText("exited with code 7");
  expect((await callApi(page, "GET", "jobs/4")).spec).toMatchObject({
    env: { GREETING: "good day" },
    threads: 2,
    memory_mb: 300,
    queue: "short",
    exclusive: true,
  });
});

test("Edit opens the chosen file in its whole project, however large that is", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  const folder = join(cluster.folder, "big");
  for (const inner of ["data", "src"]) {
    await mkdir(join(folder, inner), { recursive: true });
  }
  for (let number = 0; number < 1100; number++) {
    await writeFile(join(folder, `data/${number}.txt`), "x");
  }
  await writeFile(join(folder, "Makefile"), "all:\n");
  await writeFile(join(folder, "src/wanted.c"), "// the wanted one\n");

  const archive = execFileSync("tar", ["-czC", cluster.folder, "big"]);
  await callApi(page, "PUT", "home/files/big.tar.gz", archive);
  await callApi(page, "POST", "home/unpack", { path: "big.tar.gz", to: "work" });
  const [{ path }] = await listOf(page, "home/files?path=work");

  const project = String(path).replace(/\/(Makefile|data\/.*)$/, "");
  await page.goto(`${cluster.url}/files?path=${project}/src/wanted.c`);
  await follow(page, "Edit");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(project);
  await expect(code(page)).toContainText("the wanted one");
});

test("a mark stays with its line through edits and a reload, also under a recursive make", async ({
  page,
  cluster,
}) => {
  await cluster.createFirstAdmin(page);
  const files = {
    Makefile: "all:\n\t$(MAKE) -C inner\n",
    "inner/Makefile": "prog: prog.c\n\tmpicc -o prog prog.c\n",
    "inner/prog.c": "int oops = nothing;\nint main(void) { return 0; }\n",
  };
  for (const [path, text] of Object.entries(files)) {
    await callApi(page, "PUT", `home/files/nested/${path}`, Buffer.from(text));
  }

  await page.goto(`${cluster.url}/editor?folder=nested&file=inner/prog.c`);
  await expect(code(page)).toContainText("oops");
  await press(page, "Run");
  const marked = page.locator(".cm-lintRange-error");
  await expect(marked).toHaveText("nothing;");

  await typeAtStart(page, "// an innocent line\n");
  await expect.poll(() => storedText(page, "nested/inner/prog.c")).toContain("innocent");
  await page.reload();
  await expect(marked).toHaveText("nothing;");
});

test("a save whose answer is lost causes no conflict", async ({ page, cluster }) => {
  await startProject(page, cluster);
  // The server gets the first save, but its answer never reaches the browser.
  await page.route(
    "**/home/files/**",
    async (route) => {
      await route.fetch();
      await route.abort();
    },
    { times: 1 },
  );
  await typeAtStart(page, "// one\n");
  await expect.poll(() => storedText(page, "lab 1/main.c")).toContain("// one");
  await typeAtStart(page, "// two\n");
  await expect.poll(() => storedText(page, "lab 1/main.c")).toContain("// two");
  await expect(saveStatus(page)).toHaveText("Saved");
});
