// Moving between and within pages.

import { withRoot } from "./dom.ts";

/** Marks a link of the navigation if it leads to this page, or to the section that this page is in. */
export function markIfCurrent(link: HTMLAnchorElement): void {
  const sectionPaths = link.dataset.covers?.split(" ") ?? [];
  const isInSection = sectionPaths.some((path) => location.pathname.startsWith(withRoot(path)));
  if (!isInSection && link.pathname !== location.pathname) return;

  link.setAttribute("aria-current", isInSection ? "true" : "page");
  // On a narrow screen the bar scrolls sideways.
  link.parentElement?.scrollTo({ left: link.offsetLeft - innerWidth / 2 });
}

export function enhanceBackButton(button: HTMLElement): void {
  button.hidden = history.length < 2;
  button.addEventListener("click", () => history.back());
}

/** Opens the collapsed section that the page's address points to. */
export function openLinkedDetails(): void {
  const linked = document.getElementById(location.hash.slice(1));
  if (linked instanceof HTMLDetailsElement) linked.open = true;
}
