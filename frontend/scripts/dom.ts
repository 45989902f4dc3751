// Small helpers that most scripts need.

/** Returns an element that the server's template is known to have. */
export function findElement<T extends HTMLElement = HTMLElement>(root: ParentNode, selector: string): T {
  const found = root.querySelector<T>(selector);
  if (!found) throw new Error(`The page has no ${selector}.`);
  return found;
}

export function createElement<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[K] {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

export function createButton(text: string, onClick: () => void, className = "plain"): HTMLButtonElement {
  const button = createElement("button", className, text);
  button.type = "button";
  button.addEventListener("click", onClick);
  return button;
}

/** Turns a path within the portal into a path on its host. Behind a proxy, the portal may be at a path like `/skep`. */
export function withRoot(path: string): string {
  return (document.documentElement.dataset.root ?? "") + path;
}

export function queryParameter(name: string): string {
  return new URLSearchParams(location.search).get(name) ?? "";
}

/** Changes these parameters of the page's address, and no others. An empty value removes its parameter. */
export function setQueryParameters(values: Record<string, string>): void {
  const address = new URL(location.href);
  for (const [name, value] of Object.entries(values)) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  history.replaceState(null, "", address);
}
