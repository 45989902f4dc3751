// The files that a user has picked or dropped, by their paths in the job.

export type Files = Map<string, File>;

/** One thing that was picked or dropped. A folder's files are by their paths within it. */
export interface Choice {
  name: string;
  isFolder: boolean;
  files: Files;
  /** The names of what was in the folder and is not to be sent. */
  leftOut: Set<string>;
}

/** Version control, caches and credentials. The server gives the list, which the command shares. */
function isLeftOut(name: string): boolean {
  const patterns = document.querySelector<HTMLMetaElement>("meta[name=left-out]")?.content.split(" ") ?? [];
  return patterns.some((pattern) => (pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern));
}

/** A sentence that names what is left out of these choices. It is empty if nothing is. */
export function describeLeftOut(choices: Choice[]): string {
  const names = [...new Set(choices.flatMap((choice) => [...choice.leftOut]))].sort();
  return names.length > 0 ? `Left out, as version control, caches or credentials: ${names.join(", ")}.` : "";
}

export function showLeftOut(sentence: string): void {
  const place = document.querySelector("[data-left-out]");
  if (place) Object.assign(place, { textContent: sentence, hidden: !sentence });
}
/** The server takes an empty file of this name for the empty folder that holds it. */
const FOLDER_MARK = ".skep-folder";

export function fileChoice(file: File): Choice {
  return { name: file.name, isFolder: false, files: new Map([[file.name, file]]), leftOut: new Set() };
}

function pickedFolder(picked: File[]): Choice[] {
  const name = picked[0]?.webkitRelativePath.split("/")[0];
  if (!name) return [];
  const choice: Choice = { name, isFolder: true, files: new Map(), leftOut: new Set() };
  for (const file of picked) {
    const path = file.webkitRelativePath.slice(name.length + 1);
    const unwanted = path.split("/").find(isLeftOut);
    if (unwanted) choice.leftOut.add(unwanted);
    else choice.files.set(path, file);
  }
  return [choice];
}

async function walk(folder: FileSystemDirectoryEntry, prefix: string, choice: Choice): Promise<Choice> {
  const { files } = choice;
  const reader = folder.createReader();
  const before = files.size;
  const nextBatch = () => new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
  for (let batch = await nextBatch(); batch.length > 0; batch = await nextBatch()) {
    for (const entry of batch) {
      const path = prefix + entry.name;
      if (isLeftOut(entry.name)) choice.leftOut.add(entry.name);
      else if (entry.isDirectory) await walk(entry as FileSystemDirectoryEntry, `${path}/`, choice);
      else
        files.set(path, await new Promise((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject)));
    }
  }
  if (prefix && files.size === before) files.set(prefix + FOLDER_MARK, new File([], FOLDER_MARK));
  return choice;
}

/** Call it within the drop event, after which the browser takes the items away. */
function dropped(transfer: DataTransfer): Promise<Choice[]> {
  const read = async (item: DataTransferItem): Promise<Choice[]> => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    if (!entry?.isDirectory) return file ? [fileChoice(file)] : [];
    const choice: Choice = { name: entry.name, isFolder: true, files: new Map(), leftOut: new Set() };
    return [await walk(entry as FileSystemDirectoryEntry, "", choice)];
  };
  return Promise.all([...transfer.items].map(read)).then((choices) => choices.flat());
}

/** Opens the browser's own dialog. */
export function pick(isFolder: boolean, onPicked: (choices: Choice[]) => void): void {
  const input = Object.assign(document.createElement("input"), {
    type: "file",
    multiple: true,
    webkitdirectory: isFolder,
  });
  input.addEventListener("change", () => {
    const picked = [...(input.files ?? [])];
    onPicked(isFolder ? pickedFolder(picked) : picked.map(fileChoice));
  });
  input.click();
}

/** The whole page takes a drop, since a miss would otherwise open the file in its place. */
export function onDrop(onDropped: (choices: Choice[]) => void, onFailure: (error: Error) => void): void {
  const { classList } = document.body;
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    classList.add("dragging");
  });
  document.addEventListener("dragleave", () => classList.remove("dragging"));
  const take = (event: DragEvent): void => {
    classList.remove("dragging");
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    event.stopPropagation();
    dropped(event.dataTransfer).then(onDropped, (error: Error) =>
      onFailure(new Error(`The folder cannot be read: ${error.message}`)),
    );
  };
  document.addEventListener("drop", take, { capture: true });
}

/** A folder that comes alone is the project, and its contents are the top of the job. */
export function layOut(choices: Choice[]): [string, File][] {
  const prefix = (choice: Choice) => (choice.isFolder && choices.length > 1 ? `${choice.name}/` : "");
  return choices.flatMap((choice) =>
    [...choice.files].map(([path, file]): [string, File] => [prefix(choice) + path, file]),
  );
}

/** When the file was last written, as the server reads times. */
export const modifiedAt = (file: File): string => new Date(Math.max(file.lastModified, 0)).toISOString();
