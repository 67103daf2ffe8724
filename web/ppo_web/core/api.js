// The HTTP client. Annotate the receiving variable to type a response.

/** An error response from the server, or a network failure (status 0). */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {Pick<Api["ErrorResponse"], "detail" | "problems"> & Partial<Api["ErrorResponse"]>} body
   */
  constructor(status, { detail, problems, code, nearest_update }) {
    super(detail);
    this.code = code;
    this.nearestUpdate = nearest_update ?? null;
    this.status = status;
    this.problems = problems;
  }
}

let credential = "";

/** @param {string} value Sent with every later request. */
export function setCredential(value) {
  credential = value;
}

/**
 * Called as a request is sent. The function that it returns is called when the response begins.
 * @typedef {(requestId: string) => () => void} RequestWatcher
 */

/** @type {RequestWatcher | undefined} */
let defaultWatcher;

/** @param {RequestWatcher} watcher Watches downloads, and writes that have no abort signal. */
export function setDefaultWatcher(watcher) {
  defaultWatcher = watcher;
}

/**
 * Returns a route's URL under the page's path prefix, which a proxy may have added.
 * @param {string} path The route, starting with /api.
 */
export function resolveRoute(path) {
  return new URL(`..${path}`, import.meta.url).href;
}

/** @typedef {Record<string, string | number | boolean | string[] | null | undefined>} Query */

/**
 * Appends a query string. Null values are omitted, and an array repeats its parameter.
 * @param {string} path
 * @param {Query} [query]
 */
function buildRequestUrl(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((item) => [name, String(item)]),
  );
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

/**
 * Returns a handler that converts a network failure to an ApiError, unless `signal` aborted.
 * @param {AbortSignal} [signal]
 * @returns {(error: unknown) => never}
 */
function createNetworkErrorHandler(signal) {
  return (error) => {
    if (signal?.aborted) throw error;
    throw new ApiError(0, { detail: "The server cannot be reached.", problems: [] });
  };
}

/**
 * Sends a request and returns the raw response. Throws an ApiError on failure.
 * @param {string} method The HTTP method.
 * @param {string} path The route, starting with /api.
 * @param {unknown} [body] Serialized as JSON.
 * @param {AbortSignal} [signal] Aborts the request.
 * @param {RequestWatcher} [watcher] Follows its progress.
 */
export async function sendRequest(
  method,
  path,
  body,
  signal,
  watcher = method === "GET" || signal ? undefined : defaultWatcher,
) {
  const headers = new Headers({ "X-PPOScope-Credential": encodeURIComponent(credential) });
  if (body !== undefined) headers.set("Content-Type", "application/json");
  const requestId = crypto.getRandomValues(new Uint32Array(3)).join("-");
  if (watcher) headers.set("X-PPOScope-Request", requestId);
  const stopWatching = watcher?.(requestId);
  const options = { method, headers, signal, body: JSON.stringify(body) };
  const response = await fetch(resolveRoute(path), options)
    .catch(createNetworkErrorHandler(signal))
    .finally(stopWatching);
  if (response.status === 500) {
    throw new ApiError(500, {
      detail: "Internal server error. See the server's log for details.",
      problems: [],
    });
  }
  if (!response.ok) {
    // A proxy's own error page is not JSON.
    const proxyError = { detail: `The proxy answered ${response.status}.`, problems: [] };
    throw new ApiError(response.status, await response.json().catch(() => proxyError));
  }
  return response;
}

/**
 * Sends a GET request and parses its response.
 * @template T
 * @param {string} path The route, starting with /api.
 * @param {Query} [query] The query parameters.
 * @param {AbortSignal} [signal] Aborts the request.
 * @param {RequestWatcher} [watcher] Follows its progress.
 * @returns {Promise<T>}
 */
export async function getJson(path, query, signal, watcher) {
  return (
    await sendRequest("GET", buildRequestUrl(path, query), undefined, signal, watcher)
  ).json();
}

/**
 * Sends a POST request and parses its response.
 * @template T
 * @param {string} path The route, starting with /api.
 * @param {unknown} [body] Serialized as JSON.
 * @param {AbortSignal} [signal] Aborts the request.
 * @returns {Promise<T>}
 */
export async function postJson(path, body, signal) {
  return (await sendRequest("POST", path, body, signal)).json();
}

/**
 * Sends a PUT request whose response has no content.
 * @param {string} path The route, starting with /api.
 * @param {Query} query The query parameters.
 * @param {unknown} body Serialized as JSON.
 */
export async function putJson(path, query, body) {
  await sendRequest("PUT", buildRequestUrl(path, query), body);
}

/**
 * Posts a request and yields each parsed line of its JSON Lines response.
 * @param {string} path The route, starting with /api.
 * @param {unknown} body Serialized as JSON.
 * @param {AbortSignal} [signal] Aborts the request.
 * @returns {AsyncGenerator<any>}
 */
export async function* streamJsonLines(path, body, signal) {
  const response = await sendRequest("POST", path, body, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  const readChunk = () => reader?.read().catch(createNetworkErrorHandler(signal));
  for (let chunk = await readChunk(); chunk?.value; chunk = await readChunk()) {
    const lines = (partialLine + chunk.value).split("\n");
    partialLine = lines.pop() ?? "";
    for (const line of lines) yield JSON.parse(line);
  }
}

/**
 * Downloads a response under its Content-Disposition file name. Throws an ApiError on failure.
 * @param {string} path The route, starting with /api.
 * @param {Query} query The query parameters.
 */
export async function downloadFile(path, query) {
  const response = await sendRequest(
    "GET",
    buildRequestUrl(path, query),
    undefined,
    undefined,
    defaultWatcher,
  );
  const name = response.headers.get("Content-Disposition")?.match(/filename="([^"]+)"/)?.[1];
  saveFile(await response.blob(), name);
}

/**
 * Saves a file through the browser's downloads.
 * @param {Blob} content
 * @param {string | undefined} name The suggested file name.
 */
export function saveFile(content, name) {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/**
 * Returns the message of a field's first problem, or null if it has none.
 * @param {Problem[]} problems
 * @param {string} field
 */
export function findFieldError(problems, field) {
  return problems.find((problem) => problem.field === field)?.message ?? null;
}
