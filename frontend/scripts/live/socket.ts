// A WebSocket that reconnects by itself. The page shows a notice while any is disconnected.

import { withRoot } from "../dom.ts";

const NORMAL_CLOSE = 1000;
/** The server closes with this code when the login has ended, or the user's role has changed. */
export const POLICY_CLOSE = 1008;
const FIRST_RETRY_MS = 500;
const MAX_RETRY_MS = 5000;

const disconnected = new Set<ReconnectingSocket>();

/** `path` is asked again for each connection, so that it can say where to continue. Returns a way to stop. */
export function listen(path: () => string, onText: (text: string) => void): () => void {
  const socket = new ReconnectingSocket(path, onText);
  socket.connect();
  return () => socket.stop();
}

export function socketUrl(path: string): URL {
  const url = new URL(withRoot(path), location.href);
  url.protocol = url.protocol.replace("http", "ws");
  return url;
}

class ReconnectingSocket {
  private failures = 0;
  private retryTimer = 0;
  /** Aborting this closes the current socket and removes its listeners. */
  private connection = new AbortController();

  constructor(
    private readonly path: () => string,
    private readonly onText: (text: string) => void,
  ) {}

  connect(): void {
    const socket = new WebSocket(socketUrl(this.path()));

    this.connection = new AbortController();
    const { signal } = this.connection;
    signal.addEventListener("abort", () => socket.close());
    socket.addEventListener("open", () => this.onOpen(), { signal });
    socket.addEventListener("message", (event: MessageEvent<string>) => this.onText(event.data), { signal });
    socket.addEventListener("close", (event) => this.onClose(event.code), { signal });
    // A socket can take minutes to notice that the network has gone.
    addEventListener("offline", () => this.reconnect({ showNotice: true }), { signal });
  }

  stop(): void {
    this.disconnect();
    this.setNotice(false);
  }

  private onOpen(): void {
    this.failures = 0;
    this.setNotice(false);
  }

  private onClose(code: number): void {
    // The editor is never reloaded, since it holds what was typed.
    const isEditor = document.getElementById("workbench") !== null;
    if (code === NORMAL_CLOSE) {
      this.disconnect();
    } else if (code === POLICY_CLOSE && !isEditor) {
      // This page may itself be logging out, so it waits a moment.
      setTimeout(() => location.reload(), 1000);
    } else {
      // Leaving the page also closes the socket, so the first failure deserves no notice.
      this.reconnect({ showNotice: this.failures > 0 });
    }
  }

  private disconnect(): void {
    clearTimeout(this.retryTimer);
    this.connection.abort();
  }

  private reconnect({ showNotice }: { showNotice: boolean }): void {
    this.disconnect();
    this.setNotice(showNotice);
    const delay = Math.min(FIRST_RETRY_MS * 2 ** this.failures, MAX_RETRY_MS);
    this.failures += 1;
    this.retryTimer = window.setTimeout(() => this.connect(), delay);
  }

  private setNotice(isDisconnected: boolean): void {
    if (isDisconnected) disconnected.add(this);
    else disconnected.delete(this);
    document.getElementById("offline")?.toggleAttribute("hidden", disconnected.size === 0);
  }
}
