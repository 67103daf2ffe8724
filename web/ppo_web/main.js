import { ApiError, setDefaultWatcher } from "./core/api.js";
import { syncTheme } from "./core/colors.js";
import { state } from "./core/store.js";
import { connectStream, monitorConnection } from "./core/stream.js";
import { syncUrlState } from "./core/url-state.js";
import { mountShell } from "./shell/shell.js";
import { showRequestProgress } from "./ui/request-progress.js";
import { showToast } from "./ui/toast.js";

addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof ApiError) {
    // A network failure is shown by the connection banner.
    if (event.reason.status && event.reason.code !== "cancelled")
      showToast(event.reason.message, "error");
  } else if (event.reason?.name !== "AbortError") return;
  event.preventDefault();
});

if (!state.isReadOnly) setDefaultWatcher(showRequestProgress);
syncTheme();
syncUrlState();
mountShell(document.body);
connectStream();
monitorConnection();
