// CodeMirror, as Skep sets it up.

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

const LANGUAGES: [RegExp, () => Extension][] = [
  [/\.(c|h|cc|cpp|cxx|hpp|hh)$/i, cpp],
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

const tint = (colour: string, percent: number): string =>
  `color-mix(in srgb, var(--${colour}) ${percent}%, transparent)`;
const TONES = { error: "red", warning: "link" };

/** The page's own colours. Marks are drawn without the images that the content security policy would refuse. */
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
  ...Object.fromEntries(
    Object.entries(TONES).flatMap(([severity, tone]) => [
      [`.cm-lintRange-${severity}`, { backgroundImage: "none", textDecoration: `underline wavy var(--${tone})` }],
      [
        `.cm-lint-marker-${severity}`,
        { content: "normal", background: `var(--${tone})`, borderRadius: "50%", scale: "0.8" },
      ],
    ]),
  ),
});

/** A file's plugins may still have work under way when it is closed, so this state keeps the fields that they read. */
export const emptyState = (): EditorState =>
  EditorState.create({ extensions: [basicSetup, theme, EditorView.editable.of(false)] });

export function newState(path: string, text: string, onEdit: (state: EditorState) => void): EditorState {
  return EditorState.create({
    doc: text,
    extensions: [
      // Ctrl+Enter is the page's.
      Prec.highest(keymap.of([{ key: "Mod-Enter", run: () => true }])),
      LANGUAGES.find(([ending]) => ending.test(path))?.[1]() ?? [],
      indentUnit.of("    "),
      basicSetup,
      EditorView.lineWrapping,
      keymap.of([indentWithTab]),
      lintGutter(),
      syntaxHighlighting(colours),
      theme,
      EditorView.contentAttributes.of({ "aria-label": `The text of ${path}`, tabindex: "0" }),
      EditorView.updateListener.of((update) => update.docChanged && onEdit(update.state)),
    ],
  });
}

/** In a shadow root CodeMirror styles itself without a style element, which the content security policy would refuse. */
export function newView(holder: HTMLElement): EditorView {
  const root = holder.attachShadow({ mode: "open" });
  return new EditorView({ root, parent: root, extensions: EditorView.editable.of(false) });
}

/** The number of the marked line in the file as it is now, unless that line has been changed or cannot be told from others. */
function findLine(mark: Mark, text: Text): number | undefined {
  const plain = (line: string): string => line.slice(0, 1000).replace(/\s/g, "");
  const sought = mark.text === null ? undefined : plain(mark.text);
  const isMatch = (number: number): boolean => plain(text.line(number).text) === sought;
  if (text.lines === mark.lines_in_file && mark.line >= 1 && mark.line <= text.lines && isMatch(mark.line))
    return mark.line;

  const matches = Array.from({ length: text.lines }, (_, index) => index + 1).filter(isMatch);
  return matches.length === 1 ? matches[0] : undefined;
}

/** It reaches from its column, or from its line's first word, to the end of that line. */
export function diagnosticOf(mark: Mark, text: Text): Diagnostic | undefined {
  const number = findLine(mark, text);
  if (number === undefined) return undefined;
  const { column, severity, message } = mark;
  const line = text.line(number);
  const start = Math.max(0, line.text.search(/\S/));
  const skipped = column && column <= line.text.trimEnd().length && !line.text.includes("\t") ? column - 1 : start;
  return { from: line.from + skipped, to: line.to, severity, message };
}
