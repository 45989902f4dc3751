// The workbench. It is a bundle of its own, so that other pages do not load CodeMirror.

import { findElement, queryParameter, setQueryParameters } from "./dom.ts";
import { Coursework, enhancePushForm } from "./editor/coursework.ts";
import { Project } from "./editor/project.ts";
import { Runs } from "./editor/runs.ts";
import { offerTerminal } from "./editor/terminal-pane.ts";
import { Poller } from "./live/polling.ts";
import { homeFileUrl, request } from "./requests.ts";
import { uploadHome } from "./uploads/home.ts";
import { onDrop, openFilePicker, type UploadItem } from "./uploads/items.ts";

const CHANGE_CHECK_INTERVAL_MS = 4000;
const AFTER_OUTPUT_MS = 300;

const workbench = findElement(document, "#workbench");
const form = findElement<HTMLFormElement>(workbench, "#run");
const { folder = "", user, job } = workbench.dataset;
const project = new Project(workbench, folder === "." ? "" : folder);

// A project is reopened with its last job, and so with that job's settings.
const lastJobKey = `job\n${user}\n${folder}`;
const lastJob = localStorage.getItem(lastJobKey);
if (lastJob && !queryParameter("job")) {
  setQueryParameters({ job: lastJob });
  location.reload();
} else {
  start();
}

function upload(items: UploadItem[]): Promise<void> {
  const showProgress = (fraction: number): void => {
    findElement(workbench, "#saving").textContent = `Uploading, ${Math.round(fraction * 100)}%`;
  };
  return project.runAction(async () => {
    await uploadHome(project.folder, items, showProgress).finally(() => project.refresh());
    if (!project.current) await project.openLikelyFile();
  });
}

/** The form may name the file that was run last, which must follow that file's name. */
function renameMain(from: string, to: string): void {
  for (const input of form.querySelectorAll<HTMLInputElement>("[name=main], [name=earlier_main]")) {
    if (input.value === from) input.value = to;
  }
}

async function createFile(): Promise<void> {
  const name = prompt("The name of the new file, such as grid.h or src/solve.c")?.trim();
  if (name) await project.create(name);
}

async function renameFile(path: string): Promise<void> {
  const name = prompt("Its new name", path)?.trim();
  if (!name || name === path || !(await project.saveAll())) return;

  const body = JSON.stringify({ from: project.homePath(path), to: project.homePath(name) });
  await request("POST", "/api/v1/home/move", { body });
  renameMain(path, name);
  await project.forget(path, name);
}

async function deleteFile(path: string): Promise<void> {
  if (!confirm(`Delete ${path} for good?`)) return;

  await project.saveAll();
  await request("DELETE", homeFileUrl(project.homePath(path)));
  renameMain(path, "");
  await project.forget(path);
}

async function actOnFile(action: string): Promise<void> {
  if (action === "upload") return openFilePicker("files", upload);
  if (action === "new") return createFile();
  if (!project.current) return;
  return action === "rename" ? renameFile(project.current) : deleteFile(project.current);
}

/** A shell or a job may change the project's files, and a shell should find what has just been typed. */
function keepInStepWithShells(): void {
  const poller = new Poller(CHANGE_CHECK_INTERVAL_MS, () => project.noticeChanges());
  const terminal = findElement(workbench, "#terminal");
  terminal.addEventListener("output", () => poller.lookIn(AFTER_OUTPUT_MS));
  terminal.addEventListener("focusin", () => project.saveAll());
}

/** The page has one of these forms if the folder belongs to an assignment. */
function offerCoursework(runs: Runs): Coursework | undefined {
  const pushForm = workbench.querySelector<HTMLFormElement>("#push");
  if (pushForm) enhancePushForm(pushForm, project);
  const handInForm = workbench.querySelector<HTMLFormElement>("#coursework");
  return handInForm ? new Coursework(handInForm, project, () => runs.leave()) : undefined;
}

function start(): void {
  const runs = new Runs(workbench, project, `run\n${user}\n${folder}`, (id) => localStorage.setItem(lastJobKey, id));
  const wantedFile = queryParameter("file") || findElement<HTMLInputElement>(form, "[name=main]").value;
  const coursework = offerCoursework(runs);
  const handIn = queryParameter("hand_in");
  project
    .runAction(() => project.start(wantedFile))
    .then(() => {
      if (coursework && handIn) coursework.watch(handIn);
      else if (job) runs.watch(job);
    });

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    coursework?.leave();
    runs.start(form, event.submitter);
  });
  document.addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey) || !["Enter", "s"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "s") project.saveAll();
    else form.requestSubmit();
  });

  for (const control of workbench.querySelectorAll<HTMLElement>("[data-file]")) {
    control.addEventListener("click", () => project.runAction(() => actOnFile(control.dataset.file ?? "")));
  }
  onDrop(upload, (error) => project.runAction(() => Promise.reject(error)));

  offerTerminal(workbench);
  keepInStepWithShells();
  addEventListener("focus", () => project.saveAll().then(() => project.refresh()));
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) project.saveAll();
  });
  addEventListener("beforeunload", (event) => {
    if (project.wouldLoseWork) event.preventDefault();
  });
}
