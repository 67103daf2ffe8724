"""Serving a data directory, or reaching the server that does. This module imports quickly."""

import errno
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING

from ppo_server.errors import StartError
from ppo_server.runtime.data_directory import (
    DataDirectory,
    DirectoryLockedError,
    normalize_import,
)
from ppo_server.runtime.options import ServerOptions
from pposcope.discovery import ServerAddress

if TYPE_CHECKING:
    from ppo_server.schemas.runs import Run

LOCK_TIMEOUT_SECONDS = 10.0


def serve(
    options: ServerOptions,
    on_ready: Callable[[ServerAddress], None],
    stop: Event | None = None,
    on_loaded: Callable[[], None] = lambda: None,
) -> None:
    """Locks the data directory and serves it.

    Args:
        options: What to serve, and where.
        on_ready: Called once requests are being served.
        stop: Ends the server when it is set. With None, SIGINT and SIGTERM end it.
        on_loaded: Called once no request waits for its route to be imported.

    Raises:
        StartError: The directory, the port or an import is unusable.
    """
    imports = tuple(map(normalize_import, options.imports))
    for name in imports:
        if name.endswith(".py") and not Path(name).is_file():
            raise StartError(f"Cannot import {name}: no such file.")
        if Path(name).suffix and not name.endswith(".py") and Path(name).is_file():
            raise StartError(f"Cannot import {name}: --import takes a .py file or a module name.")
    with options.data_directory.lock(), _open_listeners(options.host, options.port) as listeners:
        from ppo_server.runtime.lifecycle import run_server

        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(options.host, options.host)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listeners[0].getsockname()[1]}"
        address = options.data_directory.publish_address(url, imports, options.arguments)
        run_server(options, listeners, address, on_ready, on_loaded, stop)


@contextmanager
def connect(options: ServerOptions) -> Iterator[ServerAddress]:
    """The directory's server. If there is none, one is hosted here for the duration.

    Ctrl-C in the block ends a hosted server cleanly, and leaves its runs paused.
    """
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    with ExitStack() as stack:
        while (address := options.data_directory.find_server()) is None:
            try:
                address = stack.enter_context(_host_in_thread(options))
                break
            except DirectoryLockedError:  # Its holder is starting, or ending.
                if time.monotonic() > deadline:
                    raise
        yield address


def read_stored_runs(directory: DataDirectory) -> "list[Run]":
    """The runs in a directory that no server holds. Raises FolderHeldError if one does."""
    if not directory.database_path.exists():
        return []
    with directory.lock():
        from ppo_server.runs.service import describe_stored_runs
        from ppo_server.storage.store import Store

        with closing(Store(directory.database_path)) as store:
            return describe_stored_runs(store)


@contextmanager
def _host_in_thread(options: ServerOptions) -> Iterator[ServerAddress]:
    ready: Future[ServerAddress] = Future()
    stop = Event()

    def host() -> None:
        try:
            serve(options, ready.set_result, stop)
        except Exception as error:
            if ready.done():
                raise
            ready.set_exception(error)

    thread = Thread(target=host, name="pposcope-server")
    thread.start()
    try:
        yield ready.result()
    finally:
        stop.set()
        thread.join()


@contextmanager
def _open_listeners(host: str, port: int) -> Iterator[list[socket.socket]]:
    with ExitStack() as stack:
        try:
            listeners = [stack.enter_context(_open_listener(host, port))]
            if host in ("127.0.0.1", "0.0.0.0"):
                # Browsers try ::1 first for the link's `localhost`: nobody else may get its token.
                with suppress(OSError):  # The machine may have no IPv6.
                    port = listeners[0].getsockname()[1]
                    listeners.append(stack.enter_context(_open_listener("::1", port)))
        except (OSError, OverflowError) as error:
            hint = "Check --host and --port."
            raise StartError(f"Cannot listen on {host}:{port} ({error}). {hint}") from None
        yield listeners


def _open_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartError(f"Port {port} is in use. Choose another with --port.") from None
        raise
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener
