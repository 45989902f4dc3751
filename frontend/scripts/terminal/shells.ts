// The terminal of the user's shells: which of them is shown, their tabs, and opening and closing them.

import { createButton, createElement, findElement, queryParameter, setQueryParameters } from "../dom.ts";
import { isProblem, request, requestJson } from "../requests.ts";
import { Pane } from "./pane.ts";

const SHELLS_PATH = "/api/v1/shells";
const GONE = "This shell has ended.";

interface Shell {
  id: number;
  node: string;
  folder: string;
  environment: string | null;
  opened_at: string;
}

/** An id alone could name another shell after the server's data has been replaced. */
const identity = (shell: Shell): string => `${shell.id} ${shell.opened_at}`;

export class ShellTerminal {
  private readonly pane: Pane;
  /** New shells start in this folder. It is empty for the home folder. */
  private readonly folder: string;
  /** New shells have the software environment of this name, unless it is empty. */
  private readonly environment: string;
  /** The browser keeps the shell that was last shown for the folder under this key, so that visits do not pile up shells. */
  private readonly lastShellKey: string;
  private shells: Shell[] = [];
  private shown?: number;
  private isBusy = false;

  constructor(private readonly section: HTMLElement) {
    this.pane = new Pane(section);
    this.folder = section.dataset.folder ?? "";
    this.environment = section.dataset.environment ?? "";
    this.lastShellKey = `shell\n${section.dataset.user}\n${this.folder}\n${this.environment}`;
  }

  start(): void {
    findElement(this.section, "[data-new]").addEventListener("click", () => this.act(() => this.openNew()));
    findElement(this.section, "[data-close]").addEventListener("click", () => this.act(() => this.closeShown()));
    this.act(() => this.showFirst());
    // A pane of the editor takes the focus only when the user opens it.
    if (!("leavesFocus" in this.section.dataset)) this.pane.focus();
  }

  /** Runs one action at a time, so that a double click opens one shell. */
  private async act(action: () => Promise<void>): Promise<void> {
    if (this.isBusy) return;
    this.isBusy = true;
    const alert = findElement(this.section, "[role=alert]");
    alert.replaceChildren();
    try {
      await action();
    } catch (error) {
      alert.textContent = (error as Error).message;
      if (this.shown === undefined) this.showEnd("No shell is shown.");
    }
    this.isBusy = false;
  }

  private async showFirst(): Promise<void> {
    await this.list();
    const named = queryParameter("shell");
    const last = localStorage.getItem(this.lastShellKey);
    const shell = this.shells.find((shell) => (named ? String(shell.id) === named : identity(shell) === last));
    if (shell) this.show(shell);
    else if (named) this.showEnd(GONE);
    else this.show(await this.open());
  }

  private async list(): Promise<void> {
    this.shells = (await requestJson<{ items: Shell[] }>("GET", SHELLS_PATH)).items;
    this.drawTabs();
  }

  private async open(): Promise<Shell> {
    const body = JSON.stringify({ folder: this.folder || undefined, environment: this.environment || undefined });
    const shell = await requestJson<Shell>("POST", SHELLS_PATH, { body });
    this.shells.push(shell);
    localStorage.setItem(this.lastShellKey, identity(shell));
    return shell;
  }

  private async openNew(): Promise<void> {
    this.show(await this.open());
    this.pane.focus();
  }

  private async closeShown(): Promise<void> {
    const id = this.shown;
    if (id === undefined || !confirm("End this shell, and all that runs in it?")) return;
    await request("DELETE", `${SHELLS_PATH}/${id}`).catch((error) => {
      if (!isProblem(error, "not_found")) throw error;
    });
    this.forget(id, "You have closed this shell.");
    const other = this.shells.at(-1);
    if (other) this.show(other);
  }

  private show(shell: Shell): void {
    this.shown = shell.id;
    setQueryParameters({ shell: String(shell.id) });
    // Whoever asks for a certain folder or environment must not get a shell that has another.
    if (this.folder === "" && this.environment === "") localStorage.setItem(this.lastShellKey, identity(shell));
    this.drawTabs();

    const whyGone = async (): Promise<string | undefined> => {
      await this.list();
      return this.shells.some(({ id }) => id === shell.id) ? undefined : GONE;
    };
    const path = `${SHELLS_PATH}/${shell.id}/terminal`;
    this.pane.attach({ path, whyGone }, (message) => this.forget(shell.id, message));
  }

  private forget(id: number, message: string): void {
    this.shells = this.shells.filter((shell) => shell.id !== id);
    this.showEnd(message);
  }

  private showEnd(message: string): void {
    this.shown = undefined;
    // A reload then gives a prompt again.
    setQueryParameters({ shell: "" });
    this.drawTabs();
    const startAgain = createButton("Start a new shell", () => this.act(() => this.openNew()), "");
    this.pane.showEnd(message, startAgain);
  }

  private drawTabs(): void {
    findElement(this.section, ".shells").replaceChildren(...this.shells.map((shell) => this.drawTab(shell)));
    findElement(this.section, "[data-close]").hidden = this.shown === undefined;
  }

  private drawTab(shell: Shell): HTMLElement {
    const address = new URL(location.href);
    address.searchParams.set("shell", String(shell.id));
    const tab = createElement("a", "", `${shell.id}: ${shell.folder.split("/").at(-1)}`);
    tab.href = address.href;
    tab.title = `Started in ${shell.folder}, on ${shell.node}`;
    if (shell.environment) tab.append(` (${shell.environment})`);
    if (shell.id === this.shown) tab.ariaCurrent = "true";
    tab.addEventListener("click", (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      if (shell.id !== this.shown) this.show(shell);
      this.pane.focus();
    });
    return tab;
  }
}
