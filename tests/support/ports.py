"""Ports for processes that bind later, or again after a restart.

The kernel can give a freed ephemeral port to any other socket, so these lie below that range.
"""

import itertools
import os
import socket
from contextlib import suppress

FIRST_PORT = 12_000
PORTS_PER_WORKER = 1000
_worker_index = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
# The offset separates test sessions that run at the same time.
_offsets = itertools.count(os.getpid() * 97)


def allocate_port():
    """A free port in a range that belongs to this xdist worker."""
    for offset in itertools.islice(_offsets, PORTS_PER_WORKER):
        port = FIRST_PORT + _worker_index * PORTS_PER_WORKER + offset % PORTS_PER_WORKER
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError(f"All {PORTS_PER_WORKER} ports of worker {_worker_index} are in use.")
