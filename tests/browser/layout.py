"""Finds text that overlaps other text, or that is cut off without an ellipsis or a scrollbar."""

_FIND_FAULTS = """() => {
    const root = document.querySelector("dialog[open]") ?? document.body;
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    const [faults, boxes] = [[], []];
    while (walker.nextNode()) {
        const node = walker.currentNode;
        const [element, text] = [node.parentElement, node.data.trim().slice(0, 40)];
        const isShown = element.checkVisibility({ visibilityProperty: true });
        if (!text || !isShown || element.closest("svg, math, .visually-hidden")) continue;
        const range = document.createRange();
        range.selectNode(node);
        for (let { left, right, top, bottom } of range.getClientRects()) {
            let isRecoverable = false;
            for (let parent = element; parent; parent = parent.parentElement) {
                const style = getComputedStyle(parent);
                if (style.overflowX === "visible") continue;
                const clip = parent.getBoundingClientRect();
                const isPage = parent.matches(".view, .dialog-body, .live-charts, .side-panels");
                isRecoverable ||= style.textOverflow === "ellipsis"
                    || (style.overflowX === "auto" && !isPage);
                if (!isRecoverable && (right > clip.right + 1 || left < clip.left - 1))
                    faults.push(`cut: ${text}`);
                [left, right] = [Math.max(left, clip.left), Math.min(right, clip.right)];
                [top, bottom] = [Math.max(top, clip.top), Math.min(bottom, clip.bottom)];
            }
            const middle = (top + bottom) / 2;
            if (left >= right || bottom - top < 6) continue;
            for (const other of boxes) {
                const overlapsInX = Math.min(right, other.right) - Math.max(left, other.left) > 1;
                if (overlapsInX && other.node !== node && Math.abs(middle - other.middle) < 6)
                    faults.push(`overlap: ${other.text} | ${text}`);
            }
            boxes.push({ node, text, left, right, middle });
        }
    }
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    for (const input of root.querySelectorAll("input:not([type=range], [type=checkbox])")) {
        if (!input.checkVisibility() || !/^[-.e\\d]+$/.test(input.value)) continue;
        if (input.scrollWidth > input.clientWidth + 1) faults.push(`cut: the value ${input.value}`);
        // A setting's name is drawn over the right end of its input.
        const style = getComputedStyle(input);
        context.font = `${style.fontSize} ${style.fontFamily}`;
        const box = input.getBoundingClientRect();
        const name = input.closest(".setting")?.querySelector("code");
        const { width } = context.measureText(input.value);
        const end = box.left + parseFloat(style.paddingLeft) + width;
        const nameBox = name?.getBoundingClientRect();
        if (nameBox && nameBox.top >= box.top && nameBox.left < end)
            faults.push(`overlap: ${input.value} | ${name.textContent}`);
    }
    return [...new Set(faults)];
}"""


def find_layout_faults(page):
    return page.evaluate(_FIND_FAULTS)
