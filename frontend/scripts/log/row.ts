// Draws one line. Everything from the job goes in as text. Only colours are taken from its escape codes.

import Anser from "anser";
import { make } from "../dom.ts";
import type { Selection } from "./lines.ts";

const LINE_CHARS = 10_000;
const RANK_COLOURS = 6;

export function drawRow({ lines, pattern }: Selection, line: number): HTMLElement {
  const [source, text] = [lines.sources[line], lines.texts[line] ?? ""];
  if (!source) return make("div", "line");
  // Its number and its tag are drawn by the style sheet, so that copying the output leaves them out.
  const link = Object.assign(make("a", "place"), {
    href: `#L${line + 1}`,
    tabIndex: -1,
    ariaLabel: `Line ${line + 1}`,
  });
  link.dataset.label = String(line + 1);
  const tag = make("span", source.rank === null ? "tag" : `tag rank-${source.rank % RANK_COLOURS}`);
  tag.dataset.label = String(source.rank ?? (source.phase === "build" ? "build" : ""));
  tag.title = source.rank === null ? source.node : `Rank ${source.rank} on ${source.node}`;

  // A progress bar redraws its line after a carriage return.
  const trimmed = text.endsWith("\r") ? text.slice(0, -1) : text;
  const shown = trimmed.slice(trimmed.lastIndexOf("\r") + 1);
  const body = make("span", "text");
  for (const { content, fg } of Anser.ansiToJson(shown.slice(0, LINE_CHARS), {
    use_classes: true,
    remove_empty: true,
  })) {
    const pieces = pattern
      ? content.split(pattern).map((piece, at) => (at % 2 ? make("mark", "", piece) : piece))
      : [content];
    body.append(...(fg ? [make("span", fg.replace("bright-", ""), ...pieces)] : pieces));
  }
  if (shown.length > LINE_CHARS) body.append(make("span", "muted", " … the rest is in the download"));
  const row = make("div", `line ${source.phase} ${source.stream}`, link, tag, body);
  row.classList.toggle("launcher", source.rank === null && source.stream === "stderr");
  return row;
}
