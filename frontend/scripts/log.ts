// The output panel. It keeps every line, and draws the start and the end of those that are chosen.

import Anser from "anser";
import { type Line, Lines, type Output } from "./lines.ts";
import { listen } from "./socket.ts";

const HEAD_LINES = 500;
const TAIL_LINES = 2000;
const LINE_CHARS = 10_000;
const RANKS_OFFERED = 1024;
const RANK_COLOURS = 6;

type Frame = ({ type: "output" } & Output) | { type: "job"; job: { finished_at: string | null } };

function span(className: string, text: string): HTMLElement {
  return Object.assign(document.createElement("span"), { className, textContent: text });
}

/** Everything from the job goes in as text. Only colours are taken from its escape codes. */
function drawLine({ source, text }: Line): HTMLElement {
  const row = document.createElement("div");
  row.className = `line ${source.phase} ${source.stream}`;
  row.classList.toggle("launcher", source.rank === null && source.stream === "stderr");
  const label = source.rank ?? (source.phase === "build" ? "build" : "");
  const tag = span(source.rank === null ? "tag" : `tag rank-${source.rank % RANK_COLOURS}`, "");
  // Drawn by the style sheet, so that copying the output leaves it out.
  tag.dataset.label = String(label);
  tag.title = source.rank === null ? source.node : `Rank ${source.rank} on ${source.node}`;

  // A progress bar redraws its line after a carriage return.
  const trimmed = text.endsWith("\r") ? text.slice(0, -1) : text;
  const shown = trimmed.slice(trimmed.lastIndexOf("\r") + 1);
  const body = span("text", "");
  for (const piece of Anser.ansiToJson(shown.slice(0, LINE_CHARS), { use_classes: true, remove_empty: true })) {
    const colour = piece.fg?.replace("bright-", "");
    body.append(colour ? span(colour, piece.content) : piece.content);
  }
  if (shown.length > LINE_CHARS) body.append(span("muted", " … the rest is in the plain text"));
  row.append(tag, body);
  return row;
}

class LogView {
  private chosen: Line[] = [];
  private considered = 0;
  private rank: number | null = null;
  private rows = new Map<Line, HTMLElement>();
  private readonly gap = Object.assign(document.createElement("div"), { className: "gap" });
  private readonly lines = new Lines();
  private isDue = false;

  constructor(private readonly panel: HTMLElement) {}

  add(output: Output): void {
    const longer = this.lines.add(output);
    const row = longer && this.rows.get(longer);
    if (longer && row) row.replaceChildren(...drawLine(longer).childNodes);
    if (this.isDue) return;
    this.isDue = true;
    requestAnimationFrame(() => this.draw());
  }

  choose(rank: number | null): void {
    this.rank = rank;
    this.chosen = [];
    this.considered = 0;
    this.draw();
  }

  private draw(): void {
    this.isDue = false;
    const { panel, chosen } = this;
    for (const line of this.lines.all.slice(this.considered)) {
      if (this.rank === null || line.source.rank === this.rank) chosen.push(line);
    }
    this.considered = this.lines.all.length;
    const follows = panel.scrollHeight - panel.scrollTop - panel.clientHeight < 24;

    const hidden = Math.max(0, chosen.length - HEAD_LINES - TAIL_LINES);
    const shown = [...chosen.slice(0, HEAD_LINES), ...chosen.slice(HEAD_LINES + hidden)];
    const rows = new Map(shown.map((line) => [line, this.rows.get(line) ?? drawLine(line)]));
    for (const [line, row] of this.rows) if (!rows.has(line)) row.remove();
    this.rows = rows;

    const wanted = [...rows.values()];
    this.gap.textContent = `${hidden.toLocaleString()} lines are not shown here. They are in the plain text.`;
    if (hidden > 0) wanted.splice(HEAD_LINES, 0, this.gap);
    else this.gap.remove();
    // Rows that are already in place are left alone, and with them the selection.
    let next = panel.firstChild;
    for (const row of wanted) {
      if (row === next) next = next.nextSibling;
      else panel.insertBefore(row, next);
    }
    if (follows) panel.scrollTop = panel.scrollHeight;
  }
}

export function showLog(section: HTMLElement): void {
  const panel = section.querySelector<HTMLElement>(".log");
  const choice = section.querySelector("select");
  if (!panel || !choice) return;
  const view = new LogView(panel);

  for (let rank = 0; rank < Math.min(Number(section.dataset.ranks), RANKS_OFFERED); rank++) {
    choice.add(new Option(`rank ${rank}`, String(rank)));
  }
  const choose = (): void => {
    view.choose(choice.value ? Number(choice.value) : null);
    history.replaceState(null, "", choice.value ? `?rank=${choice.value}` : location.pathname);
  };
  choice.addEventListener("change", choose);
  choice.value = new URLSearchParams(location.search).get("rank") ?? "";
  choice.selectedIndex = Math.max(choice.selectedIndex, 0);
  choose();

  let offset = 0;
  listen(
    () => `${section.dataset.log}?offset=${offset}`,
    (text) => {
      const frame: Frame = JSON.parse(text);
      if (frame.type === "output") {
        offset = frame.offset;
        view.add(frame);
      } else if (frame.job.finished_at) {
        panel.dataset.empty = "Nothing was printed.";
      }
    },
  );
}
