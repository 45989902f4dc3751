// Uploads files and folders to the home folder.

import { homeFileUrl, isProblem, request } from "../requests.ts";
import { describeLeftOut, modifiedAt, type PlacedFile, showLeftOut, type UploadItem } from "./items.ts";

const PARALLEL_UPLOADS = 4;
/** Even an empty file takes a while, so each counts for this much more in the progress. */
const OVERHEAD_BYTES = 50_000;

/** Asks once whether files that are there may be replaced, and stops at the first refusal. */
export async function uploadHome(
  folder: string,
  items: UploadItem[],
  onProgress: (fraction: number) => void,
): Promise<void> {
  showLeftOut(describeLeftOut(items));
  const files = items.flatMap((item) => placeInFolder(folder, item));
  await new HomeUpload(files, onProgress).run();
}

function placeInFolder(folder: string, item: UploadItem): PlacedFile[] {
  const folders = [folder, item.isFolder ? item.name : ""].filter(Boolean);
  return [...item.files].map(([path, file]) => ({ path: [...folders, path].join("/"), file }));
}

class HomeUpload {
  private readonly totalBytes: number;
  private sentBytes = 0;
  /** This is undefined until the user has been asked. */
  private mayReplace?: boolean;

  constructor(
    private waiting: PlacedFile[],
    private readonly onProgress: (fraction: number) => void,
  ) {
    this.totalBytes = waiting.reduce((sum, { file }) => sum + file.size + OVERHEAD_BYTES, 0);
  }

  /** A failure is reported only once the uploads that are under way have ended. */
  async run(): Promise<void> {
    const senders = Array.from({ length: PARALLEL_UPLOADS }, () => this.sendWaitingFiles());
    for (const result of await Promise.allSettled(senders)) {
      if (result.status === "rejected") throw result.reason;
    }
  }

  private async sendWaitingFiles(): Promise<void> {
    for (let next = this.waiting.shift(); next; next = this.waiting.shift()) {
      try {
        await this.sendFile(next);
      } catch (error) {
        this.waiting = [];
        throw new Error(`"${next.path}" was not uploaded. ${(error as Error).message}`);
      }
    }
  }

  private async sendFile({ path, file }: PlacedFile): Promise<void> {
    let countedBytes = 0;
    const onProgress = (bytes: number): void => {
      this.sentBytes += bytes - countedBytes;
      countedBytes = bytes;
      this.onProgress(this.sentBytes / this.totalBytes);
    };
    const url = homeFileUrl(path, { modified_at: modifiedAt(file) });
    const put = (headers: Record<string, string>) => request("PUT", url, { body: file, headers, onProgress });

    try {
      await put(this.mayReplace ? {} : { "If-None-Match": "*" });
    } catch (error) {
      if (!isProblem(error, "changed")) throw error;
      this.mayReplace ??= confirm(`There is another "${path}". Replace it, and any others that are in the way?`);
      if (this.mayReplace) await put({});
    }
    onProgress(file.size + OVERHEAD_BYTES);
  }
}
