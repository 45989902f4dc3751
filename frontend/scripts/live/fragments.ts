// Merges fragments that the server pushes into the page, keeping focus, selection and scroll.

import { Idiomorph } from "idiomorph";
import { localiseTimes } from "../times.ts";
import { listen } from "./socket.ts";

/**
 * What the user has opened, ticked or begun to type is not the server's to take back, and nor is what a script drew.
 */
const callbacks = {
  beforeAttributeUpdated: (name: string): boolean => name !== "open" && name !== "checked",
  beforeNodeMorphed: (stale: Node): boolean => !isFormInUse(stale) && !isDrawnByScript(stale),
};

function isFormInUse(node: Node): boolean {
  return node instanceof HTMLFormElement && node.closest("details[open], [data-keep]") !== null;
}

function isDrawnByScript(node: Node): boolean {
  return node instanceof HTMLElement && "drawnByScript" in node.dataset;
}

/** Merges in each fragment that the server pushes at `path`. Returns a way to stop. */
export function followFragments(path: string, afterUpdate?: () => void): () => void {
  const onFragment = (html: string): void => {
    mergeFragment(html);
    afterUpdate?.();
  };
  return listen(() => path, onFragment);
}

/** Each top-level element of a fragment replaces the page's element with the same id. */
function mergeFragment(html: string): void {
  const template = document.createElement("template");
  template.innerHTML = html;
  for (const fresh of [...template.content.children]) mergeElement(fresh);
}

export function mergeElement(fresh: Element): void {
  const holder = document.createDocumentFragment();
  holder.append(fresh);
  localiseTimes(holder);
  const stale = document.getElementById(fresh.id);
  if (stale) Idiomorph.morph(stale, fresh, { callbacks });
}
