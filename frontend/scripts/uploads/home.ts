// Uploads files and folders to the home folder.

import { part } from "../dom.ts";
import { homeFile, isRefusal, request } from "../requests.ts";
import { type Choice, describeLeftOut, modifiedAt, onDrop, pick, showLeftOut } from "./items.ts";

const AT_ONCE = 4;
const LEFT_OUT_KEY = "left-out";

/** Asks once whether files that are there may be replaced. It stops at the first refusal. */
export async function uploadHome(folder: string, choices: Choice[], onProgress: (part: number) => void): Promise<void> {
  const pathsOf = ({ name, isFolder, files }: Choice) =>
    [...files].map(([path, file]) => ({ path: [folder, isFolder ? name : "", path].filter(Boolean).join("/"), file }));
  const waiting = choices.flatMap(pathsOf);
  showLeftOut(describeLeftOut(choices));
  // Even an empty file takes a while.
  const weight = (bytes: number): number => bytes + 50_000;
  const total = waiting.reduce((sum, { file }) => sum + weight(file.size), 0);
  let [done, replaces]: [number, boolean | undefined] = [0, undefined];
  const send = async ({ path, file }: (typeof waiting)[number]): Promise<void> => {
    let counted = 0;
    const count = (bytes: number): void => {
      done += bytes - counted;
      counted = bytes;
      onProgress(done / total);
    };
    const put = (headers: Record<string, string>) =>
      request("PUT", `${homeFile(path)}?modified_at=${modifiedAt(file)}`, { body: file, headers, onProgress: count });
    await put(replaces ? {} : { "If-None-Match": "*" }).catch((error) => {
      if (!isRefusal(error, "changed")) throw error;
      replaces ??= confirm(`There is another "${path}". Replace it, and any others that are in the way?`);
      return replaces ? put({}) : undefined;
    });
    count(weight(file.size));
  };
  const work = async (): Promise<void> => {
    for (let next = waiting.shift(); next; next = waiting.shift()) {
      await send(next).catch((error: Error) => {
        waiting.length = 0;
        throw new Error(`"${next?.path}" was not uploaded. ${error.message}`);
      });
    }
  };
  const failure = (await Promise.allSettled(Array.from({ length: AT_ONCE }, work))).find(
    (it) => it.status === "rejected",
  );
  if (failure) throw failure.reason;
}

export function enhanceFileManager(toolbar: HTMLElement): void {
  const [status, alert] = [part(document, "#uploading"), part(document, "[role=alert]")];
  const complain = (error: Error): void => alert.replaceChildren(error.message);
  const stay = (event: Event): void => event.preventDefault();
  // The page is loaded anew after an upload, and is then still to say what was left out.
  showLeftOut(sessionStorage.getItem(LEFT_OUT_KEY) ?? "");
  sessionStorage.removeItem(LEFT_OUT_KEY);
  let uploads = Promise.resolve();
  let open = 0;
  const upload = (choices: Choice[]): void => {
    const run = async (): Promise<void> => {
      status.hidden = false;
      if (describeLeftOut(choices)) sessionStorage.setItem(LEFT_OUT_KEY, describeLeftOut(choices));
      part(status, "span").textContent = `Uploading ${choices.map((choice) => choice.name).join(", ")}`;
      const bar = part<HTMLProgressElement>(status, "progress");
      await uploadHome(toolbar.dataset.uploadTo ?? "", choices, (value) => Object.assign(bar, { value })).catch(
        complain,
      );
      if (--open > 0) return;
      removeEventListener("beforeunload", stay);
      status.hidden = true;
      if (!alert.textContent) location.assign(location.href);
      else alert.append(" Reload the page to see the files that did arrive.");
    };
    if (open++ === 0) alert.replaceChildren();
    addEventListener("beforeunload", stay);
    uploads = uploads.then(run);
  };
  for (const picker of toolbar.querySelectorAll<HTMLElement>("[data-pick]")) {
    picker.addEventListener("click", () => pick(picker.dataset.pick === "folder", upload));
  }
  onDrop(upload, complain);
}
