// Notes when the page became usable, when each record was made, and when each chart reached the screen with it.

const getTimeSeconds = () => (performance.timeOrigin + performance.now()) / 1000;
window.probe = { created: [], rendered: [] };

function waitUntilUsable() {
  if (!document.querySelector("body:has(.run-commands) .side-panels"))
    requestAnimationFrame(waitUntilUsable);
  else probe.usableAt = getTimeSeconds();
}
waitUntilUsable();

window.WebSocket = class extends WebSocket {
  constructor(...parameters) {
    super(...parameters);
    this.addEventListener("message", ({ data }) => {
      const { records, stored_at } = JSON.parse(data);
      // Only a message's last record has a time; the others came so much training earlier.
      for (const { update, scalars } of records ?? []) {
        const earlier = records.at(-1).scalars.training_time - scalars.training_time;
        probe.created.push([update, stored_at - earlier]);
      }
    });
  }
};

function recordRender(element, layout) {
  // A message posted from a frame's callback arrives once that frame is painted.
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = () => {
    probe.rendered.push([element.ariaLabel, layout.meta?.update, getTimeSeconds()]);
    port1.close();
  };
  port2.postMessage(null);
}

// A chart sets this property on each render: in a frame's callback to the figure that it painted,
// and to undefined after Plotly has drawn.
Object.defineProperty(HTMLDivElement.prototype, "paintedFigure", {
  set(figure) {
    const { layout } = figure ?? this.querySelector(".js-plotly-plot");
    if (figure) recordRender(this, layout);
    else requestAnimationFrame(() => recordRender(this, layout));
  },
});
