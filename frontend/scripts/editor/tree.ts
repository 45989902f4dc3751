// The list of a project's files.

import { button, make } from "../dom.ts";

const MOST_SHOWN = 1000;

/** `paths` are from the project's folder, in order. A folder that the user has closed stays closed. */
export function drawTree(list: HTMLElement, paths: string[], onOpen: (path: string) => void): void {
  const closed = new Set([...list.querySelectorAll<HTMLElement>("details:not([open])")].map((it) => it.dataset.path));
  const lists = new Map([["", list]]);
  const split = (path: string): [string, string] => [
    path.slice(0, Math.max(0, path.lastIndexOf("/"))),
    path.slice(path.lastIndexOf("/") + 1),
  ];
  const listOf = (folder: string): HTMLElement => {
    const known = lists.get(folder);
    if (known) return known;
    const [[parent, name], own] = [split(folder), make("ul", "")];
    const details = Object.assign(make("details", "", make("summary", "", name), own), { open: !closed.has(folder) });
    details.dataset.path = folder;
    listOf(parent).append(make("li", "", details));
    lists.set(folder, own);
    return own;
  };
  list.replaceChildren();
  for (const path of paths.slice(0, MOST_SHOWN)) {
    const [folder, name] = split(path);
    const item = button(name, () => onOpen(path));
    item.dataset.path = path;
    listOf(folder).append(make("li", "", item));
  }
  if (paths.length >= MOST_SHOWN) list.append(make("li", "muted", `Only the first ${MOST_SHOWN} are listed.`));
}
