// Draws the list of a project's files.

import { createButton, createElement } from "../dom.ts";

const MAX_SHOWN_FILES = 1000;

function splitPath(path: string): { parent: string; name: string } {
  const slash = path.lastIndexOf("/");
  return { parent: path.slice(0, Math.max(0, slash)), name: path.slice(slash + 1) };
}

/** `paths` start from the project's folder, and are sorted. A folder that the user has closed stays closed. */
export function drawTree(topList: HTMLElement, paths: string[], onOpen: (path: string) => void): void {
  const closedDetails = [...topList.querySelectorAll<HTMLElement>("details:not([open])")];
  const closedFolders = new Set(closedDetails.map((details) => details.dataset.path));

  const lists = new Map([["", topList]]);
  const listOf = (folder: string): HTMLElement => {
    const known = lists.get(folder);
    if (known) return known;

    const { parent, name } = splitPath(folder);
    const list = createElement("ul", "");
    const details = createElement("details", "", createElement("summary", "", name), list);
    details.open = !closedFolders.has(folder);
    details.dataset.path = folder;
    listOf(parent).append(createElement("li", "", details));
    lists.set(folder, list);
    return list;
  };

  const focusedPath = topList.querySelector<HTMLElement>("button:focus")?.dataset.path;
  const { scrollTop } = topList;
  topList.replaceChildren();
  for (const path of paths.slice(0, MAX_SHOWN_FILES)) {
    const { parent, name } = splitPath(path);
    const button = createButton(name, () => onOpen(path));
    button.dataset.path = path;
    listOf(parent).append(createElement("li", "", button));
    if (path === focusedPath) button.focus({ preventScroll: true });
  }
  topList.scrollTop = scrollTop;
  if (paths.length >= MAX_SHOWN_FILES) {
    topList.append(createElement("li", "muted", `Only the first ${MAX_SHOWN_FILES} are listed.`));
  }
}
