// Software environments, from a project's own file and by name.

import { expect } from "@playwright/test";
import { test } from "./cluster.ts";
import { acceptNextDialog, drop, expectPageAccessible, fill, follow, navigate, press, verdict } from "./steps.ts";

const PLOT = `import matplotlib.pyplot as plt
import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
waves = world.gather(np.sin(np.linspace(0, 6, 50) + world.rank))
hosts = world.gather(MPI.Get_processor_name())
if world.rank == 0:
    plt.figure(figsize=(4, 3), dpi=100)
    plt.plot(np.transpose(waves))
    plt.savefig("waves.png")
    print(len(set(hosts)), "nodes used", np.__file__)
`;

test("a NumPy project runs from its requirements.txt on two nodes, and shows its picture", async ({
  page,
  cluster,
}) => {
  await cluster.createFirstAdmin(page);
  await navigate(page, "Admin", "Add a node");
  await press(page, "Make the command");
  cluster.join(await page.locator(".copyable pre").innerText(), "bee2");
  await expect(page.locator("#node-bee2 .state")).toHaveText("up");

  await navigate(page, "Run");
  await drop(page, {
    "requirements.txt": "\ufeffnumpy\r\nmatplotlib  # for the picture\r\nmpi4py\r\n",
    "plot.py": PLOT,
  });
  await fill(page, { Ranks: "2", Nodes: "2" });
  await expect(page.locator(".plan")).toContainText("2 ranks on 2 nodes");
  await expect(page.locator(".plan")).toContainText("requirements.txt: numpy, matplotlib, mpi4py");
  await press(page, "Run");

  await expect(page.locator("#environment-log")).toContainText("numpy");
  await expect(verdict(page)).toContainText("2 ranks on 2 nodes finished", { timeout: 150_000 });
  await expect(page.getByRole("log")).toContainText("2 nodes used /environment/");
  await expect(page.getByRole("img", { name: "waves.png" })).toHaveJSProperty("naturalWidth", 400);
  await page.getByText(/Its \d+ packages/).click();
  await expect(page.getByRole("row", { name: /^numpy \d+\.\d+/ })).toBeVisible();

  await navigate(page, "Run", "Environments");
  await fill(page, { Name: "small" });
  await page.getByLabel("Packages, one on each line").fill("https://example.org/six.whl");
  await press(page, "Build it");
  await expect(page.getByRole("alert")).toContainText("is a URL");
  await expectPageAccessible(page);
  await page.getByLabel("Packages, one on each line").fill("six");
  await press(page, "Build it");
  await expect(verdict(page)).toContainText("It is ready");
  await expect(page.getByRole("row", { name: /^six \d/ })).toBeVisible();
  await expectPageAccessible(page);

  await follow(page, "Run a job in it");
  await expect(page.getByLabel("Software environment")).toHaveValue("small");
  await drop(page, { "needs.py": "import six, absent" });
  await press(page, "Run");
  await expect(verdict(page)).toContainText(
    "No module named 'absent'. If that is a package, add it to the environment",
  );

  await follow(page, "small");
  acceptNextDialog(page);
  await press(page, "Delete");
  await expect(page.getByText("The environment is deleted.")).toBeVisible();
  await expect(page.getByRole("link", { name: "small" })).toHaveCount(0);
});
