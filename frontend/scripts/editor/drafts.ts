// What has been typed and not saved stays in the browser, and so outlasts a reload, a crash or the end of a login.

export interface Draft {
  text: string;
  /** The tag of the file that it was begun from. */
  tag: string;
  /** A text that was being saved, with no answer yet. */
  unanswered?: string;
}

/** Each tab has its own, so that none replaces another's. */
const TAB = Math.random().toString(36).slice(2);

export class Drafts {
  constructor(private readonly user: string) {}

  private prefix(path: string): string {
    return `draft\n${this.user}\n${path}\n`;
  }

  /** False if the browser has no room for it. */
  keep(path: string, draft: Draft): boolean {
    try {
      localStorage.setItem(this.prefix(path) + TAB, JSON.stringify(draft));
      return true;
    } catch {
      return false;
    }
  }

  drop(path: string): void {
    localStorage.removeItem(this.prefix(path) + TAB);
  }

  /** One that any tab has left. It is this tab's from now on. */
  adopt(path: string): Draft | undefined {
    const key = Object.keys(localStorage).find((key) => key.startsWith(this.prefix(path)));
    const draft: Draft | undefined = JSON.parse((key && localStorage.getItem(key)) || "null") ?? undefined;
    if (key && draft) {
      localStorage.removeItem(key);
      this.keep(path, draft);
    }
    return draft;
  }

  /** The files that have one. */
  paths(): string[] {
    const own = Object.keys(localStorage).filter((key) => key.startsWith(`draft\n${this.user}\n`));
    return own.map((key) => key.split("\n")[2] ?? "");
  }
}
