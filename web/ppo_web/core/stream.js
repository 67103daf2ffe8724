// The websocket client: updates `state.runs`, dispatches records to subscribers, and reconnects.

import { ApiError, getJson, resolveRoute } from "./api.js";
import { signIn } from "./session.js";
import { setState, state } from "./store.js";

const RETRY_MS = 1000;
const HEARTBEAT_PERIOD_MS = 1500;
const HEARTBEAT_TIMEOUT_MS = 3000;

/** @typedef {(message: Api["RecordsMessage"]) => void} Listener */
/** @typedef {{ after: number, listeners: Set<Listener>, last?: Api["RecordsMessage"] }} Cursor */

/** @type {Map<string, Cursor>} */
const cursors = new Map();
/** @type {WebSocket | undefined} */
let socket;

/**
 * Calls `listener` with a run's latest record, then with each later batch.
 * @param {string} runId
 * @param {Listener} listener Receives each new value.
 * @returns {Dispose}
 */
export function subscribeToRecords(runId, listener) {
  const latestUpdate = state.runs.get(runId)?.update ?? 0;
  const cursor = cursors.get(runId) ?? {
    after: Math.max(0, latestUpdate - 1),
    listeners: new Set(),
  };
  cursors.set(runId, cursor);
  cursor.listeners.add(listener);
  if (cursor.last) listener(cursor.last);
  else sendSubscriptions();
  return () => {
    if (!cursor.listeners.delete(listener) || cursor.listeners.size) return;
    cursors.delete(runId);
    sendSubscriptions();
  };
}

function sendSubscriptions() {
  if (socket?.readyState !== WebSocket.OPEN) return;
  const after = Object.fromEntries([...cursors].map(([id, cursor]) => [id, cursor.after]));
  socket.send(JSON.stringify({ after }));
}

/** Resolves once the declarations are loaded and the socket is opening; retries until then. */
export async function connectStream() {
  let sessionKey;
  for (;;) {
    try {
      sessionKey = await signIn();
      setState({ declarations: await getJson("/api/declarations") });
      break;
    } catch (error) {
      if (error instanceof ApiError && [401, 403].includes(error.status)) {
        setState({ connection: "unauthorized", accessError: error.message });
      } else setState({ connection: "lost" });
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
  socket = new WebSocket(resolveRoute("/api/stream?compact=true").replace("http", "ws"), [
    "pposcope",
    `pposcope.${sessionKey}`,
  ]);
  socket.onopen = sendSubscriptions;
  socket.onmessage = ({ data }) => handleMessage(JSON.parse(data));
  socket.onclose = () => {
    setState({ connection: "lost" });
    setTimeout(connectStream, RETRY_MS);
  };
}

/** Polls the server, because the websocket stays open while the server's process is suspended. */
export async function monitorConnection() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, HEARTBEAT_PERIOD_MS));
    const monitoredSocket = socket;
    if (state.connection !== "open" || document.hidden) continue;
    const timer = setTimeout(() => setState({ connection: "lost" }), HEARTBEAT_TIMEOUT_MS);
    // A failed request means that the server is gone, which the socket's close event reports.
    /** @type {Api["StorageStatus"] | void} */
    const storage = await getJson("/api/storage").catch(() => {});
    if (storage && storage.notice !== state.storageNotice)
      setState({ storageNotice: storage.notice });
    clearTimeout(timer);
    if (monitoredSocket?.readyState === WebSocket.OPEN) setState({ connection: "open" });
  }
}

/**
 * Returns the runs of the first message. They share the values that are equal.
 * @param {Api["RunPatch"][]} patches
 */
function applyPatches(patches) {
  /** @type {Record<string, any>} */
  let run = {};
  return patches.map(({ replaced, merged }) => {
    run = { ...run, ...replaced };
    for (const name in merged) run[name] = { ...run[name], ...merged[name] };
    return /** @type {Run} */ (run);
  });
}

/** @type {(runs: Map<string, Run>, changedRuns: Run[], deletedIds?: string[]) => void} */
function storeRuns(runs, changedRuns, deletedIds = []) {
  for (const run of changedRuns)
    runs.set(run.id, state.isReadOnly ? { ...run, allowed_commands: [] } : run);
  for (const id of deletedIds) runs.delete(id);
  setState({ runs, connection: "open" });
}

/** @param {Api["StreamMessages"]["from_server"]} message */
function handleMessage(message) {
  if (message.type === "run_patches") return storeRuns(new Map(), applyPatches(message.patches));
  if (message.type === "runs") return storeRuns(new Map(state.runs), message.runs, message.deleted);
  const cursor = cursors.get(message.run_id);
  const lastUpdate = message.records.at(-1)?.update ?? 0;
  if (!cursor) return;
  if (lastUpdate <= cursor.after && message.revision === (cursor.last?.revision ?? 0)) return;
  Object.assign(cursor, { after: lastUpdate, last: message });
  for (const listener of cursor.listeners) listener(message);
}
