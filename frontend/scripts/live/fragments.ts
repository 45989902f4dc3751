// Merges fragments that the server pushes into the page, keeping focus, selection and scroll.

import { Idiomorph } from "idiomorph";
import { localiseTimes } from "../times.ts";
import { listen } from "./socket.ts";

/** What the user has opened, ticked or begun to type is not the server's to take back. */
const callbacks = {
  beforeAttributeUpdated: (name: string): boolean => name !== "open" && name !== "checked",
  beforeNodeMorphed: (stale: Node): boolean =>
    !(stale instanceof HTMLFormElement && stale.closest("details[open], [data-keep]")),
};

/** Each top-level element of a fragment replaces the page's element with the same id. Returns a way to stop. */
export function keepFresh(path: string, afterwards?: () => void): () => void {
  return listen(
    () => path,
    (html) => {
      const template = document.createElement("template");
      template.innerHTML = html;
      localiseTimes(template.content);
      for (const fresh of [...template.content.children]) {
        const stale = document.getElementById(fresh.id);
        if (stale) Idiomorph.morph(stale, fresh, { callbacks });
      }
      afterwards?.();
    },
  );
}
