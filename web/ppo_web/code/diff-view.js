// The difference between two versions of an environment's code.

import { getJson } from "../core/api.js";
import { createElement } from "../core/dom.js";

/** @type {Record<string, string>} */
const LINE_CLASSES = { "+": "added", "-": "removed", "@": "hunk" };

/** @param {Api["FileDiff"]} file */
function createFileDiff({ path, lines }) {
  return createElement(
    "figure",
    {},
    createElement("figcaption", {}, path),
    lines
      ? createElement(
          "pre",
          { tabindex: 0 },
          lines.map((line) => createElement("span", { class: LINE_CLASSES[line[0]] }, line)),
        )
      : createElement(
          "p",
          { class: "hint" },
          "It changed. The text of installed libraries and of very large files is not stored.",
        ),
  );
}

/** @param {Api["PackageChange"][]} packages */
function createPackageDiff(packages) {
  const lines = packages.flatMap(({ name, before, after }) => [
    ...(before ? [`-${name} ${before}`] : []),
    ...(after ? [`+${name} ${after}`] : []),
  ]);
  return createFileDiff({ path: "Packages", lines });
}

/**
 * Fetches and renders a diff. The user's code is inserted only as text.
 * @param {string} before A version from a run's `code_versions`.
 * @param {string} after Another version.
 */
export async function loadCodeDiff(before, after) {
  /** @type {Api["CodeDiff"]} */
  const { files, packages } = await getJson("/api/code/diff", { before, after });
  return createElement(
    "div",
    { class: "code-diff" },
    files.map(createFileDiff),
    packages.length > 0 && createPackageDiff(packages),
    files.length + packages.length === 0 && createElement("p", { class: "hint" }, "No difference."),
  );
}
