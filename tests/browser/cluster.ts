// Each test gets a real server of its own. A test fails if a page throws an exception, or if it
// logs an error such as a breach of the content security policy.

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { test as base, expect, type Page } from "@playwright/test";

const SKEP = resolve(process.env.CARGO_TARGET_DIR ?? "target", "debug/skep");
export const PASSWORD = "correct horse";

async function stop(child: ChildProcess): Promise<void> {
  if (child.exitCode !== null || child.signalCode !== null) return;
  child.kill();
  await once(child, "exit");
}

/** Jobs outlive their worker by design, so a test that ends early would leave them running. */
async function killSupervisorsIn(folder: string): Promise<void> {
  const pids = (await readdir("/proc")).filter((name) => /^\d+$/.test(name));
  for (const pid of pids) {
    try {
      const command = await readFile(`/proc/${pid}/cmdline`, "utf8");
      if (command.startsWith("skep-supervisor") && command.includes(`${folder}/`)) process.kill(Number(pid), "SIGKILL");
    } catch {
      // The process has ended meanwhile.
    }
  }
}

export class Cluster {
  url = "";
  /** The link for making the first admin, as the server printed it. */
  setupLink = "";
  private server?: ChildProcess;
  private readonly workers: ChildProcess[] = [];

  constructor(readonly folder: string) {}

  /** Starts the server. After a stop, it listens at the same address as before. */
  async startServer(...extraArgs: string[]): Promise<void> {
    const listen = this.url ? new URL(this.url).host : "127.0.0.1:0";
    const args = ["server", "--data", join(this.folder, "server"), "--listen", listen, "--cores", "2", ...extraArgs];
    const server = spawn(SKEP, [...args, "--quick-start"], { stdio: ["ignore", "pipe", "ignore"] });
    this.server = server;

    createInterface(server.stdout).on("line", (line) => {
      if (line.includes("/setup/")) this.setupLink = line.trim();
    });
    await expect.poll(() => this.setupLink).not.toBe("");
    this.url = this.setupLink.replace(/\/setup\/.*/, "");
    await expect.poll(() => fetch(`${this.url}/healthz`).then((reply) => reply.status, String)).toBe(200);
  }

  async stopServer(): Promise<void> {
    if (this.server) await stop(this.server);
  }

  /** Starts a worker with a join command, as it was copied from the admin page. */
  join(command: string, name: string): void {
    const joinArgs = command.split(" ").slice(1);
    const nodeArgs = ["--name", name, "--cores", "2", "--data", join(this.folder, name)];
    this.workers.push(spawn(SKEP, [...joinArgs, ...nodeArgs], { stdio: "ignore" }));
  }

  async stop(): Promise<void> {
    await Promise.all([this.stopServer(), ...this.workers.map(stop)]);
    await killSupervisorsIn(this.folder);
    await rm(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }

  async logIn(page: Page, name = "grace"): Promise<void> {
    await page.goto(`${this.url}/login`);
    await page.getByLabel("Name").fill(name);
    await page.getByLabel("Password").fill(PASSWORD);
    await page.getByRole("button", { name: "Log in" }).click();
    await expect(page.getByRole("heading", { name: "Run a job" })).toBeVisible();
  }

  async createFirstAdmin(page: Page): Promise<void> {
    await page.goto(this.setupLink);
    await page.getByLabel("Name").fill("grace");
    await page.getByLabel("Password").fill(PASSWORD);
    await page.getByLabel("The same again").fill(PASSWORD);
    await page.getByRole("button", { name: "Create admin" }).click();
    await expect(page.getByRole("heading", { name: "Run a job" })).toBeVisible();
  }
}

export const test = base.extend<{ cluster: Cluster }>({
  cluster: async ({ context }, use) => {
    const pageErrors: string[] = [];
    context.on("weberror", (error) => pageErrors.push(error.error().message));
    context.on("console", (message) => {
      // Chromium logs each refusal and each lost connection too, and the tests cause those on purpose.
      const isNetworkError = /^(Failed to load resource|WebSocket connection to)/.test(message.text());
      if (message.type() === "error" && !isNetworkError) pageErrors.push(message.text());
    });

    const cluster = new Cluster(await mkdtemp(join(tmpdir(), "skep-browser-")));
    try {
      await cluster.startServer();
      await use(cluster);
    } finally {
      await cluster.stop();
    }
    expect(pageErrors).toEqual([]);
  },
});
