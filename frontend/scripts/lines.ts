// Joins the chunks that ranks print into lines.

export interface Output {
  phase: "build" | "run";
  node: string;
  rank: number | null;
  stream: "stdout" | "stderr" | "skep";
  text: string;
  offset: number;
}

export interface Line {
  source: Omit<Output, "text" | "offset">;
  text: string;
}

export class Lines {
  readonly all: Line[] = [];
  /** For each source, the line that it has begun and not ended. */
  private readonly open = new Map<string, Line>();

  /** Returns the earlier line that this output made longer, if any. */
  add({ phase, node, rank, stream, text }: Output): Line | undefined {
    const key = [phase, node, rank, stream].join();
    const source = { phase, node, rank, stream };
    const pieces = text.split("\n");
    const isUnfinished = !text.endsWith("\n");
    if (!isUnfinished) pieces.pop();

    const continued = this.open.get(key);
    let last = continued;
    if (continued) continued.text += pieces.shift();
    for (const piece of pieces) {
      last = { source, text: piece };
      this.all.push(last);
    }
    if (isUnfinished && last) this.open.set(key, last);
    else this.open.delete(key);
    return continued;
  }
}
