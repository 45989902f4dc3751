// A file that is open in the editor saves itself, but only over the version that it was read from.

import type { EditorState } from "@codemirror/state";
import { homeFileUrl, isProblem, RequestError, request, requestJson } from "../requests.ts";
import { newState } from "./code.ts";
import type { Drafts } from "./drafts.ts";

const TYPING_PAUSE_MS = 600;
const RETRY_MS = 4000;

interface Version {
  text: string;
  /** The ETag is empty if there is no such file. */
  tag: string;
}

async function read(path: string): Promise<Version> {
  const reply = await request("GET", homeFileUrl(path));
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(reply.bytes);
    if (!text.includes("\0")) return { text, tag: reply.header("ETag") };
  } catch {
    // Bytes that are not UTF-8 are refused below, as binary data is.
  }
  throw new RequestError({ code: "not_text", detail: `"${path}" is not text in UTF-8, so it cannot be edited here.` });
}

async function readIfThere(path: string): Promise<Version | undefined> {
  try {
    return await read(path);
  } catch (error) {
    if (isProblem(error, "not_found")) return undefined;
    throw error;
  }
}

export class OpenFile {
  state!: EditorState;
  /** The reason why the last save failed. */
  saveError?: RequestError;
  /** Whether what is not saved is at least in a draft. */
  isInDraft = true;
  private saved!: Version;
  /** A text that was sent without an answer coming back. The server may have saved it. */
  private unanswered?: string;
  private lineEnd = "\n";
  private saveTimer = 0;
  private saving = Promise.resolve();

  private constructor(
    readonly path: string,
    private readonly drafts: Drafts,
    private readonly onChange: () => void,
  ) {}

  static async open(path: string, drafts: Drafts, onChange: () => void): Promise<OpenFile> {
    const openFile = new OpenFile(path, drafts, onChange);
    const draft = drafts.adopt(path);
    const stored = await read(path).catch((error) => {
      if (draft && isProblem(error, "not_found")) return { text: "", tag: "" };
      throw error;
    });
    openFile.reset(stored, draft?.text);
    // If the file has changed since the draft was begun, saving it is refused.
    if (draft && openFile.isDirty && draft.unanswered !== stored.text) openFile.saved.tag = draft.tag;
    void openFile.save();
    return openFile;
  }

  private reset(version: Version, text = version.text): void {
    this.lineEnd = /^[^\n]*\r\n/.test(text) ? "\r\n" : "\n";
    // Mixed line ends alone are no change.
    this.saved = { ...version, text: version.text.replace(/\r\n?|\n/g, this.lineEnd) };
    this.state = newState(this.path, text, (state) => this.onEdit(state));
  }

  get text(): string {
    return this.state.doc.sliceString(0, undefined, this.lineEnd);
  }

  get isDirty(): boolean {
    return this.text !== this.saved.text;
  }

  get hasConflict(): boolean {
    return isProblem(this.saveError, "changed");
  }

  private keepDraft(): void {
    if (this.isDirty) {
      const draft = { text: this.text, tag: this.saved.tag, unanswered: this.unanswered };
      this.isInDraft = this.drafts.keep(this.path, draft);
    } else {
      this.drafts.drop(this.path);
    }
    this.onChange();
  }

  private saveIn(milliseconds: number): void {
    clearTimeout(this.saveTimer);
    this.saveTimer = window.setTimeout(() => this.save(), milliseconds);
  }

  private onEdit(state: EditorState): void {
    this.state = state;
    this.keepDraft();
    this.saveIn(TYPING_PAUSE_MS);
  }

  /** Saves the file once any earlier save has ended. It never throws, and leaves a failure in `saveError`. */
  save({ overwrites = false } = {}): Promise<void> {
    this.saving = this.saving.then(() => this.saveNow(overwrites));
    return this.saving;
  }

  private async saveNow(overwrites: boolean): Promise<void> {
    if (this.hasConflict && !overwrites) return;
    try {
      if (this.unanswered !== undefined) await this.findOutWhatWasSaved();
      if (this.isDirty || overwrites) await this.send(overwrites);
      this.saveError = undefined;
    } catch (error) {
      this.saveError = error as RequestError;
      this.saveIn(RETRY_MS);
    }
    this.keepDraft();
  }

  private async send(overwrites: boolean): Promise<void> {
    const { text, saved } = this;
    const expected: Record<string, string> = saved.tag ? { "If-Match": saved.tag } : { "If-None-Match": "*" };
    this.unanswered = text;
    this.keepDraft();
    try {
      const { digest } = await requestJson<{ digest: string }>("PUT", homeFileUrl(this.path), {
        body: text,
        headers: overwrites ? {} : expected,
      });
      this.saved = { text, tag: `"${digest}"` };
      this.unanswered = undefined;
    } catch (error) {
      if (!isProblem(error, "unreachable")) this.unanswered = undefined;
      throw error;
    }
  }

  /** Finds out whether an unanswered save arrived. Otherwise it would look like somebody else's change. */
  private async findOutWhatWasSaved(): Promise<void> {
    const stored = await readIfThere(this.path);
    if (stored && stored.text === this.unanswered) this.saved = stored;
    this.unanswered = undefined;
  }

  /** Ends a conflict. The other version goes to `copy`, and this one takes its place. */
  async saveBesideOther(copy: string): Promise<void> {
    await this.saving;
    const other = await readIfThere(this.path);
    if (other) await request("PUT", homeFileUrl(copy), { body: other.text, headers: { "If-None-Match": "*" } });
    this.saved = other ?? { text: "", tag: "" };
    this.saveError = undefined;
    await this.save();
  }

  /** Takes the server's version, unless something has been typed here that it would replace. */
  async refresh({ discardsEdits = false } = {}): Promise<void> {
    await this.saving;
    const before = this.saved;
    const stored = await read(this.path);
    const wasEditedHere = this.isDirty || this.saved !== before;
    if (!discardsEdits && (wasEditedHere || stored.tag === before.tag)) return;

    this.reset(stored);
    this.saveError = undefined;
    this.keepDraft();
  }

  /** Closes the file, and discards whatever has not been saved. */
  async close(): Promise<void> {
    await this.saving;
    clearTimeout(this.saveTimer);
    this.saved.text = this.text;
    this.drafts.drop(this.path);
  }
}
