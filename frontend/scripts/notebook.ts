// Goes on from a job's page to its notebook, for somebody who has just started one.

import { queryParameter, setQueryParameters } from "./dom.ts";

/** The job's page has the link only while the job runs, so this is called after every live update. */
export function openNotebookIfAwaited(): void {
  const link = document.querySelector<HTMLAnchorElement>("#open-notebook");
  if (!link || queryParameter("open") !== "notebook") return;

  // The way back from the notebook leads to this page, and must not lead on again.
  setQueryParameters({ open: "" });
  location.assign(link.href);
}
