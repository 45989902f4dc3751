// Shows the server's UTC times in the viewer's own zone, and tells forms which that is.

import { rooted } from "./dom.ts";

const today = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const otherDay = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const day = new Intl.DateTimeFormat(undefined, { weekday: "short", month: "short", day: "numeric" });

/** A mark on an axis names its day, on a line of its own, only where that changes. */
function mark(element: HTMLTimeElement, time: Date): string {
  const before = element.previousElementSibling?.getAttribute("datetime");
  const isSameDay = before && day.format(new Date(before)) === day.format(time);
  return `${isSameDay ? "" : day.format(time)}\n${clock.format(time)}`;
}

/** Where the server's sentences are shown. A job's own output and files are left as they are. */
const SENTENCES = "[role=alert], [data-times], .note, .verdict, .history, .refused";
const INSTANT = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z/g;

export const withLocalTimes = (sentence: string): string =>
  sentence.replace(INSTANT, (instant) => otherDay.format(new Date(instant)));

/** Lets the server show days in the viewer's zone, on a page that is reached by a link. */
export function rememberZone(): void {
  const zone = today.resolvedOptions().timeZone;
  // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API is not offered over plain HTTP.
  document.cookie = `skep_zone=${zone}; path=${rooted("/")}; max-age=31536000; samesite=lax`;
}

export function localiseTimes(root: ParentNode): void {
  for (const element of root.querySelectorAll(SENTENCES)) {
    const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    for (let text = texts.nextNode(); text; text = texts.nextNode()) {
      if (text.nodeValue?.match(INSTANT)) text.nodeValue = withLocalTimes(text.nodeValue);
    }
  }
  for (const element of root.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    const isToday = time.toDateString() === new Date().toDateString();
    element.textContent = element.closest(".marks") ? mark(element, time) : (isToday ? today : otherDay).format(time);
    element.title = time.toString();
  }
  for (const input of root.querySelectorAll<HTMLInputElement>("input[name=time_zone]")) {
    input.defaultValue ||= today.resolvedOptions().timeZone;
  }
}
