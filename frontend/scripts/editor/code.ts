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

/** From its column, or its line's first word, to the end of that line. */
export function diagnosticOf({ line: number, column, severity, message }: Mark, text: Text): Diagnostic {
  const line = text.line(Math.min(Math.max(number, 1), text.lines));
  const start = Math.max(0, line.text.search(/\S/));
  const skipped = column && column <= line.text.trimEnd().length && !line.text.includes("\t") ? column - 1 : start;
  return { from: line.from + skipped, to: line.to, severity, message };
}
