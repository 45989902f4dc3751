// The output panel: its connection, its filters and its search. The page's address holds what is chosen.

import { findElement, queryParameter, setQueryParameters, withRoot } from "../dom.ts";
import { listen } from "../live/socket.ts";
import { requestJson } from "../requests.ts";
import { type Filter, FilteredLines, Lines, type Output } from "./lines.ts";
import { Scroller } from "./scroller.ts";
import { type InputState, TypedInput } from "./typed-input.ts";

const MAX_RANKS_OFFERED = 1024;
const LINES_PER_FRAME = 100_000;

interface JobSummary extends InputState {
  ranks: number;
  array: unknown;
  finished_at: string | null;
}

interface Diagnosis {
  explains_failure: boolean;
}

type Frame = ({ type: "output" } & Output) | { type: "job"; job: JobSummary };

function whyEmpty(job: JobSummary): string {
  if (job.array) return "Each of its jobs has its own output. The download has all of it.";
  if (job.interaction === "terminal") return "Its output goes to its terminal.";
  return job.finished_at ? "Nothing was printed." : "Nothing has been printed yet.";
}

export class LogPanel {
  private readonly filter: Filter = {
    rank: queryParameter("rank"),
    stream: queryParameter("stream"),
    find: queryParameter("find"),
    foldsBoilerplate: false,
  };
  private filtered = new FilteredLines(new Lines(), this.filter);
  private readonly scroller: Scroller;
  private readonly input: TypedInput;
  private job = "";
  private stop?: () => void;
  private isDrawPending = false;
  private emptyMessage = "";
  /** The lines that have become longer since they were drawn. */
  private readonly grown = new Set<number>();
  /** The index of the match that is shown, or -1. */
  private match = -1;
  /** A line that a link names, and that has yet to come. */
  private awaitedLine?: number;

  constructor(private readonly section: HTMLElement) {
    this.scroller = new Scroller(findElement(section, ".log"), this.filtered, () => this.drawSoon());
    this.input = new TypedInput(findElement(section, ".typed-input"));
    for (const name of ["rank", "stream", "find"] as const) {
      const control = findElement<HTMLInputElement>(section, `[name=${name}]`);
      control.value = this.filter[name];
      control.addEventListener("input", () => {
        this.filter[name] = control.value;
        setQueryParameters({ [name]: control.value });
        this.applyFilter(this.filtered.lines);
      });
    }
    findElement(section, "[name=find]").addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.ctrlKey) this.showMatch(this.match + (event.shiftKey ? -1 : 1));
    });
    findElement(section, "[data-follow]").addEventListener("click", () => {
      this.scroller.follows = !this.scroller.follows;
      this.drawSoon();
    });
    findElement(section, "[data-fold]").addEventListener("click", () => {
      this.fold(!this.filter.foldsBoilerplate);
    });
    addEventListener("hashchange", () => this.readLinkedLine());
    this.readLinkedLine();
  }

  private readLinkedLine(): void {
    const number = /^#L(\d+)$/.exec(location.hash)?.[1];
    this.awaitedLine = number ? Number(number) - 1 : undefined;
    this.drawSoon();
  }

  /** Follows the output of `job`, in place of any job that the panel showed before. */
  watch(job: string): void {
    const lines = new Lines();
    let offset = 0;
    this.stop?.();
    this.job = job;
    this.input.reset();
    this.scroller.follows = true;
    this.filter.foldsBoilerplate = false;
    findElement(this.section, "[data-fold]").hidden = true;
    this.applyFilter(lines);
    this.section.hidden = false;

    const onFrame = (frame: Frame): void => {
      if (frame.type === "output") {
        offset = frame.offset;
        const longer = lines.add(frame);
        if (longer !== undefined) this.grown.add(longer);
        this.drawSoon();
      } else if (frame.type === "job") {
        this.onJob(frame.job);
      }
    };
    this.stop = listen(
      () => `/api/v1/jobs/${job}/live?offset=${offset}`,
      (text) => onFrame(JSON.parse(text)),
    );
  }

  private onJob(job: JobSummary): void {
    this.input.update(job);

    const rankMenu = findElement<HTMLSelectElement>(this.section, "[name=rank]");
    const offered = Math.min(Math.max(job.ranks, Number(this.filter.rank) + 1 || 0), MAX_RANKS_OFFERED);
    if (rankMenu.length !== offered + 1) {
      rankMenu.length = 1;
      for (let rank = 0; rank < offered; rank++) rankMenu.add(new Option(`rank ${rank}`, String(rank)));
      rankMenu.value = this.filter.rank;
    }

    this.emptyMessage = whyEmpty(job);
    this.drawSoon();

    // A link to a line must still find that line. If the request fails, all lines simply stay.
    if (job.finished_at && this.filtered.lines.boilerplateLines > 0 && !location.hash.startsWith("#L")) {
      this.foldIfExplained(this.job).catch(() => {});
    }
  }

  private async foldIfExplained(job: string): Promise<void> {
    const { explains_failure } = await requestJson<Diagnosis>("GET", `/api/v1/jobs/${job}/diagnosis`);
    if (explains_failure && job === this.job) this.fold(true);
  }

  private fold(isFolded: boolean): void {
    const { lines } = this.filtered;
    const button = findElement(this.section, "[data-fold]");
    button.textContent = `${isFolded ? "Show" : "Hide"} ${lines.boilerplateLines} lines from mpirun`;
    button.hidden = false;
    this.filter.foldsBoilerplate = isFolded;
    this.applyFilter(lines);
  }

  private applyFilter(lines: Lines): void {
    const { rank, stream } = this.filter;
    const link = findElement<HTMLAnchorElement>(this.section, "[data-download]");
    const query = new URLSearchParams(Object.entries({ rank, stream }).filter(([, value]) => value));
    link.href = withRoot(`/api/v1/jobs/${this.job}/log?${query}`);
    link.download = `job-${this.job}.log`;

    this.filtered = new FilteredLines(lines, { ...this.filter });
    this.match = -1;
    this.scroller.show(this.filtered);
    this.drawSoon();
  }

  private showMatch(wanted: number): void {
    const { matches } = this.filtered;
    if (matches.length === 0) return;
    this.match = (wanted + matches.length) % matches.length;
    this.scroller.goTo(matches[this.match] ?? 0);
    this.drawSoon();
  }

  private drawSoon(): void {
    if (this.isDrawPending) return;
    this.isDrawPending = true;
    requestAnimationFrame(() => this.draw());
  }

  private draw(): void {
    this.isDrawPending = false;
    const { filtered, scroller } = this;
    for (const line of this.grown) {
      filtered.reexamine(line);
      scroller.redraw(line);
    }
    this.grown.clear();
    if (!filtered.advance(LINES_PER_FRAME)) this.drawSoon();
    scroller.draw();

    const { awaitedLine } = this;
    if (awaitedLine !== undefined && (filtered.shown.at(-1) ?? -1) >= awaitedLine) {
      scroller.goTo(filtered.shown.findIndex((line) => line >= awaitedLine));
      this.awaitedLine = undefined;
    } else if (this.match < 0 && !location.hash) {
      this.showMatch(0);
    }
    this.drawStatus();
    this.input.showPrompt(filtered.lines.prompt());
  }

  private drawStatus(): void {
    const { filtered, section, scroller } = this;
    const found = filtered.matches.length.toLocaleString();
    const count = this.match < 0 ? `${found} lines` : `${(this.match + 1).toLocaleString()} of ${found}`;
    findElement(section, "output").textContent = filtered.pattern ? count : "";
    findElement(section, "[data-follow]").ariaPressed = String(scroller.follows);
    findElement(section, ".rows").dataset.empty =
      filtered.lines.texts.length > 0 ? "No line is from there." : this.emptyMessage;
  }
}
