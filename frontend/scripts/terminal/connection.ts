// Joins a screen to a terminal's WebSocket, and carries on where it was after the socket is cut.
// backend/model/src/terminal.rs describes the messages.

import type { IDisposable, Terminal } from "@xterm/xterm";
import { POLICY_CLOSE, socketUrl } from "../live/socket.ts";
import { isProblem } from "../requests.ts";

/** The server sends no more than this beyond what has been drawn, so Ctrl+C stops a flood at once. */
const WINDOW_BYTES = 256 << 10;
const ACK_STEP_BYTES = WINDOW_BYTES / 8;
const MAX_MESSAGE_BYTES = 64 << 10;
const FIRST_RETRY_MS = 200;
const MAX_RETRY_MS = 3000;
/** The scrollback arrives in one burst. A pause of this length ends it. */
const REPLAY_PAUSE_MS = 250;
/** Matches what follows the escape character in a screen's report to a program, such as of the cursor or the focus. */
const REPORT = /^(\[[?>]?[\d;]*(c|n|I|O|R|\$y)$|[\]P].)/;
const ESCAPE = "\u001b";

type TerminalMessage = { type: "position"; offset: number } | { type: "exit"; code: number; reason: string | null };

/** The shell or the job that a connection leads to. */
export interface Target {
  path: string;
  query?: Record<string, string>;
  /** Returns a sentence on why the terminal is gone for good, if it is. A browser does not say why a socket failed. */
  whyGone(): Promise<string | undefined>;
}

export type State =
  { kind: "connecting" | "connected" | "reconnecting" | "logged out" } | { kind: "ended"; message: string };

export class Connection {
  private socket?: WebSocket;
  /** The offset of the next output. It is unknown until the first connection has been made. */
  private offset?: number;
  private failures = 0;
  private retryTimer = 0;
  private isStopped = false;
  private attempt = new AbortController();
  private readonly listeners: IDisposable[];
  /** Keys that were typed before the first connection. Later ones are dropped, since their moment may have passed. */
  private typedAhead: Uint8Array<ArrayBuffer>[] = [];
  private isReplaying = true;
  private replayTimer = 0;

  constructor(
    private readonly screen: Terminal,
    private readonly target: Target,
    private readonly onState: (state: State) => void,
    private readonly onOutput: () => void,
  ) {
    this.listeners = [
      screen.onData((text) => this.onData(text)),
      screen.onBinary((text) => this.sendInput(Uint8Array.from(text, (character) => character.charCodeAt(0)))),
      screen.onResize(() => this.sendSize()),
    ];
    onState({ kind: "connecting" });
    this.connect();
  }

  stop(): void {
    this.isStopped = true;
    this.disconnect();
    clearTimeout(this.replayTimer);
    for (const listener of this.listeners) listener.dispose();
  }

  sendSize(): void {
    this.sendMessage({ type: "resize", columns: this.screen.cols, rows: this.screen.rows });
  }

  private connect(): void {
    const { cols, rows } = this.screen;
    const query = new URLSearchParams({
      ...this.target.query,
      columns: `${cols}`,
      rows: `${rows}`,
      window: `${WINDOW_BYTES}`,
    });
    if (this.offset !== undefined) query.set("offset", `${this.offset}`);

    const socket = new WebSocket(socketUrl(`${this.target.path}?${query}`));
    socket.binaryType = "arraybuffer";
    this.socket = socket;
    this.attempt = new AbortController();
    const { signal } = this.attempt;
    const acknowledge = this.acknowledger(signal);
    signal.addEventListener("abort", () => socket.close());
    socket.addEventListener(
      "message",
      ({ data }) => (typeof data === "string" ? this.onMessage(JSON.parse(data)) : this.show(data, acknowledge)),
      { signal },
    );
    socket.addEventListener("close", ({ code }) => this.onCut(code), { signal });
    // A socket can take minutes to notice that the network has gone.
    addEventListener("offline", () => this.onCut(), { signal });
  }

  private disconnect(): void {
    clearTimeout(this.retryTimer);
    this.attempt.abort();
  }

  private onMessage(message: TerminalMessage): void {
    if (message.type === "exit") {
      const withCode = message.code === 0 ? "" : ` with exit code ${message.code}`;
      this.end({ kind: "ended", message: message.reason ?? `The shell has ended${withCode}.` });
      return;
    }
    if (this.offset !== undefined && message.offset > this.offset)
      this.screen.write("\r\n[Some output is left out.]\r\n");
    this.offset = message.offset;
    this.failures = 0;
    this.onState({ kind: "connected" });
    this.sendSize();
    for (const keys of this.typedAhead.splice(0)) this.sendInput(keys);
  }

  private show(frame: ArrayBuffer, acknowledge: (offset: number) => void): void {
    // The first byte names the stream, and a screen shows both alike.
    const output = new Uint8Array(frame, 1);
    const end = (this.offset ?? 0) + output.length;
    this.offset = end;
    this.screen.write(output, () => {
      acknowledge(end);
      this.prolongReplay();
    });
    this.onOutput();
  }

  /** Returns a function that tells one socket, now and then, how far the screen has come. */
  private acknowledger(signal: AbortSignal): (offset: number) => void {
    let acknowledged = 0;
    return (offset) => {
      if (signal.aborted || offset - acknowledged < ACK_STEP_BYTES) return;
      acknowledged = offset;
      this.sendMessage({ type: "ack", offset });
    };
  }

  private prolongReplay(): void {
    if (!this.isReplaying) return;
    clearTimeout(this.replayTimer);
    this.replayTimer = window.setTimeout(() => {
      this.isReplaying = false;
    }, REPLAY_PAUSE_MS);
  }

  private onData(text: string): void {
    // The questions in the scrollback were answered long ago. New answers would land on the command line.
    const isReport = text.startsWith(ESCAPE) && REPORT.test(text.slice(1));
    if (isReport && this.isReplaying) return;
    this.isReplaying = false;
    this.sendInput(new TextEncoder().encode(text));
  }

  private sendInput(bytes: Uint8Array<ArrayBuffer>): void {
    if (this.offset === undefined) {
      this.typedAhead.push(bytes);
    } else if (this.socket?.readyState === WebSocket.OPEN) {
      for (let start = 0; start < bytes.length; start += MAX_MESSAGE_BYTES) {
        this.socket.send(bytes.subarray(start, start + MAX_MESSAGE_BYTES));
      }
    }
  }

  private sendMessage(message: object): void {
    if (this.socket?.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify(message));
  }

  private async onCut(code?: number): Promise<void> {
    this.disconnect();
    if (code === POLICY_CLOSE) return this.end({ kind: "logged out" });
    this.onState({ kind: "reconnecting" });

    // The first try is made regardless, since it brings the last output of a shell that has just ended.
    const ending = this.failures > 0 ? await this.findEnding() : undefined;
    if (this.isStopped) return;
    if (ending) return this.end(ending);
    const delay = Math.min(FIRST_RETRY_MS * 2 ** this.failures, MAX_RETRY_MS);
    this.failures += 1;
    this.retryTimer = window.setTimeout(() => this.connect(), delay);
  }

  private async findEnding(): Promise<State | undefined> {
    try {
      const message = await this.target.whyGone();
      return message === undefined ? undefined : { kind: "ended", message };
    } catch (error) {
      return isProblem(error, "unauthenticated") ? { kind: "logged out" } : undefined;
    }
  }

  private end(state: State): void {
    this.stop();
    this.onState(state);
  }
}
