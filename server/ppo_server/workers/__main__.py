"""A worker process: `python -m ppo_server.workers training|job [IMPORT]...`."""

import gc
import os
import signal
import sys

from ppo_server.workers.channel import Channel


def main(role: str, *imports: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the server first needs a checkpoint.
    # The standard streams carry our messages, so users' code gets others to read and print to.
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    gc.disable()  # What the libraries allocate lasts until exit, so collecting only costs time.
    # Imported after the redirection above, because a library may print while it loads.
    if role == "training":
        from ppo_server.workers.training_worker import run_worker
    else:
        from ppo_server.workers.job_worker import run_worker
    gc.freeze()
    gc.enable()
    run_worker(channel, imports)


if __name__ == "__main__":
    main(*sys.argv[1:])
