// Shows the server's UTC times in the viewer's own zone, and tells forms which that is.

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

export function localiseTimes(root: ParentNode): void {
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
