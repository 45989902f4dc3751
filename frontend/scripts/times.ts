// Shows the server's UTC times in the viewer's own zone, and tells forms which that is.

const today = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const otherDay = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const briefToday = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const briefOtherDay = new Intl.DateTimeFormat(undefined, {
  weekday: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

export function localiseTimes(root: ParentNode): void {
  for (const element of root.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    const isToday = time.toDateString() === new Date().toDateString();
    const [near, far] = "brief" in element.dataset ? [briefToday, briefOtherDay] : [today, otherDay];
    element.textContent = (isToday ? near : far).format(time);
    element.title = time.toString();
  }
  for (const input of root.querySelectorAll<HTMLInputElement>("input[name=time_zone]")) {
    input.defaultValue ||= today.resolvedOptions().timeZone;
  }
}
