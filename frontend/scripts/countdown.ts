// Counts down the time that a running job has left.

/** The server gives whole seconds, a moment late. So only a larger difference means a new limit. */
const TOLERANCE_MS = 2000;
const TICK_MS = 250;
const WARNING_S = 60;

interface Countdown {
  /** The attribute from which `endsAt` was last checked. A live update changes it. */
  given: string;
  endsAt: number;
}

const countdowns = new WeakMap<HTMLElement, Countdown>();

/** Keeps every countdown on the page going, including those that a live update brings later. */
export function runCountdowns(): void {
  const showAll = (): void => {
    for (const element of document.querySelectorAll<HTMLElement>("[data-countdown]")) show(element);
  };
  showAll();
  setInterval(showAll, TICK_MS);
}

/** The server says how much is left, and not when that ends, since the viewer's clock may be wrong. */
function endOf(element: HTMLElement): number {
  const given = element.dataset.countdown ?? "0";
  const known = countdowns.get(element);
  if (known?.given === given) return known.endsAt;

  const fresh = Date.now() + Number(given) * 1000;
  const endsAt = known && Math.abs(fresh - known.endsAt) < TOLERANCE_MS ? known.endsAt : fresh;
  countdowns.set(element, { given, endsAt });
  return endsAt;
}

function show(element: HTMLElement): void {
  const timer = element.querySelector("[role=timer]");
  if (!timer) return;

  const seconds = Math.max(0, Math.ceil((endOf(element) - Date.now()) / 1000));
  const twoDigits = (count: number): string => String(Math.floor(count) % 60).padStart(2, "0");
  const text = `${Math.floor(seconds / 3600)}:${twoDigits(seconds / 60)}:${twoDigits(seconds)}`;
  if (timer.textContent !== text) timer.textContent = text;
  timer.classList.toggle("ending", seconds <= WARNING_S);
}
