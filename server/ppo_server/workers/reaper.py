"""Ends the workers when the server is gone, even those stuck in C code that no thread can pass.

It runs as a script, and reads a line for each worker that starts (`PID`) or ends (`-PID`).
Its optional argument is a temporary directory, which it removes afterwards.
"""

import os
import shutil
import signal
import sys


def kill(pid: int) -> None:
    """Ends a worker, along with the processes that its environments started."""
    try:
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)
    except OSError:
        return  # It has already ended.


def main(temporary_directory: str | None = None) -> None:
    if temporary_directory and sys.platform != "win32" and os.fork():
        return  # Ray kills an actor's child processes with it, so a grandchild does the work.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    live_pids: set[int] = set()
    for pid in map(int, sys.stdin):
        live_pids = live_pids | {pid} if pid > 0 else live_pids - {-pid}
    for pid in live_pids:
        kill(pid)
    if temporary_directory:
        shutil.rmtree(temporary_directory, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
