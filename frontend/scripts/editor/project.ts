// A folder at home in the editor: its tree, its open files, and what keeps any of them from being saved.

import { setDiagnostics } from "@codemirror/lint";

import { EditorView } from "@codemirror/view";
import { button, make, part, putInAddress, rooted } from "../dom.ts";
import { homeFile, isRefusal, json, request } from "../requests.ts";
import { diagnosticOf, emptyState, type Mark, newView } from "./code.ts";
import { Drafts } from "./drafts.ts";
import { Sheet } from "./open-file.ts";
import { drawTree } from "./tree.ts";

const MOST_BYTES = 2 << 20;
const FIRST_CHOICES = [/(^|\/)main\.\w+$/, /\.(c|cc|cpp|cxx|f|f90|py)$/i, /./];

async function filesAt(path: string): Promise<{ path: string; size: number }[]> {
  try {
    const listing = await json<{ items: { path: string; size: number }[] }>(
      "GET",
      `/api/v1/home/files?${new URLSearchParams({ path })}`,
    );
    return listing.items;
  } catch (error) {
    if (isRefusal(error, "not_found")) return [];
    throw error;
  }
}

export class Project {
  /** From the project's folder, as are all paths here. */
  current = "";
  readonly view: EditorView;
  private sizes = new Map<string, number>();
  private readonly sheets = new Map<string, Sheet>();
  private readonly drafts: Drafts;
  /** Those of files that have not been opened yet. */
  private marks: Mark[] = [];
  private complaint = "";
  private shownTrouble = "";

  constructor(
    private readonly bench: HTMLElement,
    readonly folder: string,
  ) {
    this.drafts = new Drafts(bench.dataset.user ?? "");
    this.view = newView(part(bench, "#code"));
  }

  atHome(path: string): string {
    return this.folder ? `${this.folder}/${path}` : path;
  }

  private within(path: string): string {
    return path.slice(this.atHome("").length);
  }

  /** Shows why an action failed, until the next one. */
  async attempt(action: () => Promise<unknown>): Promise<void> {
    this.complaint = "";
    await action().catch((error: Error) => Object.assign(this, { complaint: error.message }));
    this.draw();
  }

  /** A listing has only the first files of a large project, so `wanted` is looked up by itself. */
  async list(wanted = this.current): Promise<void> {
    const items = await filesAt(this.folder);
    if (wanted && !items.some(({ path }) => path === this.atHome(wanted)))
      items.unshift(...(await filesAt(this.atHome(wanted))));
    const sizes = new Map(
      items.filter(({ path }) => path !== this.folder).map(({ path, size }) => [this.within(path), size]),
    );
    const hasChanged = [...sizes.keys()].join("\n") !== [...this.sizes.keys()].join("\n");
    this.sizes = sizes;
    if (hasChanged)
      drawTree(part(this.bench, ".tree ul"), [...sizes.keys()], (path) => this.attempt(() => this.open(path)));
  }

  /** Opens this file or a likely one, and all that have drafts. */
  async begin(wanted: string): Promise<void> {
    await this.list(wanted);
    const drafted = this.drafts.paths().filter((path) => path.startsWith(this.atHome("")));
    await Promise.allSettled([...new Set(drafted)].map((path) => this.sheetOf(this.within(path))));
    await this.openAny(wanted);
  }

  async openAny(wanted = ""): Promise<void> {
    const paths = [...this.sizes.keys()];
    const first = paths.includes(wanted)
      ? wanted
      : FIRST_CHOICES.map((pattern) => paths.find((path) => pattern.test(path))).find(Boolean);
    if (!first) throw new Error("This folder has no files yet. Choose New file, or drop some on this page.");
    await this.open(first);
  }

  private async sheetOf(path: string): Promise<Sheet> {
    const known = this.sheets.get(path);
    if (known) return known;
    if ((this.sizes.get(path) ?? 0) > MOST_BYTES)
      throw new Error(`"${path}" is larger than the 2 MiB that the editor takes.`);
    const opened = await Sheet.open(this.atHome(path), this.drafts, () => this.draw());
    // It may have been asked for twice.
    const sheet = this.sheets.get(path) ?? opened;
    this.sheets.set(path, sheet);
    if (sheet === opened) this.markUp(path, sheet);
    return sheet;
  }

  async open(path: string, mark?: Mark): Promise<void> {
    const sheet = await this.sheetOf(path);
    const before = this.sheets.get(this.current);
    if (before?.state.doc === this.view.state.doc) before.state = this.view.state;
    this.current = path;
    putInAddress({ file: path });
    this.view.setState(sheet.state);
    if (mark) this.reveal(mark, true);
    this.draw();
  }

  reveal(mark: Mark, takesFocus: boolean): void {
    const anchor = diagnosticOf(mark, this.view.state.doc)?.from;
    if (anchor === undefined) return;
    this.view.dispatch({
      effects: EditorView.scrollIntoView(anchor, { y: "center" }),
      ...(takesFocus && { selection: { anchor } }),
    });
    if (takesFocus) this.view.focus();
  }

  setMarks(marks: Mark[]): void {
    this.marks = marks;
    for (const [path, sheet] of this.sheets) this.markUp(path, sheet);
  }

  private markUp(path: string, sheet: Sheet): void {
    const isShown = sheet.state.doc === this.view.state.doc && path === this.current;
    const state = isShown ? this.view.state : sheet.state;
    const change = setDiagnostics(
      state,
      this.marks.filter(({ file }) => file === path).flatMap((mark) => diagnosticOf(mark, state.doc) ?? []),
    );
    if (isShown) this.view.dispatch(change);
    sheet.state = isShown ? this.view.state : state.update(change).state;
  }

  /** False if some file could not be saved. */
  async saveAll(): Promise<boolean> {
    await Promise.all([...this.sheets.values()].map((sheet) => sheet.save()));
    return [...this.sheets.values()].every((sheet) => !sheet.refusal);
  }

  /** Takes up what other tabs have saved. */
  async refresh(): Promise<void> {
    await Promise.allSettled([this.list(), ...[...this.sheets.values()].map((sheet) => sheet.refresh())]);
    this.draw();
  }

  get wouldLoseWork(): boolean {
    return [...this.sheets.values()].some((sheet) => sheet.isDirty && !sheet.isKept);
  }

  async create(path: string, text = ""): Promise<void> {
    await request("PUT", homeFile(this.atHome(path)), { body: text, headers: { "If-None-Match": "*" } });
    await this.list(path);
    await this.open(path);
    this.view.focus();
  }

  /** Lets go of a file that has been moved or deleted, and opens another. */
  async forget(path: string, next = ""): Promise<void> {
    await this.sheets.get(path)?.close();
    this.sheets.delete(path);
    this.current = "";
    this.view.setState(emptyState());
    await this.list(next);
    await this.openAny(next);
  }

  private remedies(path: string, sheet: Sheet): (Node | string)[] {
    if (isRefusal(sheet.refusal, "unauthenticated")) {
      const link = Object.assign(make("a", "", "Log in again"), { href: rooted("/login"), target: "_blank" });
      return [" What you type is kept in this browser, and is saved once you are back. ", link];
    }
    if (!sheet.hasConflict) return [sheet.isKept ? " What you type is kept in this browser meanwhile." : ""];
    const takeTheirs = () =>
      sheet.refresh(true).catch((error) => (isRefusal(error, "not_found") ? this.forget(path) : Promise.reject(error)));
    // The file keeps the text that is on the screen, since that is what Run is then expected to run.
    const keepBoth = async (): Promise<void> => {
      await sheet.saveBesideOther(this.atHome(`${path}.${Date.now() % 1e6}.other`));
      await this.list();
    };
    const choices = { "Keep mine": () => sheet.save(true), "Take the other": takeTheirs, "Keep both": keepBoth };
    return [
      make(
        "span",
        "choices",
        ...Object.entries(choices).map(([text, act]) => button(text, () => this.attempt(act), "")),
      ),
    ];
  }

  private draw(): void {
    const sheets = [...this.sheets];
    const shown = this.sheets.get(this.current);
    if (shown && shown.state.doc !== this.view.state.doc) this.view.setState(shown.state);
    const troubled = sheets.find(([, sheet]) => sheet.refusal);
    const trouble = troubled?.[1].refusal?.message ?? this.complaint;
    // Its buttons would otherwise lose the focus at each new try.
    if (trouble !== this.shownTrouble) {
      part(this.bench, "#trouble").replaceChildren(
        ...(trouble ? [trouble] : []),
        ...(troubled ? this.remedies(...troubled) : []),
      );
    }
    this.shownTrouble = trouble;
    part(this.bench, "#saving").textContent = troubled
      ? "Not saved"
      : sheets.some(([, sheet]) => sheet.isDirty)
        ? "Saving…"
        : "Saved";
    for (const item of this.bench.querySelectorAll<HTMLElement>(".tree button[data-path]")) {
      item.ariaCurrent = String(item.dataset.path === this.current);
    }
  }
}
