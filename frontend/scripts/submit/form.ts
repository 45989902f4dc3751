// The form that starts a job. It is sent from here so that a refusal keeps the chosen files, which
// no page from the server could put back.

import { button, rooted } from "../dom.ts";
import { postFields } from "../forms.ts";
import { localiseTimes, withLocalTimes } from "../times.ts";
import {
  type Choice,
  describeLeftOut,
  fileChoice,
  layOut,
  modifiedAt,
  onDrop,
  pick,
  showLeftOut,
} from "../uploads/items.ts";
import { offerCommands } from "./commands.ts";

/** A plan takes an upload of its own, so for more than this it waits to be asked for. */
const PLAN_UNASKED_BYTES = 8 << 20;

function drawChoice(choice: Choice, remove: () => void): HTMLElement {
  const item = document.createElement("li");
  const removal = button("×", remove);
  removal.setAttribute("aria-label", `Remove ${choice.name}`);
  item.append(choice.isFolder ? `${choice.name}/` : choice.name, removal);
  return item;
}

function send(url: string, body: FormData, onProgress: (share: number) => void): Promise<XMLHttpRequest> {
  // fetch cannot report the progress of an upload.
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("POST", url);
    request.responseType = "document";
    request.upload.addEventListener("progress", (event) => onProgress(event.loaded / event.total));
    request.addEventListener("loadend", () => resolve(request));
    request.send(body);
  });
}

function refusal(answer: XMLHttpRequest): string {
  if (answer.status === 0) {
    return "The upload did not get through. If you have changed a file since you chose it, choose it again.";
  }
  if (new URL(answer.responseURL).pathname === rooted("/login")) {
    return "Your login has ended. Log in again in another tab, and then reload this page.";
  }
  const said = answer.responseXML?.querySelector("[role=alert]")?.textContent;
  return withLocalTimes(said ?? "") || `The server refused the job: ${answer.status} ${answer.statusText}.`;
}

export function enhanceSubmitForm(form: HTMLFormElement): void {
  const picker = form.querySelector<HTMLInputElement>("input[type=file]");
  const folderButton = form.querySelector<HTMLElement>("[data-pick-folder]");
  const list = form.querySelector(".chosen");
  const plan = form.querySelector("#plan");
  const alert = form.querySelector("[role=alert]");
  const progress = form.querySelector("progress");
  const run = form.querySelector<HTMLButtonElement>("button.primary");
  if (!picker || !folderButton || !list || !plan || !alert || !progress || !run) return;
  const choices = new Map<string, Choice>();
  const field = (name: string) => form.elements.namedItem(name) as HTMLInputElement | null;
  const size = () => layOut([...choices.values()]).reduce((total, [, file]) => total + file.size, 0);

  const post = async (url: string): Promise<XMLHttpRequest | undefined> => {
    const limit = Number(form.dataset.uploadLimit);
    if (size() > limit) {
      alert.textContent = `The upload is larger than the limit of ${limit / 2 ** 20} MiB. Send less.`;
      return undefined;
    }
    const body = new FormData(form);
    const files = layOut([...choices.values()]);
    for (const [path, file] of files) body.append("file", file, path);
    const listed = files.map(([path, file]) => ({ path, modified_at: modifiedAt(file) }));
    body.append("manifest", JSON.stringify(listed));
    const answer = await send(url, body, (share) => Object.assign(progress, { hidden: share >= 1, value: share }));
    progress.hidden = true;
    return answer;
  };

  let latestPlan = 0;
  const showPlan = async (asked: boolean): Promise<void> => {
    const turn = ++latestPlan;
    const isTooLarge = !asked && size() > PLAN_UNASKED_BYTES;
    const isWhole =
      !isTooLarge && (choices.size > 0 || ["folder", "command", "template"].some((name) => field(name)?.value));
    const page = isWhole
      ? (await post(rooted("/jobs/plan")))?.responseXML
      : (await postFields(rooted("/jobs/start"), form))?.page;
    const shown = page?.querySelector(".plan");
    if (turn !== latestPlan) return;
    plan.replaceChildren(
      ...(shown ? [shown] : []),
      ...(isTooLarge ? [button("Show the whole plan", () => showPlan(true))] : []),
    );
    localiseTimes(plan);
  };
  const changed = (): void => {
    const item = (choice: Choice) => drawChoice(choice, () => choices.delete(choice.name) && changed());
    list.replaceChildren(...[...choices.values()].map(item));
    showLeftOut(describeLeftOut([...choices.values()]));
    alert.textContent = "";
    showPlan(false);
  };
  const add = (added: Choice[]): void => {
    for (const choice of added) choices.set(choice.name, choice);
    changed();
  };

  folderButton.hidden = false;
  folderButton.addEventListener("click", () => pick(true, add));
  picker.addEventListener("change", () => {
    const picked = [...(picker.files ?? [])];
    picker.value = "";
    add(picked.map(fileChoice));
  });
  // As the user types, and not when a field is left: Run would move from under the pointer.
  let pause = 0;
  form.addEventListener("input", (event) => {
    clearTimeout(pause);
    if (event.target !== picker) pause = window.setTimeout(() => showPlan(false), 400);
  });
  plan.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLButtonElement) || !target.dataset.fill) return;
    const input = field(target.dataset.fill);
    if (!input) return;
    input.value = target.value;
    input.closest("details")?.setAttribute("open", "");
    input.focus();
    alert.textContent = "";
    showPlan(false);
  });

  showPlan(false);

  onDrop(add, (error) => alert.replaceChildren(error.message));
  addEventListener("pageshow", () => Object.assign(run, { disabled: false }));
  offerCommands(form, () => [...choices.values()]);

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (run.disabled) return;
    run.disabled = true;
    const answer = await post(form.action);
    if (answer && /\/jobs\/\d+$/.test(answer.responseURL)) return location.assign(answer.responseURL);
    run.disabled = false;
    if (answer) alert.textContent = refusal(answer);
  });
}
