// Joins the chunks that ranks print into lines. There may be millions, so a line is an index and not an object.

import Anser from "anser";

/** A line as it is read, without its escape codes. */
const readable = (line = ""): string => (line.includes("\u001b") ? Anser.ansiToText(line) : line);

export interface Source {
  phase: "build" | "run";
  node: string;
  rank: number | null;
  stream: "stdout" | "stderr" | "skep";
}

export interface Output extends Source {
  text: string;
  offset: number;
}

export class Lines {
  readonly texts: string[] = [];
  readonly sources: Source[] = [];
  /** Each source once, with the line that it has begun and not ended. */
  private readonly writers = new Map<string, { source: Source; open?: number }>();

  /** Returns the earlier line that this output made longer, if any. */
  add({ phase, node, rank, stream, text }: Output): number | undefined {
    const key = `${phase} ${node} ${rank} ${stream}`;
    const writer = this.writers.get(key) ?? { source: { phase, node, rank, stream } };
    const [pieces, isUnfinished, continued] = [text.split("\n"), !text.endsWith("\n"), writer.open];
    if (!isUnfinished) pieces.pop();
    if (continued !== undefined) this.texts[continued] += pieces.shift() ?? "";
    for (const piece of pieces) {
      this.texts.push(piece);
      this.sources.push(writer.source);
    }
    const last = pieces.length > 0 ? this.texts.length - 1 : continued;
    this.writers.set(key, Object.assign(writer, { open: isUnfinished ? last : undefined }));
    return continued;
  }
}

export interface Filter {
  rank: string;
  stream: string;
  sought: string;
}

/** The lines that a filter lets through, and which of those hold what is sought. It keeps up as lines come. */
export class Selection {
  readonly shown: number[] = [];
  /** Places in `shown`. */
  readonly matches: number[] = [];
  readonly pattern?: RegExp;
  private considered = 0;

  constructor(
    readonly lines: Lines,
    private readonly filter: Filter,
  ) {
    if (filter.sought) this.pattern = new RegExp(`(${filter.sought.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
  }

  /** Looks at no more than so many lines, so that the page stays responsive. True if it has caught up. */
  advance(most: number): boolean {
    const { sources, texts } = this.lines;
    const { rank, stream } = this.filter;
    for (const end = Math.min(texts.length, this.considered + most); this.considered < end; this.considered++) {
      const source = sources[this.considered];
      if ((rank && source?.rank !== Number(rank)) || (stream && source?.stream !== stream)) continue;
      if (this.pattern?.test(readable(texts[this.considered]))) this.matches.push(this.shown.length);
      this.shown.push(this.considered);
    }
    return this.considered === texts.length;
  }

  /** A line that has grown may match now. */
  reconsider(line: number): void {
    if (line >= this.considered || !this.pattern?.test(readable(this.lines.texts[line]))) return;
    const place = this.shown.lastIndexOf(line);
    if (place < 0 || this.matches.lastIndexOf(place) >= 0) return;
    this.matches.push(place);
    this.matches.sort((a, b) => a - b);
  }
}
