"""A worker process: it answers requests on its standard streams until its input closes."""

import faulthandler
import gc
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from itertools import dropwhile
from operator import attrgetter
from pathlib import Path
from queue import SimpleQueue

from ppo_core.errors import WorkerError
from ppo_core.progress import sample_phases, start_progress_monitor
from ppo_core.rollout.workers.messages import (
    Event,
    Heartbeat,
    Reply,
    Request,
    write_message,
)

_CLOSE_TIMEOUT_SECONDS = 5.0


class _RequestLoop:
    def __init__(self) -> None:
        # The standard streams carry the messages, so users' code gets others to read and print to.
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        # After a crash or a timeout, the stack trace follows the last message as text.
        faulthandler.enable(self._output, all_threads=False)
        if sys.platform != "win32":
            faulthandler.register(signal.SIGTERM, self._output, all_threads=False, chain=True)
            # A process that an environment forks must not hide this one's exit from the trainer.
            os.register_at_fork(after_in_child=lambda: os.dup2(2, self._output.fileno()))
        self._output_lock = threading.Lock()
        self._requests: SimpleQueue[Request | None] = SimpleQueue()
        self._is_busy = self._is_closing = False

    def serve_requests(self) -> None:
        threading.Thread(target=self._read_requests, daemon=True).start()
        stop_monitor = start_progress_monitor(self._send_heartbeat)
        from ppo_core.rollout.workers.service import WorkerService  # Slow: it imports torch.

        gc.freeze()  # Exiting then skips torch's objects.
        service = WorkerService(self._send_event)
        while request := self._requests.get():
            self._is_busy = True
            try:
                reply = Reply(attrgetter(request.method)(service)(*request.arguments), None)
            except BaseException as error:
                reply = Reply(None, _make_picklable(error))
            self._is_busy = False
            self._send_message(reply)
        stop_monitor()  # Otherwise the environments are never finalized.
        service.close()

    def _send_message(self, message: object) -> None:
        with self._output_lock, suppress(BrokenPipeError):  # The input then closes too.
            write_message(self._output, message)

    def _send_event(self, payload: object) -> None:
        if self._is_closing:
            raise SystemExit
        self._send_message(Event(payload))

    def _read_requests(self) -> None:
        try:
            with suppress(EOFError, pickle.UnpicklingError):  # The trainer's process has ended.
                while request := pickle.load(self._input):
                    self._requests.put(request)
        finally:
            self._is_closing = True
            self._requests.put(None)
            time.sleep(_CLOSE_TIMEOUT_SECONDS)
            os._exit(1)

    def _send_heartbeat(self) -> None:
        if self._is_busy:
            self._send_message(Heartbeat(next((phase for phase, _ in sample_phases()), None)))


def _make_picklable(error: BaseException) -> BaseException:
    """Returns a copy of `error`, or else a WorkerError, with the traceback as a note."""
    summary = traceback.TracebackException.from_exception(error)
    if frames := list(dropwhile(_is_framework_frame, summary.stack)):
        summary.stack = traceback.StackSummary.from_list(frames)
    result: BaseException = WorkerError(f"{type(error).__name__}: {error}")
    with suppress(Exception):
        copy = pickle.loads(pickle.dumps(error))
        if isinstance(copy, Exception) and str(copy) == str(error):
            result = copy
    result.add_note("In a rollout worker:\n" + "".join(summary.format()).rstrip())
    return result


def _is_framework_frame(frame: traceback.FrameSummary) -> bool:
    return not {"ppo_core", "gymnasium", "torch"}.isdisjoint(Path(frame.filename).parts)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the trainer decides what ends.
    _RequestLoop().serve_requests()
