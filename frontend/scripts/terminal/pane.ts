// A screen, with the line that says how its connection is doing.

import type { Terminal } from "@xterm/xterm";
import { createButton, createElement, findElement, withRoot } from "../dom.ts";
import { Connection, type State, type Target } from "./connection.ts";
import { createScreen } from "./screen.ts";

const SCREEN_READER_KEY = "terminal-for-screen-reader";
/** Sent through the screen, this resets it only once all earlier output has been drawn. */
const RESET = "\u001bc";

export class Pane {
  private readonly screen: Terminal;
  private readonly status: HTMLElement;
  private connection?: Connection;

  constructor(private readonly section: HTMLElement) {
    this.status = findElement(section, "[role=status]");
    this.screen = createScreen(findElement(section, ".screen"));
    // Another window may have given the shell its own size meanwhile.
    this.screen.textarea?.addEventListener("focus", () => this.connection?.sendSize());
    this.offerScreenReaderMode(findElement(section, "[name=screen_reader]"));
  }

  /** Shows a terminal in place of any earlier one. `onEnd` gets a sentence on how it ended. */
  attach(target: Target, onEnd: (message: string) => void): void {
    this.detach();
    this.screen.write(RESET);
    const onState = (state: State): void =>
      state.kind === "ended" ? onEnd(state.message) : this.showState(state, () => this.attach(target, onEnd));
    const onOutput = () => this.section.dispatchEvent(new Event("output"));
    this.connection = new Connection(this.screen, target, onState, onOutput);
  }

  detach(): void {
    this.connection?.stop();
    this.connection = undefined;
  }

  focus(): void {
    this.screen.focus();
  }

  /** Says that there is no shell, and offers what to do about it. */
  showEnd(message: string, ...offers: HTMLElement[]): void {
    this.detach();
    this.say("ended", message, ...offers);
  }

  private showState({ kind }: State, attachAgain: () => void): void {
    if (kind === "logged out") {
      const link = createElement("a", "", "Log in again");
      link.href = withRoot("/login");
      link.target = "_blank";
      this.showEnd("Your login has ended.", link, createButton("Reconnect", attachAgain, ""));
    } else if (kind === "reconnecting") {
      this.say(kind, "The connection is cut, so what you type is not sent. Trying again…");
    } else {
      this.say(kind);
    }
  }

  private say(state: string, ...content: (Node | string)[]): void {
    const isRepeated = state === "reconnecting" && this.section.dataset.state === state;
    if (isRepeated) return;
    this.section.dataset.state = state;
    this.status.replaceChildren(...content);
  }

  /** That mode makes output slower, and keeps some ways of typing from working, so it is off by default. */
  private offerScreenReaderMode(checkbox: HTMLInputElement): void {
    checkbox.checked = localStorage.getItem(SCREEN_READER_KEY) === "true";
    this.screen.options.screenReaderMode = checkbox.checked;
    checkbox.addEventListener("change", () => {
      this.screen.options.screenReaderMode = checkbox.checked;
      localStorage.setItem(SCREEN_READER_KEY, String(checkbox.checked));
    });
  }
}
