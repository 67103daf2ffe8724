"""A file that holds disk space back, because SQLite needs free space even to delete."""

import os
from contextlib import suppress
from pathlib import Path

BASE_RESERVE_BYTES = 2**22
_STEP_BYTES = 2**18


class SpaceReserve:
    def __init__(self, database_path: Path) -> None:
        self._path = database_path.with_name(f"{database_path.name}-reserve")
        self._known_size = 0

    def ensure_size(self, extra_bytes: int = 0) -> None:
        """Grows the file to BASE_RESERVE_BYTES plus `extra_bytes`. Raises OSError."""
        size = BASE_RESERVE_BYTES + extra_bytes
        if self._known_size >= size:
            return
        # A deleted directory must not stop the writes that its recovery will copy.
        with suppress(FileNotFoundError), self._path.open("ab", buffering=0) as file:
            filler = os.urandom(_STEP_BYTES)  # Zeros take no space on a compressing file system.
            while file.tell() < size:
                file.write(filler)
            self._known_size = file.tell()

    def release(self, kept_bytes: int = 0) -> None:
        """Returns all but `kept_bytes` to the file system."""
        self._known_size = 0
        with suppress(OSError):
            if self._path.stat().st_size > kept_bytes:
                os.truncate(self._path, kept_bytes)
