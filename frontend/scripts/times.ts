// Shows the server's UTC times in the viewer's own zone, and tells forms which that is.

import { withRoot } from "./dom.ts";

const timeFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const dateAndTimeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const shortTimeFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const dayFormat = new Intl.DateTimeFormat(undefined, { weekday: "short", month: "short", day: "numeric" });

/** A label on an axis names its day, on a line of its own, only where the day changes. */
function axisLabel(element: HTMLTimeElement, time: Date): string {
  const before = element.previousElementSibling?.getAttribute("datetime");
  const isSameDay = before && dayFormat.format(new Date(before)) === dayFormat.format(time);
  return `${isSameDay ? "" : dayFormat.format(time)}\n${shortTimeFormat.format(time)}`;
}

/** These elements hold the server's messages. A job's own output and files are left as they are. */
const MESSAGE_SELECTOR = "[role=alert], [data-times], .note, .verdict, .history, .refused";
const INSTANT = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z/g;

export const withLocalTimes = (sentence: string): string =>
  sentence.replace(INSTANT, (instant) => dateAndTimeFormat.format(new Date(instant)));

/** Lets the server show days in the viewer's zone, on a page that is reached by a link. */
export function rememberZone(): void {
  const zone = timeFormat.resolvedOptions().timeZone;
  // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API is not offered over plain HTTP.
  document.cookie = `skep_zone=${zone}; path=${withRoot("/")}; max-age=31536000; samesite=lax`;
}

export function localiseTimes(root: ParentNode): void {
  for (const message of root.querySelectorAll(MESSAGE_SELECTOR)) localiseMessage(message);
  for (const element of root.querySelectorAll("time")) localiseTimeElement(element);
  for (const input of root.querySelectorAll<HTMLInputElement>("input[name=time_zone]")) {
    input.defaultValue ||= timeFormat.resolvedOptions().timeZone;
  }
}

function localiseMessage(message: Element): void {
  const texts = document.createTreeWalker(message, NodeFilter.SHOW_TEXT);
  for (let text = texts.nextNode(); text; text = texts.nextNode()) {
    if (text.nodeValue?.match(INSTANT)) text.nodeValue = withLocalTimes(text.nodeValue);
  }
}

function localiseTimeElement(element: HTMLTimeElement): void {
  const time = new Date(element.dateTime);
  element.textContent = element.closest(".marks") ? axisLabel(element, time) : formatTime(time);
  element.title = time.toString();
}

/** Leaves out the date if it is today's. */
export function formatTime(time: Date): string {
  const isToday = time.toDateString() === new Date().toDateString();
  return (isToday ? timeFormat : dateAndTimeFormat).format(time);
}
