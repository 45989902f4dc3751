// This test serves the site beneath a path, as a proxy may do.

import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { test } from "./cluster.ts";
import { drop, follow, navigate, press, topBarLink, verdict } from "./steps.ts";

test("beneath a path, no script asks for anything outside it", async ({ page, cluster }) => {
  const config = join(cluster.folder, "skep.toml");
  const site = `${cluster.url}/skep`;
  await writeFile(config, `public_url = "${site}"`);
  await cluster.stopServer();
  cluster.setupLink = "";
  await cluster.startServer("--config", config);

  const requestedUrls: string[] = [];
  page.on("request", (request) => requestedUrls.push(request.url()));
  page.on("websocket", (socket) => requestedUrls.push(socket.url().replace("ws", "http")));
  await cluster.createFirstAdmin(page);

  await drop(page, { "hello.sh": "#!/bin/sh\necho from beneath" });
  await press(page, "Copy as skep");
  await press(page, "Run");
  await expect(verdict(page)).toContainText("finished");
  await expect(page.getByRole("log")).toContainText("from beneath");
  await expect(topBarLink(page, "Jobs")).toHaveAttribute("aria-current");

  await press(page, "Edit a copy");
  await page.locator(".cm-content").press("Control+Enter");
  await expect(page.getByRole("log")).toContainText("from beneath");

  await navigate(page, "Files");
  await drop(page, { "notes.txt": "kept" });
  await follow(page, "notes.txt");
  await expect(page.locator("main")).toContainText("kept");

  expect(requestedUrls.filter((url) => !url.startsWith(`${site}/`))).toEqual([]);
});
