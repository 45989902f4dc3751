// Shows a folder of the user's home in the editor: its tree, its open files, and why any of them is not saved.

import { setDiagnostics } from "@codemirror/lint";

import { EditorView } from "@codemirror/view";
import { createButton, createElement, findElement, setQueryParameters, withRoot } from "../dom.ts";
import { homeFileUrl, isProblem, request, requestJson, splitGroup } from "../requests.ts";
import { diagnosticOf, emptyState, type HotLine, heatOf, type Mark, newView } from "./code.ts";
import { Drafts } from "./drafts.ts";
import { setHeat } from "./heat.ts";
import { OpenFile } from "./open-file.ts";
import { drawTree } from "./tree.ts";

const MAX_FILE_BYTES = 2 << 20;
/** The editor first opens a file that matches the earliest of these patterns. */
const LIKELY_FILES = [/(^|\/)main\.\w+$/, /\.(c|cc|cpp|cxx|cu|f|f90|py)$/i, /./];

interface ListedFile {
  path: string;
  size: number;
  digest: string | null;
  modified_at: string | null;
}

async function listFiles(path: string): Promise<ListedFile[]> {
  try {
    const query = new URLSearchParams({ path });
    const listing = await requestJson<{ items: ListedFile[] }>("GET", `/api/v1/home/files?${query}`);
    // The listing's paths start from the top of the group's folder.
    const { group } = splitGroup(path);
    return listing.items.map((item) => (group ? { ...item, path: `/groups/${group}/${item.path}` } : item));
  } catch (error) {
    if (isProblem(error, "not_found")) return [];
    throw error;
  }
}

export class Project {
  /** The path of the file that is shown. All paths here start from the project's folder. */
  current = "";
  readonly view: EditorView;
  private sizes = new Map<string, number>();
  /** For each file, a text that differs when the file has changed. */
  private stamps = new Map<string, string>();
  /** The stamp that each open file had when it was last compared with the server's. */
  private readonly checkedStamps = new Map<string, string>();
  private readonly openFiles = new Map<string, OpenFile>();
  private readonly drafts: Drafts;
  /** The last job's marks are kept for the files that have not been opened yet. */
  private marks: Mark[] = [];
  private hotLines: HotLine[] = [];
  private actionError = "";
  private shownError = "";

  constructor(
    private readonly workbench: HTMLElement,
    readonly folder: string,
  ) {
    this.drafts = new Drafts(workbench.dataset.user ?? "");
    this.view = newView(findElement(workbench, "#code"));
  }

  homePath(path: string): string {
    return this.folder ? `${this.folder}/${path}` : path;
  }

  private projectPath(path: string): string {
    return path.slice(this.homePath("").length);
  }

  /** Runs one of the user's actions. If it fails, the reason is shown until the next one. */
  async runAction(action: () => Promise<unknown>): Promise<void> {
    this.actionError = "";
    try {
      await action();
    } catch (error) {
      this.actionError = (error as Error).message;
    }
    this.draw();
  }

  /** A listing has only the first files of a large project, so `wanted` is looked up by itself. */
  async list(wanted = this.current): Promise<void> {
    const items = await listFiles(this.folder);
    if (wanted && !items.some(({ path }) => path === this.homePath(wanted))) {
      items.unshift(...(await listFiles(this.homePath(wanted))));
    }

    const sizes = new Map(
      items.filter(({ path }) => path !== this.folder).map(({ path, size }) => [this.projectPath(path), size]),
    );
    const hasChanged = [...sizes.keys()].join("\n") !== [...this.sizes.keys()].join("\n");
    this.sizes = sizes;
    this.stamps = new Map(
      items.map((item) => [this.projectPath(item.path), `${item.size} ${item.modified_at} ${item.digest}`]),
    );
    if (hasChanged) {
      const onOpen = (path: string) => this.runAction(() => this.open(path));
      drawTree(findElement(this.workbench, ".tree ul"), [...sizes.keys()], onOpen);
    }
  }

  /** Opens this file or a likely one, and all that have drafts. */
  async start(wanted: string): Promise<void> {
    await this.list(wanted);
    const drafted = this.drafts.paths().filter((path) => path.startsWith(this.homePath("")));
    await Promise.allSettled([...new Set(drafted)].map((path) => this.load(this.projectPath(path))));
    await this.openLikelyFile(wanted);
  }

  async openLikelyFile(wanted = ""): Promise<void> {
    const paths = [...this.sizes.keys()];
    const first = paths.includes(wanted)
      ? wanted
      : LIKELY_FILES.map((pattern) => paths.find((path) => pattern.test(path))).find(Boolean);
    if (!first) throw new Error("This folder has no files yet. Choose New file, or drop some on this page.");
    await this.open(first);
  }

  private async load(path: string): Promise<OpenFile> {
    const known = this.openFiles.get(path);
    if (known) return known;
    if ((this.sizes.get(path) ?? 0) > MAX_FILE_BYTES) {
      throw new Error(`"${path}" is larger than the 2 MiB that the editor takes.`);
    }

    const opened = await OpenFile.open(this.homePath(path), this.drafts, () => this.draw());
    // It may have been asked for twice.
    const openedMeanwhile = this.openFiles.get(path);
    if (openedMeanwhile) return openedMeanwhile;
    this.openFiles.set(path, opened);
    this.showMarks(path, opened);
    return opened;
  }

  async open(path: string, mark?: Mark): Promise<void> {
    const openFile = await this.load(path);
    const before = this.openFiles.get(this.current);
    if (before?.state.doc === this.view.state.doc) before.state = this.view.state;
    this.current = path;
    setQueryParameters({ file: path });
    this.view.setState(openFile.state);
    if (mark) this.reveal(mark, { takesFocus: true });
    this.draw();
  }

  reveal(mark: Mark, { takesFocus = false } = {}): void {
    const anchor = diagnosticOf(mark, this.view.state.doc)?.from;
    if (anchor === undefined) return;
    this.view.dispatch({
      effects: EditorView.scrollIntoView(anchor, { y: "center" }),
      selection: takesFocus ? { anchor } : undefined,
    });
    if (takesFocus) this.view.focus();
  }

  setMarks(marks: Mark[]): void {
    this.marks = marks;
    for (const [path, openFile] of this.openFiles) this.showMarks(path, openFile);
  }

  setHotLines(hotLines: HotLine[]): void {
    this.hotLines = hotLines;
    this.setMarks(this.marks);
  }

  private showMarks(path: string, openFile: OpenFile): void {
    const isShown = openFile.state.doc === this.view.state.doc && path === this.current;
    const state = isShown ? this.view.state : openFile.state;
    const diagnostics = this.marks
      .filter(({ file }) => file === path)
      .flatMap((mark) => diagnosticOf(mark, state.doc) ?? []);
    const heat = this.hotLines.filter(({ file }) => file === path).flatMap((line) => heatOf(line, state.doc) ?? []);
    const changes = [setDiagnostics(state, diagnostics), { effects: setHeat.of(heat) }];
    if (isShown) {
      this.view.dispatch(...changes);
      openFile.state = this.view.state;
    } else {
      openFile.state = state.update(...changes).state;
    }
  }

  /** Returns false if some file could not be saved. */
  async saveAll(): Promise<boolean> {
    await Promise.all([...this.openFiles.values()].map((openFile) => openFile.save()));
    return [...this.openFiles.values()].every((openFile) => !openFile.saveError);
  }

  /** Loads what other tabs have saved. */
  async refresh(): Promise<void> {
    const listing = this.list();
    const files = [...this.openFiles.values()].map((openFile) => openFile.refresh());
    await Promise.allSettled([listing, ...files]);
    this.draw();
  }

  /** Loads what a shell or a job has written. A file with unsaved edits keeps them, and its next save shows the conflict. */
  async noticeChanges(): Promise<void> {
    const wasEmpty = this.sizes.size === 0;
    await this.list();
    if (wasEmpty && this.sizes.size > 0 && !this.current) return this.runAction(() => this.openLikelyFile());

    for (const [path, openFile] of this.openFiles) {
      const stamp = this.stamps.get(path);
      const isTooLarge = (this.sizes.get(path) ?? 0) > MAX_FILE_BYTES;
      if (stamp === undefined || stamp === this.checkedStamps.get(path) || isTooLarge || openFile.isDirty) continue;
      await openFile.refresh().catch((error) => {
        if (isProblem(error, "unreachable")) throw error;
      });
      this.checkedStamps.set(path, stamp);
    }
    this.draw();
  }

  /** Returns a text that differs whenever any file of the project has changed on the server. */
  async stampOfAllFiles(): Promise<string> {
    const items = await listFiles(this.folder);
    // The digests are left out, since the server may learn one later although its file has not changed.
    return JSON.stringify(items.map(({ path, size, modified_at }) => [path, size, modified_at]));
  }

  get wouldLoseWork(): boolean {
    return [...this.openFiles.values()].some((openFile) => openFile.isDirty && !openFile.isInDraft);
  }

  async create(path: string, text = ""): Promise<void> {
    await request("PUT", homeFileUrl(this.homePath(path)), { body: text, headers: { "If-None-Match": "*" } });
    await this.list(path);
    await this.open(path);
    this.view.focus();
  }

  /** Lets go of a file that has been moved or deleted, and opens another. */
  async forget(path: string, next = ""): Promise<void> {
    await this.openFiles.get(path)?.close();
    this.openFiles.delete(path);
    this.current = "";
    this.view.setState(emptyState());
    await this.list(next);
    await this.openLikelyFile(next);
  }

  /** Returns what to show after the reason why a file is not saved. */
  private adviceFor(path: string, openFile: OpenFile): (Node | string)[] {
    if (isProblem(openFile.saveError, "unauthenticated")) {
      const link = createElement("a", "", "Log in again");
      link.href = withRoot("/login");
      link.target = "_blank";
      return [" What you type is kept in this browser, and is saved once you are back. ", link];
    }
    if (openFile.hasConflict) return [this.conflictButtons(path, openFile)];
    return openFile.isInDraft ? [" What you type is kept in this browser meanwhile."] : [];
  }

  private conflictButtons(path: string, openFile: OpenFile): HTMLElement {
    const keepMine = () => openFile.save({ overwrites: true });
    const takeOther = async (): Promise<void> => {
      try {
        await openFile.refresh({ discardsEdits: true });
      } catch (error) {
        if (!isProblem(error, "not_found")) throw error;
        await this.forget(path);
      }
    };
    // The file keeps the text that is on the screen, since that is what Run is then expected to run.
    const keepBoth = async (): Promise<void> => {
      await openFile.saveBesideOther(this.homePath(`${path}.${Date.now() % 1e6}.other`));
      await this.list();
    };

    const button = (text: string, action: () => Promise<void>) => createButton(text, () => this.runAction(action), "");
    return createElement(
      "span",
      "choices",
      button("Keep mine", keepMine),
      button("Take the other", takeOther),
      button("Keep both", keepBoth),
    );
  }

  /** The cursor and the scroll position stay where they were. */
  private showNewVersion({ state }: OpenFile): void {
    const anchor = Math.min(this.view.state.selection.main.head, state.doc.length);
    const scrollPosition = this.view.scrollSnapshot();
    this.view.setState(state);
    this.view.dispatch({ selection: { anchor }, effects: scrollPosition });
  }

  private draw(): void {
    const shown = this.openFiles.get(this.current);
    if (shown && shown.state.doc !== this.view.state.doc) this.showNewVersion(shown);

    this.drawError();
    const saving = findElement(this.workbench, "#saving");
    // A screen reader would announce the same status again.
    if (saving.textContent !== this.saveStatus()) saving.textContent = this.saveStatus();
    for (const item of this.workbench.querySelectorAll<HTMLElement>(".tree button[data-path]")) {
      item.ariaCurrent = String(item.dataset.path === this.current);
    }
  }

  private drawError(): void {
    const [path = "", unsaved] = [...this.openFiles].find(([, openFile]) => openFile.saveError) ?? [];
    const message = unsaved?.saveError?.message ?? this.actionError;
    // Drawing the same error again would take the focus from its buttons at each new try.
    if (message === this.shownError) return;
    this.shownError = message;

    const alert = findElement(this.workbench, "#trouble");
    alert.textContent = message;
    if (unsaved) alert.append(...this.adviceFor(path, unsaved));
  }

  private saveStatus(): string {
    const openFiles = [...this.openFiles.values()];
    if (openFiles.some((openFile) => openFile.saveError)) return "Not saved";
    return openFiles.some((openFile) => openFile.isDirty) ? "Saving…" : "Saved";
  }
}
