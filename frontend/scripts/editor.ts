// The workbench. It is a bundle of its own, so that other pages do not load CodeMirror.

import { inAddress, part, putInAddress } from "./dom.ts";
import { Project } from "./editor/project.ts";
import { Runs } from "./editor/runs.ts";
import { homeFile, request } from "./requests.ts";
import { uploadHome } from "./uploads/home.ts";
import { type Choice, onDrop, pick } from "./uploads/items.ts";

const bench = part(document, "#workbench");
const form = part<HTMLFormElement>(bench, "#run");
const { folder = "", user, job } = bench.dataset;
const project = new Project(bench, folder === "." ? "" : folder);

// A project comes back with its last job, and so with that one's settings.
const lastJobKey = `job\n${user}\n${folder}`;
const lastJob = localStorage.getItem(lastJobKey);
if (lastJob && !inAddress("job")) {
  putInAddress({ job: lastJob });
  location.reload();
} else {
  begin();
}

function upload(choices: Choice[]): Promise<void> {
  return project.attempt(async () => {
    const show = (done: number): void =>
      part(bench, "#saving").replaceChildren(`Uploading, ${Math.round(done * 100)}%`);
    await uploadHome(project.folder, choices, show).finally(() => project.refresh());
    if (!project.current) await project.openAny();
  });
}

/** The form may name the file that was run last, which must follow that file's name. */
function renameMain(from: string, to: string): void {
  for (const input of form.querySelectorAll<HTMLInputElement>("[name=main], [name=earlier_main]")) {
    if (input.value === from) input.value = to;
  }
}

async function actOnFile(action: string): Promise<void> {
  const { current } = project;
  if (action === "upload") return pick(false, upload);
  if (action === "new") {
    const name = prompt("The name of the new file, such as grid.h or src/solve.c")?.trim();
    if (name) await project.create(name);
  } else if (current && action === "rename") {
    const name = prompt("Its new name", current)?.trim();
    if (!name || name === current || !(await project.saveAll())) return;
    await request("POST", "/api/v1/home/move", {
      body: JSON.stringify({ from: project.atHome(current), to: project.atHome(name) }),
    });
    renameMain(current, name);
    await project.forget(current, name);
  } else if (current && confirm(`Delete ${current} for good?`)) {
    await project.saveAll();
    await request("DELETE", homeFile(project.atHome(current)));
    renameMain(current, "");
    await project.forget(current);
  }
}

function begin(): void {
  const runs = new Runs(bench, project, `run\n${user}\n${folder}`, (id) => localStorage.setItem(lastJobKey, id));
  project
    .attempt(() => project.begin(inAddress("file") || part<HTMLInputElement>(form, "[name=main]").value))
    .then(() => job && runs.watch(job));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    runs.start(form, event.submitter);
  });
  document.addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey) || !["Enter", "s"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "s") project.saveAll();
    else form.requestSubmit();
  });
  for (const control of bench.querySelectorAll<HTMLElement>("[data-file]")) {
    control.addEventListener("click", () => project.attempt(() => actOnFile(control.dataset.file ?? "")));
  }
  onDrop(upload, (error) => project.attempt(() => Promise.reject(error)));
  addEventListener("focus", () => project.saveAll().then(() => project.refresh()));
  document.addEventListener("visibilitychange", () => document.hidden && project.saveAll());
  addEventListener("beforeunload", (event) => project.wouldLoseWork && event.preventDefault());
}
