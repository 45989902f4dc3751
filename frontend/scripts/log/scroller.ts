// Shows any number of lines in a scrolling panel. While there are few, all are drawn and they wrap. When there are
// many, only those in view are drawn.

import { findElement } from "../dom.ts";
import type { FilteredLines } from "./lines.ts";
import { drawRow } from "./row.ts";

const MAX_WRAPPED_LINES = 1000;
/** This must match the line height in the style sheet. */
const ROW_PX = 20;
const SPARE_ROWS = 40;
/** Browsers cannot make an element much taller. Beyond it, a pixel of scrolling passes more than a pixel of rows. */
const MAX_HEIGHT_PX = 8_000_000;

export class Scroller {
  /** The line that a link or a search has led to. */
  private target?: number;
  /** When there are many lines, this is the position at the top of the view. It may have a fraction. */
  private top = 0;
  /** The scroll offset at which `draw` left the panel, which tells the user's scrolling from its own. */
  private scrolledTo = 0;
  /** The number of lines that the panel's height stands for. */
  private drawnCount = 0;
  private rows = new Map<number, HTMLElement>();
  private readonly holder: HTMLElement;
  /** Whether the panel stays at the newest line. */
  follows = true;

  constructor(
    private readonly panel: HTMLElement,
    private filtered: FilteredLines,
    onScroll: () => void,
  ) {
    this.holder = findElement(panel, ".rows");
    new ResizeObserver(onScroll).observe(panel);
    panel.addEventListener("scroll", () => {
      if (this.noticeScrolling()) onScroll();
    });
  }

  /** Takes account of any scrolling that the user has done, and returns whether there was any. */
  private noticeScrolling(): boolean {
    const { scrollTop, scrollHeight, clientHeight } = this.panel;
    if (scrollTop === this.scrolledTo) return false;
    this.scrolledTo = scrollTop;
    this.follows = scrollHeight - scrollTop - clientHeight < ROW_PX;
    const fractionScrolled = scrollTop / Math.max(1, scrollHeight - clientHeight);
    this.top = fractionScrolled * Math.max(0, this.drawnCount - clientHeight / ROW_PX);
    return true;
  }

  show(filtered: FilteredLines): void {
    this.filtered = filtered;
    this.rows.clear();
    this.holder.replaceChildren();
    this.scrolledTo = this.panel.scrollTop;
  }

  redraw(line: number): void {
    this.rows.get(line)?.replaceChildren(...drawRow(this.filtered, line).childNodes);
  }

  /** Brings the line at this position among those shown to the middle, and marks it. */
  goTo(position: number): void {
    this.noticeScrolling();
    this.target = this.filtered.shown[position];
    this.follows = false;
    this.top = Math.max(0, position - this.panel.clientHeight / ROW_PX / 2);
    this.draw();
    const row = this.rows.get(this.target ?? -1);
    if (row && this.filtered.shown.length <= MAX_WRAPPED_LINES)
      this.panel.scrollTop = row.offsetTop - this.panel.clientHeight / 2;
    this.scrolledTo = this.panel.scrollTop;
  }

  draw(): void {
    this.noticeScrolling();
    const { panel, holder } = this;
    const count = this.filtered.shown.length;
    const isMany = count > MAX_WRAPPED_LINES;
    this.drawnCount = count;
    panel.classList.toggle("many", isMany);
    holder.style.height = isMany ? `${Math.min(count * ROW_PX, MAX_HEIGHT_PX)}px` : "";
    if (isMany) this.drawRowsInView(count);
    else this.drawAllRows(count);
    this.scrolledTo = panel.scrollTop;
  }

  private drawRowsInView(count: number): void {
    const { panel, holder } = this;
    const inView = panel.clientHeight / ROW_PX;
    this.top = Math.min(this.follows ? count : this.top, count - inView);
    const scrollTop = (this.top / (count - inView)) * (panel.scrollHeight - panel.clientHeight);
    // Setting it needlessly would end a smooth scroll.
    if (Math.abs(scrollTop - panel.scrollTop) > 1) panel.scrollTop = scrollTop;

    // Spare rows are drawn above the view, but no more than fit between it and the top of the panel.
    const pixelsAbove = panel.scrollTop;
    const first = Math.max(0, Math.floor(this.top) - SPARE_ROWS, Math.ceil(this.top - pixelsAbove / ROW_PX - 0.01));
    holder.style.paddingTop = `${Math.max(0, pixelsAbove - (this.top - first) * ROW_PX)}px`;
    this.placeRows(first, Math.ceil(this.top + inView) + SPARE_ROWS);
  }

  private drawAllRows(count: number): void {
    const { panel, holder } = this;
    holder.style.paddingTop = "";
    this.placeRows(0, count);
    if (this.follows) panel.scrollTop = panel.scrollHeight;
  }

  /** Rows that are already in place are left alone, and with them the user's selection. */
  private placeRows(from: number, to: number): void {
    const wanted = this.filtered.shown.slice(from, to);
    const rows = new Map(wanted.map((line) => [line, this.rows.get(line) ?? drawRow(this.filtered, line)]));
    for (const [line, row] of this.rows) if (!rows.has(line)) row.remove();
    this.rows = rows;

    let next = this.holder.firstChild;
    for (const [line, row] of rows) {
      row.classList.toggle("target", line === this.target);
      if (row === next) next = next.nextSibling;
      else this.holder.insertBefore(row, next);
    }
  }
}
