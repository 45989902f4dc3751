// Joins the chunks that ranks print into lines. There may be millions, so a line is an index and not an object.

import Anser from "anser";

/** Returns a line as it is read, without its escape codes. */
const withoutEscapes = (line = ""): string => (line.includes("\u001b") ? Anser.ansiToText(line) : line);

export interface Source {
  phase: "build" | "run";
  node: string;
  rank: number | null;
  stream: "stdout" | "stderr" | "skep" | "stdin";
  /** The text is only mpirun's report that a rank has failed. */
  is_boilerplate?: boolean;
}

export interface Output extends Source {
  text: string;
  offset: number;
}

interface Writer {
  source: Source;
  open?: number;
}

export class Lines {
  readonly texts: string[] = [];
  readonly sources: Source[] = [];
  boilerplateLines = 0;
  /** Each source is here once, with the line that it has begun and not ended. */
  private readonly writers = new Map<string, Writer>();

  /** Returns the earlier line that this output made longer, if any. */
  add({ phase, node, rank, stream, is_boilerplate, text }: Output): number | undefined {
    const key = `${phase} ${node} ${rank} ${stream} ${is_boilerplate}`;
    const writer = this.writers.get(key) ?? { source: { phase, node, rank, stream, is_boilerplate } };
    this.writers.set(key, writer);

    // Typed input ends the line of its prompt, as Enter does at a terminal.
    if (stream === "stdin") for (const reader of this.readers()) reader.open = undefined;

    const continued = writer.open;
    const isUnfinished = !text.endsWith("\n");
    const pieces = text.split("\n");
    if (!isUnfinished) pieces.pop();
    if (continued !== undefined) this.texts[continued] += pieces.shift() ?? "";
    for (const piece of pieces) {
      this.texts.push(piece);
      this.sources.push(writer.source);
    }
    if (is_boilerplate) this.boilerplateLines += pieces.length;

    const last = pieces.length > 0 ? this.texts.length - 1 : continued;
    writer.open = isUnfinished ? last : undefined;
    return continued;
  }

  /** Returns the last line that a reader of typed input has begun and not ended. */
  prompt(): string {
    const last = Math.max(-1, ...this.readers().map((reader) => reader.open ?? -1));
    return withoutEscapes(this.texts[last]);
  }

  /** Only rank 0 and the job's script get typed input. */
  private readers(): Writer[] {
    return [...this.writers.values()].filter(({ source }) => source.phase === "run" && !source.rank);
  }
}

export interface Filter {
  rank: string;
  stream: string;
  find: string;
  foldsBoilerplate: boolean;
}

/** The lines that a filter lets through, and which of those hold what is sought. It keeps up as lines come. */
export class FilteredLines {
  /** The indexes of the lines that pass the filter. */
  readonly shown: number[] = [];
  /** The positions in `shown` of the lines that match the search. */
  readonly matches: number[] = [];
  readonly pattern?: RegExp;
  private examined = 0;

  constructor(
    readonly lines: Lines,
    private readonly filter: Filter,
  ) {
    if (filter.find) {
      const escaped = filter.find.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
      this.pattern = new RegExp(`(${escaped})`, "i");
    }
  }

  /** Examines at most `maxLines` more lines, so that the page stays responsive. Returns true if it has caught up. */
  advance(maxLines: number): boolean {
    const { sources, texts } = this.lines;
    const { rank, stream, foldsBoilerplate } = this.filter;
    const end = Math.min(texts.length, this.examined + maxLines);
    for (; this.examined < end; this.examined++) {
      const source = sources[this.examined];
      if ((rank && source?.rank !== Number(rank)) || (stream && source?.stream !== stream)) continue;
      if (foldsBoilerplate && source?.is_boilerplate) continue;
      if (this.pattern?.test(withoutEscapes(texts[this.examined]))) this.matches.push(this.shown.length);
      this.shown.push(this.examined);
    }
    return this.examined === texts.length;
  }

  /** A line that has grown may match now. */
  reexamine(line: number): void {
    if (line >= this.examined || !this.pattern?.test(withoutEscapes(this.lines.texts[line]))) return;
    const position = this.shown.lastIndexOf(line);
    if (position < 0 || this.matches.lastIndexOf(position) >= 0) return;
    this.matches.push(position);
    this.matches.sort((left, right) => left - right);
  }
}
