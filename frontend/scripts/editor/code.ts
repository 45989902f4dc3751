// Sets up CodeMirror.

import { indentWithTab } from "@codemirror/commands";
import { cpp } from "@codemirror/lang-cpp";
import { python } from "@codemirror/lang-python";
import { HighlightStyle, indentUnit, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
import { cmake } from "@codemirror/legacy-modes/mode/cmake";
import { fortran } from "@codemirror/legacy-modes/mode/fortran";
import { shell } from "@codemirror/legacy-modes/mode/shell";
import { type Diagnostic, lintGutter } from "@codemirror/lint";
import { EditorState, type Extension, Prec, type Text } from "@codemirror/state";
import { EditorView, keymap } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { basicSetup } from "codemirror";
import { type Heat, heatGutter } from "./heat.ts";

/** An error or a warning that a job reported at a line of a file. */
export interface Mark {
  file: string;
  line: number;
  column: number | null;
  severity: "error" | "warning";
  message: string;
  /** The line's text and the file's length when the job ran. */
  text: string | null;
  lines_in_file: number;
}

/** A line that took this share of a job's computing. */
export interface HotLine extends Mark {
  share: number;
}

const LANGUAGES: [pattern: RegExp, load: () => Extension][] = [
  [/\.(c|h|cc|cpp|cxx|cu|cuh|hpp|hh)$/i, cpp],
  [/\.py$/i, python],
  [/\.(f|for|f77|f90|f95|f03|f08)$/i, () => [StreamLanguage.define(fortran), indentUnit.of("  ")]],
  [/(^|\/)CMakeLists\.txt$|\.cmake$/, () => StreamLanguage.define(cmake)],
  [/(^|\/)(gnu)?makefile$|\.mk$/i, () => [StreamLanguage.define(shell), indentUnit.of("\t")]],
  [/\.(sh|bash|pbs|slurm|sbatch)$/i, () => StreamLanguage.define(shell)],
];

const colours = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--purple)" },
  { tag: [tags.typeName, tags.standard(tags.variableName)], color: "var(--teal)" },
  { tag: [tags.string, tags.character], color: "var(--green)" },
  { tag: [tags.number, tags.bool, tags.null, tags.meta, tags.processingInstruction], color: "var(--link)" },
  { tag: [tags.function(tags.variableName), tags.function(tags.propertyName)], color: "var(--blue)" },
  { tag: tags.comment, color: "var(--muted)", fontStyle: "italic" },
]);

function languageOf(path: string): Extension {
  for (const [pattern, load] of LANGUAGES) {
    if (pattern.test(path)) return load();
  }
  return [];
}

const tint = (colour: string, percent: number): string =>
  `color-mix(in srgb, var(--${colour}) ${percent}%, transparent)`;

const underline = (colour: string) => ({ backgroundImage: "none", textDecoration: `underline wavy var(--${colour})` });
const dot = (colour: string) => ({
  content: "normal",
  background: `var(--${colour})`,
  borderRadius: "50%",
  scale: "0.8",
});

/**
 * The editor takes the page's own colours. Marks are drawn without the images that the content security policy would
 * refuse.
 */
const theme = EditorView.theme({
  "&": { height: "100%", color: "var(--text)", fontSize: "0.87rem" },
  "&.cm-focused": { outline: "2px solid var(--link)", outlineOffset: "-2px" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.5" },
  ".cm-gutters": { background: "var(--sunken)", color: "var(--muted)", borderColor: "var(--line)" },
  ".cm-activeLine, .cm-activeLineGutter": { background: tint("accent", 7) },
  ".cm-cursor": { borderColor: "var(--text)" },
  "&.cm-editor > .cm-scroller > .cm-selectionLayer .cm-selectionBackground": { background: tint("blue", 24) },
  ".cm-panels, .cm-tooltip, .cm-textfield, .cm-button, .cm-foldPlaceholder": {
    background: "var(--card)",
    color: "var(--text)",
    borderColor: "var(--edge)",
  },
  ".cm-tooltip-lint": { maxWidth: "32rem" },
  ".cm-lintRange-error": underline("red"),
  ".cm-lint-marker-error": dot("red"),
  ".cm-lintRange-warning": underline("link"),
  ".cm-lint-marker-warning": dot("link"),
});

/** A file's plugins may still have work under way when it is closed, so this state keeps the fields that they read. */
export const emptyState = (): EditorState =>
  EditorState.create({ extensions: [basicSetup, theme, EditorView.editable.of(false)] });

export function newState(path: string, text: string, onEdit: (state: EditorState) => void): EditorState {
  return EditorState.create({
    doc: text,
    extensions: [
      // The page handles Ctrl+Enter, so the editor must ignore it.
      Prec.highest(keymap.of([{ key: "Mod-Enter", run: () => true }])),
      languageOf(path),
      indentUnit.of("    "),
      basicSetup,
      EditorView.lineWrapping,
      keymap.of([indentWithTab]),
      lintGutter(),
      heatGutter,
      syntaxHighlighting(colours),
      theme,
      EditorView.contentAttributes.of({ "aria-label": `The text of ${path}`, tabindex: "0" }),
      EditorView.updateListener.of((update) => {
        if (update.docChanged) onEdit(update.state);
      }),
    ],
  });
}

/**
 * In a shadow root CodeMirror styles itself without a style element, which the content security policy would refuse.
 */
export function newView(holder: HTMLElement): EditorView {
  const root = holder.attachShadow({ mode: "open" });
  return new EditorView({ root, parent: root, extensions: EditorView.editable.of(false) });
}

/** Returns the number that the marked line has now, unless that line has been changed or cannot be told from others. */
function findLine(mark: Mark, text: Text): number | undefined {
  const withoutBlanks = (line: string): string => line.slice(0, 1000).replace(/\s/g, "");
  const original = mark.text === null ? undefined : withoutBlanks(mark.text);
  const isMatch = (number: number): boolean => withoutBlanks(text.line(number).text) === original;
  const mayBeUnmoved = text.lines === mark.lines_in_file && mark.line >= 1 && mark.line <= text.lines;
  if (mayBeUnmoved && isMatch(mark.line)) return mark.line;

  const matches = Array.from({ length: text.lines }, (_, index) => index + 1).filter(isMatch);
  return matches.length === 1 ? matches[0] : undefined;
}

export function heatOf(hotLine: HotLine, text: Text): Heat | undefined {
  const number = findLine(hotLine, text);
  if (number === undefined) return undefined;
  return { position: text.line(number).from, share: hotLine.share, message: hotLine.message };
}

/** The diagnostic reaches from the mark's column, or from its line's first word, to the end of that line. */
export function diagnosticOf(mark: Mark, text: Text): Diagnostic | undefined {
  const number = findLine(mark, text);
  if (number === undefined) return undefined;
  const { column, severity, message } = mark;
  const line = text.line(number);
  const indent = Math.max(0, line.text.search(/\S/));
  // Compilers differ in how many columns they count for a tab.
  const isColumnUsable = column && column <= line.text.trimEnd().length && !line.text.includes("\t");
  const skipped = isColumnUsable ? column - 1 : indent;
  return { from: line.from + skipped, to: line.to, severity, message };
}
