"""The data directory: its lock, its token, and the address of the server that holds it."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ppo_server.errors import ConflictError, StartError
from ppo_server.storage.database_file import FileId, get_file_id
from ppo_server.storage.space_reserve import BASE_RESERVE_BYTES, SpaceReserve
from pposcope.discovery import DirectoryLayout, ServerAddress, get_env_token

_ADDRESS_BYTES = 2**18
"""The space in which the token and the address are certain to fit."""


class DirectoryLockedError(StartError):
    """Another process holds the directory's lock."""


def normalize_import(name: str) -> str:
    """A file's absolute path, or a module's name as it is."""
    return str(Path(name).expanduser().resolve()) if name.endswith(".py") else name


class DataDirectory(DirectoryLayout):
    def __init__(self, path: Path | str | None = None) -> None:
        """Raises StartError if `path` is a file."""
        super().__init__(path)
        if self.path.is_file():
            raise StartError(
                f"--data must be a directory, but {self.path} is a file. To open a backup, put it"
                " in a directory under the name runs.sqlite, and pass that directory."
            )
        self.database_path = self.path / "runs.sqlite"
        self._link_seed_path = self.path / "read-only-link"
        self._held_lock_id: FileId | None = None

    @property
    def realm(self) -> str:
        """A public name, so that a browser stays signed in to each directory served on a port."""
        return hashlib.sha256(os.fsencode(self.path)).hexdigest()[:12]

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Locks the directory, creating it if needed. The lock ends with the process.

        A read-only directory is not locked, since nothing in it will be written.
        """
        if not self._is_lockable():
            yield
            return
        # The short timeout outlasts a command that only probes the lock.
        lock = FileLock(self.lock_path, timeout=0.05, thread_local=False)
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock.acquire(poll_interval=0.01)
            self.address_path.unlink(missing_ok=True)
        except Timeout:
            address = self.read_address()
            hint = f"Open {address.link}" if address else "Wait for it to end"
            raise DirectoryLockedError(
                f"PPO Scope is already running on {self.path}. {hint} or choose another --data."
            ) from None
        except OSError as error:
            raise self._create_write_error(error) from None
        self._held_lock_id = get_file_id(self.lock_path)
        try:
            yield
        finally:
            if self.holds_lock():  # A replacement directory may have a server of its own.
                self.address_path.unlink(missing_ok=True)
            self._held_lock_id = None
            lock.release()

    def _is_lockable(self) -> bool:
        return not self.database_path.exists() or os.access(self.path, os.W_OK)

    def holds_lock(self) -> bool:
        """Whether this object has locked the directory, and the lock file is still there."""
        return self._held_lock_id is not None and self._held_lock_id == get_file_id(self.lock_path)

    def is_vacant(self, token: str) -> bool:
        """Whether it holds no store, and no token other than `token`."""
        return not self.database_path.exists() and self.read_stored_token() in ("", token)

    def _create_write_error(self, error: OSError) -> StartError:
        return StartError(f"Cannot write to {self.path} ({error.strerror}). Choose another --data.")

    def publish_address(
        self, url: str, imports: tuple[str, ...], arguments: tuple[str, ...]
    ) -> ServerAddress:
        """Writes the lock holder's address where commands find it.

        An existing store is served even if that fails, so that its runs can be exported.
        """
        token = self.read_token()
        address = ServerAddress(url, token or secrets.token_urlsafe(24), imports, arguments)
        try:
            if shutil.disk_usage(self.path).free < _ADDRESS_BYTES:
                SpaceReserve(self.database_path).release(BASE_RESERVE_BYTES - _ADDRESS_BYTES)
            if not token:
                _write_private(self.token_path, address.token)
            _write_private(self.address_path, json.dumps([url, imports, arguments]))
        except OSError as error:
            if not self.database_path.exists():
                raise self._create_write_error(error) from None
        return address

    def republish_address(self, address: ServerAddress) -> None:
        """Writes a running server's token and address into a vacant directory."""
        if not get_env_token():
            _write_private(self.token_path, address.token)
        self.publish_address(address.url, address.imports, address.arguments)

    def read_link_seed(self) -> str:
        """Returns what the read-only link's key is derived from; empty if there is no link."""
        path = self._link_seed_path
        return path.read_text("ascii", "ignore").strip() if path.exists() else ""

    def write_link_seed(self, seed: str) -> None:
        """Stores `seed`, or deletes the stored one if it is empty.

        Raises:
            ConflictError: The directory cannot be written.
        """
        try:
            if seed:
                _write_private(self._link_seed_path, seed)
            else:
                self._link_seed_path.unlink(missing_ok=True)
        except OSError as error:
            message = f"Cannot change {self._link_seed_path} ({error.strerror})."
            raise ConflictError(message) from None


def _write_private(path: Path, text: str) -> None:
    temporary_path = path.with_suffix(".new")
    temporary_path.touch(mode=0o600)
    temporary_path.write_text(text, "utf-8")
    temporary_path.replace(path)
