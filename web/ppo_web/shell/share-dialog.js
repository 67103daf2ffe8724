// The dialog that creates, shows and revokes the read-only link.

import { getJson, postJson, sendRequest } from "../core/api.js";
import { createElement, setChildren } from "../core/dom.js";
import { buildUrl } from "../core/url-state.js";
import { createButton, createField } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { showToast } from "../ui/toast.js";

const ROUTE = "/api/read-only-link";
const LOOPBACK_HOSTS = ["localhost", "127.0.0.1", "[::1]"];
const DESCRIPTION =
  "Anyone with this link can watch and compare every run, with its settings, notes and errors. They cannot change, start or export anything, or run your code.";
const LOOPBACK_HINT =
  "This address works only on this machine, or through a tunnel to it. For other machines, start pposcope with --host and --allow-host, and use that name.";

/** @param {string} key */
function buildLinkUrl(key) {
  const url = new URL(buildUrl(), location.href);
  return new URL(`./${url.search}#read-only=${key}`, url).href;
}

/** Opens the dialog. */
export async function openShareDialog() {
  const content = createElement("div", { class: "stack" });
  const createLink = async () => showLink(await postJson(ROUTE));
  const revokeLink = async () => {
    await sendRequest("DELETE", ROUTE);
    showLink({ key: null });
    showToast("Revoked the link. Pages that were open on it are disconnected.");
  };
  /** @param {Pick<Api["ReadOnlyLink"], "key">} link */
  const showLink = ({ key }) => {
    if (key === null) {
      const button = createButton("Create link", createLink, { kind: "primary", icon: "link" });
      setChildren(content, createElement("div", { class: "row" }, button));
      button.focus();
      return;
    }
    const input = createElement("input", { readonly: true, value: buildLinkUrl(key) });
    const copyLink = async () => {
      await navigator.clipboard.writeText(input.value);
      showToast("Copied the read-only link.");
    };
    const hint = LOOPBACK_HOSTS.includes(location.hostname) ? LOOPBACK_HINT : undefined;
    setChildren(
      content,
      createField("Link", input, hint).element,
      createElement(
        "div",
        { class: "row" },
        isSecureContext && createButton("Copy link", copyLink, { kind: "primary" }),
        createButton("Revoke link", revokeLink, { help: "The link stops working at once." }),
      ),
    );
    input.focus();
    input.select();
  };
  /** @type {Api["ReadOnlyLink"]} */
  const link = await getJson(ROUTE);
  openDialog({ title: "Read-only link", body: [createElement("p", {}, DESCRIPTION), content] });
  showLink(link);
}
