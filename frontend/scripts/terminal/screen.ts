// Sets up xterm.js: its colours, its size and its keys.
//
// What a terminal shows is written by programs that cannot be trusted. So it gets no addon that
// reaches the clipboard, and its links are plain text.

import { FitAddon } from "@xterm/addon-fit";
import { type ITheme, Terminal } from "@xterm/xterm";
import { createElement } from "../dom.ts";

const SCROLLBACK_LINES = 10_000;
const HYPERLINK_SEQUENCE = 8;
/** Programs choose colours without knowing the background, so those are adjusted to WCAG's AA level. */
const MIN_CONTRAST = 4.6;
const IS_APPLE = /Mac|iPhone|iPad/.test(navigator.platform);

/** Returns the page's colours as they are in the present scheme. */
function pageTheme(): ITheme {
  const probe = document.body.appendChild(createElement("span", ""));
  const colour = (name: string): string => {
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe).color;
  };
  const theme = {
    background: colour("card"),
    foreground: colour("text"),
    cursor: colour("text"),
    cursorAccent: colour("card"),
    selectionBackground: colour("blue").replace("rgb", "rgba").replace(")", ", 0.3)"),
    red: colour("red"),
    green: colour("green"),
    yellow: colour("link"),
    blue: colour("blue"),
    magenta: colour("purple"),
    cyan: colour("teal"),
  };
  probe.remove();
  const { red, green, yellow, blue, magenta, cyan } = theme;
  return {
    ...theme,
    brightRed: red,
    brightGreen: green,
    brightYellow: yellow,
    brightBlue: blue,
    brightMagenta: magenta,
    brightCyan: cyan,
  };
}

export function createScreen(holder: HTMLElement): Terminal {
  const screen = new Terminal({
    fontFamily: getComputedStyle(holder).getPropertyValue("--mono"),
    fontSize: 14,
    scrollback: SCROLLBACK_LINES,
    minimumContrastRatio: MIN_CONTRAST,
    theme: pageTheme(),
  });
  screen.parser.registerOscHandler(HYPERLINK_SEQUENCE, () => true);
  screen.attachCustomKeyEventHandler(keyFilter(screen));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    screen.options.theme = pageTheme();
  });

  const fitter = new FitAddon();
  screen.loadAddon(fitter);
  screen.open(holder);
  fitter.fit();
  new ResizeObserver(() => {
    // A closed pane has no size, and the shell should not hear of that.
    if (holder.clientHeight > 0) fitter.fit();
  }).observe(holder);
  return screen;
}

/** Returns a function that says whether a key is for the shell. Other keys are left to the browser and the page. */
function keyFilter(screen: Terminal): (event: KeyboardEvent) => boolean {
  let followsEscape = false;
  return (event) => {
    if (event.type !== "keydown" || event.key === "Shift") return true;
    const leaves = followsEscape && event.key === "Tab";
    followsEscape = event.key === "Escape";
    if (leaves) return false;
    if (!event.ctrlKey || event.altKey) return true;

    const key = event.key.toLowerCase();
    // In the editor, people press Ctrl+S out of habit, and it would freeze the terminal's output.
    if (["s", "enter"].includes(key) && screen.element?.closest("#workbench")) return false;
    if (IS_APPLE) return true;
    if (key === "c" && (event.shiftKey || screen.hasSelection())) {
      event.preventDefault();
      copySelection(screen);
      return false;
    }
    return key !== "v";
  };
}

/** The selection is cleared, so that the next Ctrl+C interrupts the program. */
function copySelection(screen: Terminal): void {
  // Unlike navigator.clipboard, this also works over plain HTTP.
  document.execCommand("copy");
  screen.clearSelection();
}
