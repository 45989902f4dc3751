// One open file. It saves itself, but only over the version that it was read from.

import type { EditorState } from "@codemirror/state";
import { homeFile, isRefusal, json, Refusal, request } from "../requests.ts";
import { newState } from "./code.ts";
import type { Drafts } from "./drafts.ts";

const PAUSE_MS = 600;
const RETRY_MS = 4000;

interface Version {
  text: string;
  /** Empty if there is no such file. */
  tag: string;
}

async function read(path: string): Promise<Version> {
  const answer = await request("GET", homeFile(path));
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(answer.response);
    if (!text.includes("\0")) return { text, tag: answer.getResponseHeader("ETag") ?? "" };
  } catch {}
  throw new Refusal({ code: "not_text", detail: `"${path}" is not text in UTF-8, so it cannot be edited here.` });
}

const readIfThere = (path: string): Promise<Version | undefined> =>
  read(path).catch((error) => (isRefusal(error, "not_found") ? undefined : Promise.reject(error)));

export class Sheet {
  state!: EditorState;
  /** Why it is not saved. */
  refusal?: Refusal;
  /** Whether what is not saved is at least in a draft. */
  isKept = true;
  private saved!: Version;
  /** A text that was sent without an answer coming back. The server may have saved it. */
  private unanswered?: string;
  private lineEnd = "\n";
  private pause = 0;
  private saving = Promise.resolve();

  private constructor(
    readonly path: string,
    private readonly drafts: Drafts,
    private readonly onChange: () => void,
  ) {}

  static async open(path: string, drafts: Drafts, onChange: () => void): Promise<Sheet> {
    const sheet = new Sheet(path, drafts, onChange);
    const draft = drafts.adopt(path);
    const stored = await read(path).catch((error) => {
      if (draft && isRefusal(error, "not_found")) return { text: "", tag: "" };
      throw error;
    });
    sheet.begin(stored, draft?.text);
    // If the file has changed since the draft was begun, saving it is refused.
    if (draft && sheet.isDirty && draft.unanswered !== stored.text) sheet.saved.tag = draft.tag;
    void sheet.save();
    return sheet;
  }

  private begin(version: Version, text = version.text): void {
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
    return isRefusal(this.refusal, "changed");
  }

  private keepDraft(): void {
    if (this.isDirty)
      this.isKept = this.drafts.keep(this.path, { text: this.text, tag: this.saved.tag, unanswered: this.unanswered });
    else this.drafts.drop(this.path);
    this.onChange();
  }

  private saveIn(milliseconds: number): void {
    clearTimeout(this.pause);
    this.pause = window.setTimeout(() => this.save(), milliseconds);
  }

  private onEdit(state: EditorState): void {
    this.state = state;
    this.keepDraft();
    this.saveIn(PAUSE_MS);
  }

  /** It never fails: see `refusal`. */
  save(overwrites = false): Promise<void> {
    const write = async (): Promise<void> => {
      if (this.hasConflict && !overwrites) return;
      try {
        if (this.unanswered !== undefined) await this.findOutWhatWasSaved();
        if (this.isDirty || overwrites) await this.send(overwrites);
        this.refusal = undefined;
      } catch (error) {
        this.refusal = error as Refusal;
        this.saveIn(RETRY_MS);
      }
      this.keepDraft();
    };
    this.saving = this.saving.then(write);
    return this.saving;
  }

  private async send(overwrites: boolean): Promise<void> {
    const { text, saved } = this;
    const expected: Record<string, string> = saved.tag ? { "If-Match": saved.tag } : { "If-None-Match": "*" };
    this.unanswered = text;
    this.keepDraft();
    try {
      const { digest } = await json<{ digest: string }>("PUT", homeFile(this.path), {
        body: text,
        headers: overwrites ? {} : expected,
      });
      this.saved = { text, tag: `"${digest}"` };
      this.unanswered = undefined;
    } catch (error) {
      if (!isRefusal(error, "unreachable")) this.unanswered = undefined;
      throw error;
    }
  }

  /** Otherwise this editor's own last save would look like somebody else's change. */
  private async findOutWhatWasSaved(): Promise<void> {
    const stored = await readIfThere(this.path);
    if (stored && stored.text === this.unanswered) this.saved = stored;
    this.unanswered = undefined;
  }

  /** Ends a conflict. The other version goes to `copy`, and this one takes its place. */
  async saveBesideOther(copy: string): Promise<void> {
    await this.saving;
    const other = await readIfThere(this.path);
    if (other) await request("PUT", homeFile(copy), { body: other.text, headers: { "If-None-Match": "*" } });
    this.saved = other ?? { text: "", tag: "" };
    this.refusal = undefined;
    await this.save();
  }

  /** Takes the server's version, unless something has been typed here that it would replace. */
  async refresh(discards = false): Promise<void> {
    await this.saving;
    const before = this.saved;
    const stored = await read(this.path);
    if (!discards && (this.isDirty || this.saved !== before || stored.tag === before.tag)) return;
    this.begin(stored);
    this.refusal = undefined;
    this.keepDraft();
  }

  /** With whatever has not been saved. */
  async close(): Promise<void> {
    await this.saving;
    clearTimeout(this.pause);
    this.saved.text = this.text;
    this.drafts.drop(this.path);
  }
}
