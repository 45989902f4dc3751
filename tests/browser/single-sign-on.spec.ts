// This test logs in through a real OpenID Connect provider, which is on another site than the portal.

import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { TestProvider } from "../harness/oidc-provider.ts";
import { test } from "./cluster.ts";
import { follow, press } from "./steps.ts";

const provider = new TestProvider();
test.afterEach(() => provider.stop());

test("beneath a path, single sign-on leads back to the page first asked for", async ({ page, cluster }) => {
  const site = `${cluster.url}/skep`;
  const issuer = await provider.start();
  provider.change({
    callback: `${site}/login/sso/callback`,
    clientSecret: "the secret",
    people: { "4711": { preferred_username: "ada" } },
  });
  const config = join(cluster.folder, "skep.toml");
  const oidc = `issuer = "${issuer}"\nclient_id = "skep"\nclient_secret = "the secret"\nlabel = "Campus"`;
  await writeFile(config, `public_url = "${site}"\n[oidc]\n${oidc}`);
  await cluster.stopServer();
  cluster.setupLink = "";
  await cluster.startServer("--config", config);

  await page.goto(`${site}/jobs?owner=ada`);
  await follow(page, "Log in with Campus");
  await page.getByLabel("Campus id").fill("4711");
  await press(page, "Sign in");
  await expect(page).toHaveURL(`${site}/jobs?owner=ada`);
  const cookies = await page.context().cookies();
  expect(cookies.filter((cookie) => cookie.name.startsWith("skep_login_"))).toEqual([]);

  // The first user to arrive has not become the admin, whose link still works.
  expect((await page.goto(`${site}/admin/users`))?.status()).toBe(403);
  await cluster.createFirstAdmin(page);
  await page.goto(`${site}/admin/users`);
  await expect(page.getByRole("row", { name: "ada" })).toContainText("single sign-on");
  await follow(page, "ada");
  await expect(page.locator("main")).toContainText("Its subject is 4711");
});
