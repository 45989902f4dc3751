// The bundle that every page loads. It adds to server-rendered pages what only a browser can do.

import { copyPreviousText } from "./clipboard.ts";
import { runCountdowns } from "./countdown.ts";
import { enhanceCommentForm } from "./courses/comments.ts";
import { enhanceFileBoxes } from "./courses/file-boxes.ts";
import { enhanceGiftBox } from "./courses/gift-box.ts";
import { AnswerSheet } from "./courses/quiz-answers.ts";
import { setQueryParameters } from "./dom.ts";
import { enhanceForms } from "./forms.ts";
import { drawGraphs, enhanceGraphs } from "./graphs/page.ts";
import { followFragments } from "./live/fragments.ts";
import { refreshListing } from "./live/polling.ts";
import { LogPanel } from "./log/panel.ts";
import { guardLogin } from "./login-guard.ts";
import { enhanceBackButton, markIfCurrent, openLinkedDetails } from "./navigation.ts";
import { openNotebookIfAwaited } from "./notebook.ts";
import { enhanceSelection, updateSelectionCounts } from "./selection.ts";
import { enhanceSubmitForm } from "./submit/form.ts";
import { localiseTimes, rememberZone } from "./times.ts";
import { enhanceFileManager } from "./uploads/file-manager.ts";

function enhanceAll<T extends HTMLElement>(selector: string, enhance: (element: T) => void): void {
  for (const element of document.querySelectorAll<T>(selector)) enhance(element);
}

function afterLiveUpdate(): void {
  updateSelectionCounts();
  drawGraphs();
  openNotebookIfAwaited();
}

guardLogin();
localiseTimes(document);
rememberZone();
// An action's confirmation is not shown again after a reload.
if (document.getElementById("done")) setQueryParameters({ done: "" });

enhanceGraphs();
runCountdowns();
enhanceAll("[data-live]", (region) => followFragments(region.dataset.live ?? "", afterLiveUpdate));
enhanceAll("[data-log]", (section) => new LogPanel(section).watch(section.dataset.log ?? ""));

enhanceAll("#submit", enhanceSubmitForm);
enhanceAll("[data-many]", enhanceSelection);
enhanceAll("[data-upload-to]", enhanceFileManager);
enhanceAll("[data-file-boxes]", enhanceFileBoxes);
enhanceAll("form#comment", enhanceCommentForm);
enhanceAll("[data-gift]", enhanceGiftBox);
enhanceAll<HTMLFormElement>("[data-answers]", (form) => new AnswerSheet(form));
enhanceAll("[data-copy]", (button) => button.addEventListener("click", () => copyPreviousText(button)));
if (document.querySelector("[data-refreshed]")) refreshListing(afterLiveUpdate);
enhanceForms();
enhanceAll("[data-back]", enhanceBackButton);
enhanceAll(".top nav a, .sections a:not([href^='?'])", markIfCurrent);
// Before the page has loaded, going on would take its place in the history.
addEventListener("load", () => setTimeout(openNotebookIfAwaited));
addEventListener("hashchange", openLinkedDetails);
openLinkedDetails();
