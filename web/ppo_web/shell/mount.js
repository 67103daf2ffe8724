import { createElement } from "../core/dom.js";
import { state, watchState } from "../core/store.js";

/** @typedef {{ mountView: (container: HTMLElement) => Dispose | Promise<Dispose> }} Mountable */

/**
 * Imports a module and mounts it in a new element, unless it is disposed first.
 * @param {HTMLElement} parent The element to mount in.
 * @param {() => Promise<Mountable>} load Imports the module.
 * @returns {Dispose}
 */
export function mountLazily(parent, load) {
  const container = createElement("div", { class: "mounted" });
  parent.append(container);
  const mounted = load()
    .then(({ mountView }) => (container.isConnected ? mountView(container) : null))
    .catch((error) => {
      if (state.connection === "open") throw error;
      // A view that could not reach the server is mounted by a reload; the URL preserves its state.
      watchState(
        () => state.connection === "open",
        (open) => open && location.reload(),
      );
    });
  return () => {
    container.remove();
    mounted.then((dispose) => dispose?.());
  };
}
