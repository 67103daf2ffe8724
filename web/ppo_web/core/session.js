// Signing in. The session key is in web storage, which, unlike a cookie, belongs to one port.

import { ApiError, postJson, sendRequest, setCredential } from "./api.js";
import { persistentStorage, tabStorage } from "./storage.js";
import { setState } from "./store.js";

const isEmbedded = window.top !== window;

/** The token or one-time code that the page was opened with. */
const linkCredential = takeLinkCredential();

// This key stays in the address, so it survives a reload and never replaces an owner's stored key.
const readReadOnlyKey = () => new URLSearchParams(location.hash.slice(1)).get("read-only");
const readOnlyKey = readReadOnlyKey();
setState({ isReadOnly: readOnlyKey !== null });
document.documentElement.classList.toggle("read-only", readOnlyKey !== null);
addEventListener("hashchange", () => readReadOnlyKey() !== readOnlyKey && location.reload());

/** @param {string} key */
async function verifyReadOnlyKey(key) {
  setCredential(key);
  try {
    await sendRequest("GET", "/api/storage");
  } catch (error) {
    if (error instanceof ApiError && error.status === 401)
      error.message = "This read-only link is incomplete or has been revoked. Ask for a new one.";
    throw error;
  }
  return key;
}

/** Reads the credential from the URL, and removes it from the address bar. */
function takeLinkCredential() {
  const url = new URL(location.href);
  const token = url.searchParams.get("token");
  const code = new URLSearchParams(url.hash.slice(1)).get("code");
  if (token !== null) url.searchParams.delete("token");
  // A frame has no address bar, and needs its code to find its key after a reload.
  if (code !== null && !isEmbedded) url.hash = "";
  history.replaceState(history.state, "", url);
  return token ?? code;
}

/**
 * Authenticates later requests, and returns the session key.
 * Throws an ApiError, with status 401 if the server accepts none of the page's credentials.
 */
export async function signIn() {
  if (readOnlyKey !== null) return verifyReadOnlyKey(readOnlyKey);
  const realm = (await sendRequest("GET", "/api/health")).headers.get("X-PPOScope-Realm");
  // Any site may frame the page, so a frame only gets the key that its own code was exchanged for.
  const [storage, name] = isEmbedded
    ? [tabStorage, `frame-key:${linkCredential}`]
    : [persistentStorage, `session-key:${realm}`];
  for (const credential of [storage.get(name), linkCredential]) {
    if (!credential) continue;
    setCredential(credential);
    try {
      /** @type {Api["Session"]} */
      const { key } = await postJson("/api/session");
      storage.set(name, key);
      setCredential(key);
      return key;
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 401)) throw error;
    }
  }
  const detail = isEmbedded
    ? "This output's sign-in code has been used or has expired. Run the cell again."
    : "This browser has no access to the server. Open the link that pposcope printed when it started.";
  throw new ApiError(401, { detail, problems: [], code: "unauthorized" });
}
