// This test takes a quiz from a teacher's file, through a student's attempt, to the class's results.

import { expect } from "@playwright/test";
import { PASSWORD, test } from "./cluster.ts";
import { callApi, expectPageAccessible, fill, MARKUP, openTab, press } from "./steps.ts";

const GIFT = `::Größe::[html]<p>Which is <b>right</b>?</p> {=<p>Größe</p> ~[plain]${MARKUP.replaceAll("=", "\\=")}}\r\n`;

test("a teacher imports a quiz, and a student takes it and runs its program", async ({ page, cluster, browser }) => {
  await cluster.createFirstAdmin(page);
  await callApi(page, "POST", "users", { name: "ada", password: PASSWORD });
  await callApi(page, "PUT", "courses/cs301", { students: ["ada"] });

  await page.goto(`${cluster.url}/courses/cs301/new-quiz`);
  await fill(page, { "Short name": "week-1", Title: "Week 1", Attempts: "1", Questions: "Good {T}\n\nDiscuss. {}" });
  await press(page, "Save the quiz");
  await expect(page.getByRole("alert")).toContainText("Line 3: This is an essay question");
  const box = page.getByLabel("Questions", { exact: true });
  await expect(box).toHaveJSProperty("selectionStart", "Good {T}\n\n".length);

  await box.fill("");
  const buffer = Buffer.from(`\ufeff${GIFT}`, "utf16le");
  await page.getByLabel("Import the questions").setInputFiles({ name: "moodle.txt", mimeType: "text/plain", buffer });
  await expect(box).toHaveValue(/Größe/);
  await press(page, "Program to run");
  await expectPageAccessible(page);
  await press(page, "Save the quiz");
  await expect(page.locator("#done")).toHaveText("Saved 2 questions.");

  const student = await browser.newPage();
  await cluster.logIn(student, "ada");
  await student.goto(`${cluster.url}/courses/cs301/quizzes/week-1`);
  await press(student, "Start the quiz");
  await expect(student.getByText("0 of 2 answered.")).toBeVisible();
  await student.getByLabel(MARKUP).check();
  await student.getByLabel("Your answer, as a number").fill(" 3,0");
  await expect(student.getByRole("status").filter({ hasText: "Saved." })).toBeVisible();
  await student.reload();
  await expect(student.getByLabel(MARKUP)).toBeChecked();
  await expect(student.getByLabel("Your answer, as a number")).toHaveValue("3,0");
  await expectPageAccessible(student);

  await press(student, "Submit");
  await expect(student.locator("#result")).toContainText("1 / 2");
  await expect(student.locator(".choice.succeeded")).toContainText("Größe");
  await expectPageAccessible(student);
  await press(student, "Run it with 3 ranks");
  await student.waitForURL(/jobs\/\d+/);
  await expect(student.locator("[data-log]")).toContainText("Hello");
  await student.close();

  await openTab(page, "Class");
  await expect(page.locator("#student-ada")).toContainText("1 / 2");
  await expect(page.locator("#questions summary").first()).toContainText(/Größe\s+1 of 1 wrong/);
  await expectPageAccessible(page);
});
