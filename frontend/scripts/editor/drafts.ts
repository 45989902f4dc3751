// What has been typed and not saved stays in the browser, and so outlasts a reload, a crash or the end of a login.

export interface Draft {
  text: string;
  /** The ETag of the version that the draft was begun from. */
  tag: string;
  /** A text that was being saved, with no answer yet. */
  unanswered?: string;
}

/** Each tab has drafts of its own, so that none replaces another's. */
const TAB_ID = Math.random().toString(36).slice(2);

export class Drafts {
  constructor(private readonly user: string) {}

  private prefix(path: string): string {
    return `draft\n${this.user}\n${path}\n`;
  }

  /** Returns false if the browser has no room for the draft. */
  keep(path: string, draft: Draft): boolean {
    try {
      localStorage.setItem(this.prefix(path) + TAB_ID, JSON.stringify(draft));
      return true;
    } catch {
      return false;
    }
  }

  drop(path: string): void {
    localStorage.removeItem(this.prefix(path) + TAB_ID);
  }

  /** Returns a draft that any tab has left. It belongs to this tab from now on. */
  adopt(path: string): Draft | undefined {
    const key = Object.keys(localStorage).find((key) => key.startsWith(this.prefix(path)));
    if (!key) return undefined;

    const draft: Draft | null = JSON.parse(localStorage.getItem(key) || "null");
    if (!draft) return undefined;
    localStorage.removeItem(key);
    this.keep(path, draft);
    return draft;
  }

  /** Returns the paths of the files that have a draft. */
  paths(): string[] {
    const own = Object.keys(localStorage).filter((key) => key.startsWith(`draft\n${this.user}\n`));
    return own.map((key) => key.split("\n")[2] ?? "");
  }
}
