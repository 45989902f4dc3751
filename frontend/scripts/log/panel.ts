// The output panel: its connection, its filters and its search. The page's address holds what is chosen.

import { inAddress, part, putInAddress, rooted } from "../dom.ts";
import { listen } from "../live/socket.ts";
import { type Filter, Lines, type Output, Selection } from "./lines.ts";
import { Scroller } from "./scroller.ts";

const RANKS_OFFERED = 1024;
const LINES_A_FRAME = 100_000;

type Frame =
  ({ type: "output" } & Output) | { type: "job"; job: { ranks: number; array: unknown; finished_at: string | null } };

export class LogPanel {
  private readonly filter: Filter = { rank: inAddress("rank"), stream: inAddress("stream"), sought: inAddress("find") };
  private selection = new Selection(new Lines(), this.filter);
  private readonly scroller: Scroller;
  private job = "";
  private stop?: () => void;
  private isDue = false;
  private emptiness = "";
  /** Lines that have become longer since they were drawn. */
  private readonly grown = new Set<number>();
  /** The match that is shown, and a line that a link names and that has yet to come. */
  private match = -1;
  private awaitedLine?: number;

  constructor(private readonly section: HTMLElement) {
    this.scroller = new Scroller(part(section, ".log"), this.selection, () => this.drawSoon());
    for (const [name, field] of [
      ["rank", "rank"],
      ["stream", "stream"],
      ["find", "sought"],
    ] as const) {
      const control = part<HTMLInputElement>(section, `[name=${name}]`);
      control.value = this.filter[field];
      control.addEventListener("input", () => {
        this.filter[field] = control.value;
        putInAddress({ [name]: control.value });
        this.select(this.selection.lines);
      });
    }
    part(section, "[name=find]").addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.ctrlKey) this.showMatch(this.match + (event.shiftKey ? -1 : 1));
    });
    part(section, "[data-follow]").addEventListener("click", () => {
      this.scroller.follows = !this.scroller.follows;
      this.drawSoon();
    });
    const readLink = (): void => {
      const number = /^#L(\d+)$/.exec(location.hash)?.[1];
      this.awaitedLine = number ? Number(number) - 1 : undefined;
      this.drawSoon();
    };
    addEventListener("hashchange", readLink);
    readLink();
  }

  /** In place of any job that it showed before. */
  watch(job: string): void {
    const lines = new Lines();
    let offset = 0;
    this.stop?.();
    this.job = job;
    this.scroller.follows = true;
    this.select(lines);
    this.section.hidden = false;
    const onFrame = (frame: Frame): void => {
      if (frame.type === "output") {
        offset = frame.offset;
        const longer = lines.add(frame);
        if (longer !== undefined) this.grown.add(longer);
        this.drawSoon();
      } else if (frame.type === "job") this.onJob(frame.job);
    };
    this.stop = listen(
      () => `/api/v1/jobs/${job}/live?offset=${offset}`,
      (text) => onFrame(JSON.parse(text)),
    );
  }

  private onJob(job: Extract<Frame, { type: "job" }>["job"]): void {
    const choice = part<HTMLSelectElement>(this.section, "[name=rank]");
    const offered = Math.min(Math.max(job.ranks, Number(this.filter.rank) + 1 || 0), RANKS_OFFERED);
    if (choice.length !== offered + 1) {
      choice.length = 1;
      for (let rank = 0; rank < offered; rank++) choice.add(new Option(`rank ${rank}`, String(rank)));
      choice.value = this.filter.rank;
    }
    const empty = job.finished_at ? "Nothing was printed." : "Nothing has been printed yet.";
    this.emptiness = job.array ? "Each job of the array has its own output. The download has all of it." : empty;
    this.drawSoon();
  }

  private select(lines: Lines): void {
    const { rank, stream } = this.filter;
    const link = part<HTMLAnchorElement>(this.section, "[data-download]");
    const query = new URLSearchParams(Object.entries({ rank, stream }).filter(([, value]) => value));
    Object.assign(link, { href: rooted(`/api/v1/jobs/${this.job}/log?${query}`), download: `job-${this.job}.log` });
    this.selection = new Selection(lines, { ...this.filter });
    this.match = -1;
    this.scroller.show(this.selection);
    this.drawSoon();
  }

  private showMatch(wanted: number): void {
    const { matches } = this.selection;
    if (matches.length === 0) return;
    this.match = (wanted + matches.length) % matches.length;
    this.scroller.goTo(matches[this.match] ?? 0);
    this.drawSoon();
  }

  private drawSoon(): void {
    if (this.isDue) return;
    this.isDue = true;
    requestAnimationFrame(() => this.draw());
  }

  private draw(): void {
    this.isDue = false;
    const { selection, section, scroller } = this;
    for (const line of this.grown) {
      selection.reconsider(line);
      scroller.redraw(line);
    }
    this.grown.clear();
    if (!selection.advance(LINES_A_FRAME)) this.drawSoon();
    scroller.draw();
    if (this.awaitedLine !== undefined && (selection.shown.at(-1) ?? -1) >= this.awaitedLine) {
      scroller.goTo(selection.shown.findIndex((line) => line >= (this.awaitedLine ?? 0)));
      this.awaitedLine = undefined;
    } else if (this.match < 0 && !location.hash) this.showMatch(0);
    const found = selection.matches.length.toLocaleString();
    const count = this.match < 0 ? `${found} lines` : `${(this.match + 1).toLocaleString()} of ${found}`;
    part(section, "output").textContent = selection.pattern ? count : "";
    part(section, "[data-follow]").ariaPressed = String(scroller.follows);
    part(section, ".rows").dataset.empty = selection.lines.texts.length > 0 ? "No line is from there." : this.emptiness;
  }
}
