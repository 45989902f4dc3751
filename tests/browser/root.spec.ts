import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { test } from "./cluster.ts";
import { drop, follow, press, verdict } from "./steps.ts";

test("beneath a path, no script asks for anything outside it", async ({ page, cluster }) => {
  const [config, site] = [join(cluster.folder, "skep.toml"), `${cluster.url}/skep`];
  await writeFile(config, `public_url = "${site}"`);
  await cluster.stopServer();
  cluster.setupLink = "";
  await cluster.startServer("--config", config);
  const asked: string[] = [];
  page.on("request", (request) => asked.push(request.url()));
  page.on("websocket", (socket) => asked.push(socket.url().replace("ws", "http")));
  await cluster.createFirstAdmin(page);

  await drop(page, { "hello.sh": "#!/bin/sh\necho from beneath" });
  await press(page, "Copy as skep");
  await press(page, "Run");
  await expect(verdict(page)).toContainText("finished");
  await expect(page.getByRole("log")).toContainText("from beneath");
  await expect(page.getByRole("link", { name: "Jobs", exact: true })).toHaveAttribute("aria-current");
  await press(page, "Edit a copy");
  await page.locator(".cm-content").press("Control+Enter");
  await expect(page.getByRole("log")).toContainText("from beneath");
  await follow(page, "Files");
  await drop(page, { "notes.txt": "kept" });
  await follow(page, "notes.txt");
  await expect(page.locator("main")).toContainText("kept");

  expect(asked.filter((url) => !url.startsWith(`${site}/`))).toEqual([]);
});
