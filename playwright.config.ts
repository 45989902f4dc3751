import { existsSync } from "node:fs";
import { defineConfig } from "@playwright/test";

// Where Debian's headless shell is missing, Playwright uses one that it has fetched.
const chromium = ["/usr/bin/chromium-headless-shell"].find(existsSync);

// The workers' pip asks no index, and takes the wheels that scripts/install-packages has fetched.
process.env.PIP_NO_INDEX = "1";
process.env.PIP_FIND_LINKS = "/var/tmp/skep-test-wheels";

export default defineConfig({
  testDir: "tests/browser",
  // Each test has a server of its own, and spends much of its time waiting for jobs.
  workers: 2,
  forbidOnly: true,
  timeout: 180_000,
  expect: { timeout: 60_000 },
  reporter: "list",
  use: {
    // A trace has a snapshot of the page at each step. Filming every test as well is too costly.
    trace: { mode: "retain-on-failure", screenshots: false },
    launchOptions: {
      executablePath: chromium,
      args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
    },
  },
});
