// Shows any number of lines in a scrolling panel. A few are all drawn, and wrap. Of many, only those in view are.

import { part } from "../dom.ts";
import type { Selection } from "./lines.ts";
import { drawRow } from "./row.ts";

const FEW = 1000;
/** As in the style sheet. */
const ROW_PX = 20;
const SPARE_ROWS = 40;
/** Browsers cannot make an element much taller. Beyond it, a pixel of scrolling passes more than a pixel of rows. */
const MOST_PX = 8_000_000;

export class Scroller {
  /** The line that a link or a search has led to. */
  private target?: number;
  /** Of many lines, the place at the top of the view. It may have a fraction. */
  private top = 0;
  /** Where `draw` left the panel, to tell the user's scrolling from its own. */
  private scrolledTo = 0;
  /** How many lines the panel's height stands for. */
  private drawnCount = 0;
  private rows = new Map<number, HTMLElement>();
  private readonly holder: HTMLElement;
  follows = true;

  constructor(
    private readonly panel: HTMLElement,
    private selection: Selection,
    onScroll: () => void,
  ) {
    this.holder = part(panel, ".rows");
    new ResizeObserver(onScroll).observe(panel);
    panel.addEventListener("scroll", () => this.noticeScrolling() && onScroll());
  }

  private noticeScrolling(): boolean {
    const { scrollTop, scrollHeight, clientHeight } = this.panel;
    if (scrollTop === this.scrolledTo) return false;
    this.scrolledTo = scrollTop;
    this.follows = scrollHeight - scrollTop - clientHeight < ROW_PX;
    this.top =
      (scrollTop / Math.max(1, scrollHeight - clientHeight)) * Math.max(0, this.drawnCount - clientHeight / ROW_PX);
    return true;
  }

  show(selection: Selection): void {
    this.selection = selection;
    this.rows.clear();
    this.holder.replaceChildren();
    this.scrolledTo = this.panel.scrollTop;
  }

  redraw(line: number): void {
    this.rows.get(line)?.replaceChildren(...drawRow(this.selection, line).childNodes);
  }

  /** Brings this place in the selection to the middle, and marks it. */
  goTo(place: number): void {
    this.noticeScrolling();
    this.target = this.selection.shown[place];
    this.follows = false;
    this.top = Math.max(0, place - this.panel.clientHeight / ROW_PX / 2);
    this.draw();
    const row = this.rows.get(this.target ?? -1);
    if (row && this.selection.shown.length <= FEW) this.panel.scrollTop = row.offsetTop - this.panel.clientHeight / 2;
    this.scrolledTo = this.panel.scrollTop;
  }

  draw(): void {
    this.noticeScrolling();
    const { panel, holder } = this;
    const count = this.selection.shown.length;
    const isMany = count > FEW;
    this.drawnCount = count;
    panel.classList.toggle("many", isMany);
    holder.style.height = isMany ? `${Math.min(count * ROW_PX, MOST_PX)}px` : "";
    if (isMany) {
      const inView = panel.clientHeight / ROW_PX;
      this.top = Math.min(this.follows ? count : this.top, count - inView);
      const scrollTop = (this.top / (count - inView)) * (panel.scrollHeight - panel.clientHeight);
      // Setting it needlessly would end a smooth scroll.
      if (Math.abs(scrollTop - panel.scrollTop) > 1) panel.scrollTop = scrollTop;
      const pixelsAbove = panel.scrollTop;
      const first = Math.max(0, Math.floor(this.top) - SPARE_ROWS, Math.ceil(this.top - pixelsAbove / ROW_PX - 0.01));
      holder.style.paddingTop = `${Math.max(0, pixelsAbove - (this.top - first) * ROW_PX)}px`;
      this.place(first, Math.ceil(this.top + inView) + SPARE_ROWS);
    } else {
      holder.style.paddingTop = "";
      this.place(0, count);
      if (this.follows) panel.scrollTop = panel.scrollHeight;
    }
    this.scrolledTo = panel.scrollTop;
  }

  /** Rows that are already in place are left alone, and with them the user's selection. */
  private place(from: number, to: number): void {
    const wanted = this.selection.shown.slice(from, to);
    const rows = new Map(wanted.map((line) => [line, this.rows.get(line) ?? drawRow(this.selection, line)]));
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
