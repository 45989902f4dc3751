// A WebSocket that comes back by itself, with a notice while any is away.

import { rooted } from "../dom.ts";

const NORMAL_CLOSE = 1000;
/** The login has ended, or the user's role has changed. */
const POLICY_CLOSE = 1008;
const away = new Set<unknown>();

function setAway(socket: unknown, isAway: boolean): void {
  if (isAway) away.add(socket);
  else away.delete(socket);
  document.getElementById("offline")?.toggleAttribute("hidden", away.size === 0);
}

/** `path` is asked again for each connection, so that it can say where to continue. Returns a way to stop. */
export function listen(path: () => string, onText: (text: string) => void): () => void {
  let [failures, retry, connection] = [0, 0, new AbortController()];
  const stop = (): void => {
    clearTimeout(retry);
    connection.abort();
  };
  const comeBack = (isSure: boolean): void => {
    stop();
    // Leaving the page also closes it, and that deserves no notice.
    setAway(onText, isSure || failures > 0);
    retry = window.setTimeout(connect, Math.min(500 * 2 ** failures++, 5000));
  };
  const connect = (): void => {
    const url = new URL(rooted(path()), location.href);
    url.protocol = url.protocol.replace("http", "ws");
    const socket = new WebSocket(url);
    connection = new AbortController();
    const { signal } = connection;
    const onOpen = (): void => {
      failures = 0;
      setAway(onText, false);
    };
    const onClose = ({ code }: CloseEvent): void => {
      if (code === NORMAL_CLOSE) stop();
      // The editor stays, with what is typed in it. Others wait a moment, since this page may itself be logging out.
      else if (code !== POLICY_CLOSE || document.getElementById("workbench")) comeBack(false);
      else setTimeout(() => location.reload(), 1000);
    };
    signal.addEventListener("abort", () => socket.close());
    socket.addEventListener("open", onOpen, { signal });
    socket.addEventListener("message", (event: MessageEvent<string>) => onText(event.data), { signal });
    socket.addEventListener("close", onClose, { signal });
    // A socket can take minutes to notice that the network has gone.
    addEventListener("offline", () => comeBack(true), { signal });
  };
  connect();
  return () => {
    stop();
    setAway(onText, false);
  };
}
