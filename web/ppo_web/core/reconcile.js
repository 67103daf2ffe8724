/**
 * Makes `children` an element's children. It moves only those that are out of order, which
 * preserves the focus and the scroll position.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function reconcileChildren(parent, children) {
  const retained = new Set(children);
  for (const child of [...parent.children]) if (!retained.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}
