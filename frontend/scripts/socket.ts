// A WebSocket that comes back by itself, with a notice while any is away.

const NORMAL_CLOSE = 1000;
/** The login has ended, or the user's role has changed. */
const POLICY_CLOSE = 1008;
const away = new Set<unknown>();

function setAway(socket: unknown, isAway: boolean): void {
  if (isAway) away.add(socket);
  else away.delete(socket);
  document.getElementById("offline")?.toggleAttribute("hidden", away.size === 0);
}

/** `path` is asked again for each connection, so that it can say where to continue. */
export function listen(path: () => string, onText: (text: string) => void, failures = 0): void {
  const url = new URL(path(), location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url);
  socket.addEventListener("open", () => {
    failures = 0;
    setAway(onText, false);
  });
  socket.addEventListener("message", (event: MessageEvent<string>) => onText(event.data));
  socket.addEventListener("close", (event) => {
    if (event.code === NORMAL_CLOSE) return;
    // Not at once, since this page may itself be logging out, and about to be left.
    if (event.code === POLICY_CLOSE) return void setTimeout(() => location.reload(), 1000);
    // Leaving the page also closes it, and that deserves no notice.
    setAway(onText, failures > 0);
    setTimeout(() => listen(path, onText, failures + 1), Math.min(500 * 2 ** failures, 5000));
  });
}
