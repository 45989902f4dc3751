// These tests take a teacher from an empty course to a file for Canvas, and a student from Start to full marks.

import { readFile } from "node:fs/promises";
import { expect, type Page } from "@playwright/test";
import { PASSWORD, test } from "./cluster.ts";
import { callApi, download, expectPageAccessible, fill, follow, MARKUP, navigate, openTab, press } from "./steps.ts";

const results = (page: Page) => page.locator("#results");
const confirmation = (page: Page) => page.locator("#done");

const RECEIVE = "MPI_Recv(&got, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);";
const SEND = "MPI_Send(&mine, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);";
const SOLUTION = program(`if (rank == 0) ${RECEIVE} else ${SEND}`);

/** Returns a program in which rank 0 prints what it has got after `line7`. */
function program(line7: string): string {
  return `#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
    int rank, got = 0, mine = 7;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    ${line7}
    if (rank == 0) printf("got %d\\n", got);
    return MPI_Finalize();
}
`;
}

function definition(points: number): string {
  return `title = "Pass it on"\n[[check]]\nname = "It arrives"\nranks = [2]\npoints = ${points}\n`;
}

/** Sends files to the API with the page's login. */
async function sendFiles(page: Page, method: string, path: string, files: Record<string, string>): Promise<void> {
  const multipart = new FormData();
  for (const [name, text] of Object.entries(files)) multipart.append("file", new File([text], name));
  const headers = { "X-CSRF-Token": await page.locator("input[name=csrf]").first().inputValue() };
  const answer = await page.request.fetch(new URL(`/api/v1/${path}`, page.url()).href, { method, headers, multipart });
  expect(answer.ok(), await answer.text()).toBe(true);
}

async function replaceCode(page: Page, text: string): Promise<void> {
  await page.locator(".cm-content").focus();
  await page.keyboard.press("Control+a");
  await page.keyboard.insertText(text);
}

test("a teacher goes from an empty course to a file for Canvas", async ({ page, cluster, browser }) => {
  await cluster.createFirstAdmin(page);
  for (const name of ["alan", "ada"]) await callApi(page, "POST", "users", { name, password: PASSWORD });
  await press(page, "Log out");
  await page.waitForURL(/login/);
  await cluster.logIn(page, "alan");

  await navigate(page, "Courses");
  await fill(page, { "Short name": "cs301", Title: MARKUP });
  await press(page, "Make the course");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(MARKUP);
  await openTab(page, "Members");
  await fill(page, { "By their names": "ada" });
  await press(page, "Add students");
  await expect(confirmation(page)).toHaveText("Added 1 student.");

  await openTab(page, "Work");
  await fill(page, { "Title of the assignment": "Pass" });
  await press(page, "Write an assignment");
  await page.waitForURL(/new-assignment/);
  await fill(page, { Attempts: "3", "Text of solution/main.c": SOLUTION });
  await fill(page, { "Text of assignment.toml": `${definition(4)}colour = 1\n` });
  await press(page, "Check and save");
  await expect(page.getByRole("alert")).toContainText(/(line |:)6\b.*colour/is);
  await expectPageAccessible(page);
  await fill(page, { "Text of assignment.toml": definition(4) });
  await press(page, "Check and save");
  await expect(confirmation(page)).toContainText("The solution has passed");

  await openTab(page, "Class");
  await expect(page.getByText("Handed in: 0 of 1 student.")).toBeVisible();
  const student = await browser.newPage();
  await cluster.logIn(student, "ada");
  await sendFiles(student, "POST", "courses/cs301/assignments/pass/hand-ins", { "main.c": SOLUTION });
  await student.close();
  await expect(page.locator("#student-ada")).toContainText("4 / 4");

  await openTab(page, "Edit");
  await expect(page.getByLabel("Text of assignment.toml")).toHaveValue(/attempts = 3/);
  await fill(page, { "Text of assignment.toml": definition(10) });
  await press(page, "Check and save");
  await expect(page.getByText("They would change 1 grade.")).toBeVisible();
  await expect(page.locator("#student-ada")).toContainText("4 / 10");
  await expectPageAccessible(page);
  await press(page, "Apply");
  await expect(confirmation(page)).toContainText("changed 1 grade");

  await follow(page, "ada");
  await expect(results(page)).toContainText("10 / 10");
  await page.waitForLoadState();
  await follow(page, "7");
  await fill(page, { Comment: MARKUP });
  await press(page, "Add the comment");
  await expect(page.locator("#line-0-7 + .comment p")).toHaveText(MARKUP);
  await expectPageAccessible(page);
  await fill(page, { "Points to add": "-1.5", Reason: "One line does too much." });
  await press(page, "Adjust");
  await expect(confirmation(page)).toHaveText("ada now has 8.5 of 10 points.");

  await follow(page, MARKUP);
  await openTab(page, "Grades");
  const canvas = await readFile(await download(page, "Canvas"), "utf8");
  expect(canvas.trim().split(/\r?\n/)).toEqual([
    "Student,ID,SIS User ID,SIS Login ID,Section,Pass it on",
    "Points Possible,,,,,10",
    "ada,,,ada,,8.5",
  ]);
});

test("a student goes from Start through failed checks to full marks", async ({ page, cluster }) => {
  await cluster.createFirstAdmin(page);
  await callApi(page, "POST", "users", { name: "ada", password: PASSWORD });
  const course = await callApi(page, "PUT", "courses/cs301", { join_link: true });
  await sendFiles(page, "PUT", "courses/cs301/assignments/pass", {
    "assignment.toml": `${definition(4)}[[check]]\nname = "In secret"\nhidden = true\nranks = [2]\npoints = 6\n`,
    "README.md": `Send **seven** to rank 0. ${MARKUP}`,
    "starter/main.c": program(""),
    "solution/main.c": SOLUTION,
  });
  await press(page, "Log out");
  await page.waitForURL(/login/);

  await page.goto(cluster.url + course.join_path);
  await fill(page, { Name: "ada", Password: PASSWORD });
  await press(page, "Log in");
  await press(page, "Join the course");
  await expect(confirmation(page)).toContainText("You have joined");
  await navigate(page, "Run");
  await press(page, "Start Pass it on");
  await expect(page.getByRole("region", { name: "Task" })).toContainText(`Send seven to rank 0. ${MARKUP}`);
  await expect(page.locator(".cm-content")).toContainText("MPI_Init");

  await press(page, "Check");
  await expect(results(page).locator(".difference pre")).toHaveText(["got 7", "got 0"]);
  await expect(results(page)).toContainText("With 2 ranks");
  await expectPageAccessible(page);

  // Both ranks wait. The button must save this, since it is pressed before the editor would.
  await replaceCode(page, program(RECEIVE));
  await press(page, "Check");
  await expect(results(page).getByRole("link", { name: "main.c:7" }).first()).toBeVisible();
  await expect(page.locator(".cm-lintRange-error")).toContainText(["MPI_Recv"]);

  await replaceCode(page, SOLUTION);
  await press(page, "Hand in");
  await expect(results(page)).toContainText("10 / 10");
  const again = page.waitForResponse(/\/editor\/courses\//);
  await press(page, "Hand in");
  expect((await (await again).json()).attempt).toBe(1);

  await follow(page, "Pass it on");
  await expect(page.getByRole("region", { name: "Your work" })).toContainText("10 / 10");
  await expectPageAccessible(page);
});
