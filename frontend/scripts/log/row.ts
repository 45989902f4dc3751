// Draws one line. Everything from the job goes in as text. Only colours are taken from its escape codes.

import Anser from "anser";
import { createElement } from "../dom.ts";
import type { FilteredLines, Source } from "./lines.ts";

const MAX_LINE_CHARS = 10_000;
const RANK_COLOURS = 6;

export function drawRow({ lines, pattern }: FilteredLines, line: number): HTMLElement {
  const source = lines.sources[line];
  if (!source) return createElement("div", "line");

  // The number and the tag are drawn by the style sheet, so that copying the output leaves them out.
  const row = createElement("div", `line ${source.phase} ${source.stream}`);
  row.append(drawLineNumber(line + 1), drawTag(source), drawText(lines.texts[line] ?? "", pattern));
  row.classList.toggle("launcher", source.rank === null && source.stream === "stderr");
  return row;
}

function drawLineNumber(number: number): HTMLElement {
  const link = createElement("a", "place");
  link.href = `#L${number}`;
  link.tabIndex = -1;
  link.ariaLabel = `Line ${number}`;
  link.dataset.label = String(number);
  return link;
}

function drawTag({ rank, phase, node, stream }: Source): HTMLElement {
  const tag = createElement("span", "tag");
  if (stream === "stdin") {
    tag.dataset.label = "typed";
  } else if (rank === null) {
    tag.dataset.label = phase === "build" ? "build" : "";
    tag.title = node;
  } else {
    tag.classList.add(`rank-${rank % RANK_COLOURS}`);
    tag.dataset.label = String(rank);
    tag.title = `Rank ${rank} on ${node}`;
  }
  return tag;
}

function drawText(text: string, pattern?: RegExp): HTMLElement {
  // A progress bar redraws its line after a carriage return.
  const trimmed = text.endsWith("\r") ? text.slice(0, -1) : text;
  const shown = trimmed.slice(trimmed.lastIndexOf("\r") + 1);

  const body = createElement("span", "text");
  const runs = Anser.ansiToJson(shown.slice(0, MAX_LINE_CHARS), { use_classes: true, remove_empty: true });
  for (const { content, fg } of runs) {
    const pieces = pattern ? highlight(content, pattern) : [content];
    if (fg) body.append(createElement("span", fg.replace("bright-", ""), ...pieces));
    else body.append(...pieces);
  }
  if (shown.length > MAX_LINE_CHARS) body.append(createElement("span", "muted", " … the rest is in the download"));
  return body;
}

/** The pattern has one group, so splitting by it puts the matches at the odd indexes. */
function highlight(text: string, pattern: RegExp): (Node | string)[] {
  return text.split(pattern).map((piece, index) => (index % 2 ? createElement("mark", "", piece) : piece));
}
