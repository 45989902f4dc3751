// Small things that most scripts need.

/** An element that the server's template is known to have. */
export function part<T extends HTMLElement = HTMLElement>(root: ParentNode, selector: string): T {
  const found = root.querySelector<T>(selector);
  if (!found) throw new Error(`The page has no ${selector}.`);
  return found;
}

export function make<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[K] {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

export function button(text: string, onClick: () => void, className = "plain"): HTMLButtonElement {
  const made = Object.assign(make("button", className, text), { type: "button" });
  made.addEventListener("click", onClick);
  return made;
}

/** A path of the portal's, which may be beneath another behind a proxy. */
export const rooted = (path: string): string => (document.documentElement.dataset.root ?? "") + path;

export const inAddress = (name: string): string => new URLSearchParams(location.search).get(name) ?? "";

/** Changes these parts of the page's address, and no others. An empty value takes one away. */
export function putInAddress(values: Record<string, string>): void {
  const address = new URL(location.href);
  for (const [name, value] of Object.entries(values)) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  history.replaceState(null, "", address);
}
