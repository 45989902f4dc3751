// The files and folders that a user has picked or dropped.

/** The server takes an empty file of this name for the empty folder that holds it. */
const FOLDER_MARK = ".skep-folder";

/** One file or folder that was picked or dropped. */
export interface UploadItem {
  name: string;
  isFolder: boolean;
  /** A folder's files are keyed by their paths within it, and a lone file by its name. */
  files: Map<string, File>;
  /** The names of what was in the folder and is not to be sent. */
  leftOut: Set<string>;
}

/** A file, and the path that it is to have on the server. */
export interface PlacedFile {
  path: string;
  file: File;
}

export function fileItem(file: File): UploadItem {
  return { name: file.name, isFolder: false, files: new Map([[file.name, file]]), leftOut: new Set() };
}

function emptyFolderItem(name: string): UploadItem {
  return { name, isFolder: true, files: new Map(), leftOut: new Set() };
}

export function displayName(item: UploadItem): string {
  return item.isFolder ? `${item.name}/` : item.name;
}

/** A folder that comes alone is the project, and its contents are the top of the job. */
export function filesByJobPath(items: UploadItem[]): PlacedFile[] {
  return items.flatMap((item) => {
    const prefix = item.isFolder && items.length > 1 ? `${item.name}/` : "";
    return [...item.files].map(([path, file]) => ({ path: prefix + path, file }));
  });
}

/** Returns when the file was last written, in the form in which the server reads times. */
export function modifiedAt(file: File): string {
  return new Date(Math.max(file.lastModified, 0)).toISOString();
}

/** Version control, caches and credentials are left out. The server gives the list, which the `skep` command shares. */
function isLeftOut(name: string): boolean {
  const patterns = document.querySelector<HTMLMetaElement>("meta[name=left-out]")?.content.split(" ") ?? [];
  return patterns.some((pattern) => (pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern));
}

/** Returns a sentence that names what is left out of these items. It is empty if nothing is. */
export function describeLeftOut(items: UploadItem[]): string {
  const names = [...new Set(items.flatMap((item) => [...item.leftOut]))].sort();
  return names.length > 0 ? `Left out, as version control, caches or credentials: ${names.join(", ")}.` : "";
}

export function showLeftOut(sentence: string): void {
  const note = document.querySelector<HTMLElement>("[data-left-out]");
  if (!note) return;
  note.textContent = sentence;
  note.hidden = !sentence;
}

/** Opens the browser's own dialog. */
export function openFilePicker(kind: "files" | "folder", onPicked: (items: UploadItem[]) => void): void {
  const input = document.createElement("input");
  input.type = "file";
  input.multiple = true;
  input.webkitdirectory = kind === "folder";
  input.addEventListener("change", () => {
    const picked = [...(input.files ?? [])];
    onPicked(kind === "folder" ? pickedFolder(picked) : picked.map(fileItem));
  });
  input.click();
}

function pickedFolder(picked: File[]): UploadItem[] {
  const name = picked[0]?.webkitRelativePath.split("/")[0];
  if (!name) return [];

  const item = emptyFolderItem(name);
  for (const file of picked) {
    const path = file.webkitRelativePath.slice(name.length + 1);
    const unwanted = path.split("/").find(isLeftOut);
    if (unwanted) item.leftOut.add(unwanted);
    else item.files.set(path, file);
  }
  return [item];
}

/** The whole page takes a drop, since a miss would otherwise open the file in its place. */
export function onDrop(onDropped: (items: UploadItem[]) => void, onFailure: (error: Error) => void): void {
  const { classList } = document.body;
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    classList.add("dragging");
  });
  document.addEventListener("dragleave", () => classList.remove("dragging"));

  const acceptDrop = (event: DragEvent): void => {
    classList.remove("dragging");
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    event.stopPropagation();

    Promise.all([...event.dataTransfer.items].map(readDropped)).then(
      (items) => onDropped(items.flat()),
      (error: Error) => onFailure(new Error(`The folder cannot be read: ${error.message}`)),
    );
  };
  document.addEventListener("drop", acceptDrop, { capture: true });
}

/** This must be called within the drop event, after which the browser takes the items away. */
async function readDropped(dropped: DataTransferItem): Promise<UploadItem[]> {
  const entry = dropped.webkitGetAsEntry();
  const file = dropped.getAsFile();
  if (!entry?.isDirectory) return file ? [fileItem(file)] : [];

  const item = emptyFolderItem(entry.name);
  await addFolder(item, entry as FileSystemDirectoryEntry, "");
  return [item];
}

/** Adds everything beneath `folder` to `item`. `prefix` is that folder's path within the item. */
async function addFolder(item: UploadItem, folder: FileSystemDirectoryEntry, prefix: string): Promise<void> {
  const countBefore = item.files.size;
  for (const entry of await entriesOf(folder)) {
    const path = prefix + entry.name;
    if (isLeftOut(entry.name)) item.leftOut.add(entry.name);
    else if (entry.isDirectory) await addFolder(item, entry as FileSystemDirectoryEntry, `${path}/`);
    else item.files.set(path, await fileOf(entry as FileSystemFileEntry));
  }

  const isEmpty = item.files.size === countBefore;
  if (prefix && isEmpty) item.files.set(prefix + FOLDER_MARK, new File([], FOLDER_MARK));
}

/** Browsers list a folder in batches, the last of which is empty. */
async function entriesOf(folder: FileSystemDirectoryEntry): Promise<FileSystemEntry[]> {
  const reader = folder.createReader();
  const batches: FileSystemEntry[][] = [];
  while (true) {
    const batch = await new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    if (batch.length === 0) return batches.flat();
    batches.push(batch);
  }
}

function fileOf(entry: FileSystemFileEntry): Promise<File> {
  return new Promise((resolve, reject) => entry.file(resolve, reject));
}
