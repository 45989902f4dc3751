// The form that starts a job. It is sent from here so that a refusal keeps the chosen files, which
// no page from the server could put back.

const SOURCE = /\.(c|cc|cpp|cxx|c\+\+|f|for|ftn|f90|f95|f03|f08)$/i;
/** What a program starts with, in C, C++ and Fortran. */
const ENTRY = /\bmain\s*\(|^\s*program\s+\w/im;

async function likeliestMain(files: File[]): Promise<File | undefined> {
  const sources = files.filter((file) => SOURCE.test(file.name));
  for (const file of sources) {
    if (ENTRY.test(await file.slice(0, 1 << 20).text())) return file;
  }
  return sources[0] ?? files.find((file) => /^[^.]+(\.(out|x))?$/.test(file.name)) ?? files[0];
}

function drawFile(file: File, isMain: boolean | null, remove: () => void): HTMLElement {
  const item = document.createElement("li");
  const label = document.createElement("label");
  if (isMain !== null) {
    const choice = { type: "radio", name: "main", value: file.name, checked: isMain, title: "The main file" };
    label.append(Object.assign(document.createElement("input"), choice));
  }
  label.append(file.name);
  const button = Object.assign(document.createElement("button"), {
    type: "button",
    className: "plain",
    textContent: "×",
  });
  button.setAttribute("aria-label", `Remove ${file.name}`);
  button.addEventListener("click", remove);
  item.append(label, button);
  return item;
}

function send(form: HTMLFormElement, body: FormData, onProgress: (share: number) => void): Promise<XMLHttpRequest> {
  // fetch cannot report the progress of an upload.
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("POST", form.action);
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
  if (new URL(answer.responseURL).pathname === "/login") {
    return "Your login has ended. Log in again in another tab, and then reload this page.";
  }
  const said = answer.responseXML?.querySelector("[role=alert]")?.textContent;
  return said || `The server refused the job: ${answer.status} ${answer.statusText}.`;
}

export function enhanceSubmitForm(form: HTMLFormElement): void {
  const picker = form.querySelector<HTMLInputElement>("input[type=file]");
  const list = form.querySelector(".chosen");
  const alert = form.querySelector("[role=alert]");
  const progress = form.querySelector("progress");
  const button = form.querySelector<HTMLButtonElement>("button.primary");
  if (!picker || !list || !alert || !progress || !button) return;
  const files = new Map<string, File>();

  let drawn = Promise.resolve();
  const draw = async (): Promise<void> => {
    const main = await likeliestMain([...files.values()]).catch(() => undefined);
    const item = (file: File) =>
      drawFile(file, files.size > 1 ? file === main : null, () => change(() => files.delete(file.name)));
    list.replaceChildren(...[...files.values()].map(item));
  };
  const change = (edit: () => void): void => {
    edit();
    alert.textContent = "";
    drawn = drawn.then(draw);
  };
  const add = (added: FileList | null | undefined): void =>
    change(() => {
      for (const file of added ?? []) files.set(file.name, file);
    });

  picker.addEventListener("change", () => {
    add(picker.files);
    picker.value = "";
  });
  // The whole page takes a drop, since a miss would otherwise open the file in its place.
  document.addEventListener("dragover", (event) => {
    event.preventDefault();
    form.classList.add("dragging");
  });
  document.addEventListener("dragleave", () => form.classList.remove("dragging"));
  document.addEventListener("drop", (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    form.classList.remove("dragging");
    if ([...event.dataTransfer.items].some((item) => item.webkitGetAsEntry()?.isDirectory)) {
      alert.textContent = "That is a folder. Open it, and drop the files in it.";
    } else {
      add(event.dataTransfer.files);
    }
  });

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const limit = Number(form.dataset.uploadLimit);
    if ([...files.values()].reduce((total, file) => total + file.size, 0) > limit) {
      alert.textContent = `The upload is larger than the limit of ${limit / 2 ** 20} MiB. Send less.`;
      return;
    }
    button.disabled = true;
    await drawn;
    const body = new FormData(form);
    for (const file of files.values()) body.append("file", file);
    const answer = await send(form, body, (share) => Object.assign(progress, { hidden: share >= 1, value: share }));
    button.disabled = false;
    progress.hidden = true;
    if (/\/jobs\/\d+$/.test(answer.responseURL)) location.assign(answer.responseURL);
    else alert.textContent = refusal(answer);
  });
}
