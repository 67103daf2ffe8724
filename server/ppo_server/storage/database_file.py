"""The store as a file: whether it is whole, whether it is still at its path, and copies of it."""

import os
import secrets
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory

from ppo_server.errors import StartError

HEADER_BYTES = 100
BACKUP_STEP_PAGES = 256
_VERSION_FIELD, _STAMP_FIELD = slice(60, 64), slice(68, 72)
_MAGIC = b"SQLite format 3\0"

FileId = tuple[int, int]


def get_file_id(path: Path) -> FileId | None:
    """Returns the device and inode at `path`, or None if nothing is there."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


def get_log_path(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def has_log(path: Path) -> bool:
    log_path = get_log_path(path)
    return log_path.exists() and log_path.stat().st_size > 0


def is_read_only(path: Path) -> bool:
    """Whether an existing store, or the directory that would hold its log, cannot be written."""
    return path.exists() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))


def read_version(path: Path) -> int:
    with path.open("rb") as file:
        return int.from_bytes(file.read(HEADER_BYTES)[_VERSION_FIELD])


def copy_with_log(path: Path, directory: Path) -> Path:
    """Copies the files as they are, and returns the copy's path."""
    if has_log(path):
        shutil.copyfile(get_log_path(path), get_log_path(directory / path.name))
    return shutil.copyfile(path, directory / path.name)


def open_connection(path: Path, is_immutable: bool = False) -> sqlite3.Connection:
    """An immutable connection creates no file and takes no lock, and ignores any log."""
    uri = f"{path.absolute().as_uri()}?immutable=1" if is_immutable else path
    connection = sqlite3.connect(
        uri, isolation_level=None, check_same_thread=False, uri=is_immutable
    )
    connection.text_factory = partial(str, errors="replace")  # Damaged text must not fail a query.
    # Exclusive locking lets the write-ahead log work without shared memory, which network
    # homes and Docker Desktop's mounts lack.
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


def is_intact(connection: sqlite3.Connection) -> bool:
    """Reads the whole database, and returns whether its structure is consistent."""
    with suppress(sqlite3.DatabaseError):
        return connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
    return False


def check_complete(path: Path) -> None:
    """Raises StartError if the existing file is truncated, without modifying it or its log.

    SQLite itself would open an empty file as a new database, deleting its log, and would fill a
    partial last page with zeros.
    """
    with path.open("rb") as file:
        header, size = file.read(HEADER_BYTES), os.fstat(file.fileno()).st_size
    if not _MAGIC.startswith(header[: len(_MAGIC)]):
        return  # SQLite reports that it is not a database.
    log_path = get_log_path(path)
    # The offsets are those of https://www.sqlite.org/fileformat.html#the_database_header.
    page_size, page_count, format_version = (
        int.from_bytes(header[start:end]) for start, end in ((16, 18), (28, 32), (60, 64))
    )
    if len(header) == HEADER_BYTES:
        if size >= page_size * page_count and (format_version or has_log(path)):
            return
        # A kill during a checkpoint leaves a short file, whose remaining pages are in the log.
        may_be_in_log = has_log(path) and size >= max(
            page_size, page_size * page_count - log_path.stat().st_size
        )
        if may_be_in_log and _is_intact_with_log(path, page_size, page_count):
            return
    raise StartError(
        f"Cannot open {path}: it is truncated or an incomplete copy ({size:,} bytes). Replace it"
        " with a backup, or move it away to start with no runs."
    )


def _is_intact_with_log(path: Path, page_size: int, page_count: int) -> bool:
    with TemporaryDirectory() as directory:
        copy_path = copy_with_log(path, Path(directory))
        # Zeros would pass for the end of a blob. These bytes fail, unless the log replaces them.
        whole_page_count = min(copy_path.stat().st_size // page_size, page_count)
        with copy_path.open("rb+") as file:
            file.seek(whole_page_count * page_size)
            file.writelines(repeat(b"\xff" * page_size, page_count - whole_page_count))
        with closing(open_connection(copy_path)) as connection:
            return is_intact(connection)


@contextmanager
def create_atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary path, whose file becomes `path` if the block succeeds.

    Raises:
        FileExistsError: `path` exists by then, and is left as it is.
    """
    with TemporaryDirectory(prefix=".incomplete-", dir=path.parent) as directory:
        temporary_path = Path(directory, path.name)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            raise FileExistsError(f"{path} exists.")
        temporary_path.rename(path)


def copy_database(
    source: sqlite3.Connection, destination: Path, after_step: Callable[[], None] = lambda: None
) -> None:
    """Writes a consistent copy with SQLite's backup API.

    Args:
        source: Its commits during the copy are included.
        destination: A new file.
        after_step: Called between steps, when `source` may be used for other work.
    """
    with closing(open_connection(destination)) as target:
        source.backup(target, pages=BACKUP_STEP_PAGES, progress=lambda *_: after_step())


class OpenFile:
    """The file that a connection has open, which another program may delete or replace."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_overwritten = False
        """Another program has written into it, as `cp` does."""
        # It stays open, since closing any descriptor drops the process's locks on the file.
        self._file = path.open("rb", buffering=0)
        self._id, self._log_id = get_file_id(path), get_file_id(get_log_path(path))
        self._signature = self._read_signature()
        self._oldest_stamp = self._newest_stamp = 1 + secrets.randbelow(2**30)

    @property
    def size(self) -> int:
        return self._signature[0]

    def read_bytes(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def create_stamp(self) -> int:
        """Returns the next commit's `application_id`, so that no two states have equal headers."""
        self._newest_stamp += 1
        return self._newest_stamp

    def detect_overwrite(self) -> bool:
        """Returns whether the file has changed since `record_own_write`, now or ever before."""
        self.is_overwritten |= self._read_signature() != self._signature
        return self.is_overwritten

    def record_own_write(self) -> None:
        """Accepts the file's state, unless another program has written a header meanwhile."""
        previous_stamp = self._signature[1][_STAMP_FIELD]
        self._signature = self._read_signature()
        if (stamp_bytes := self._signature[1][_STAMP_FIELD]) != previous_stamp:
            stamp = int.from_bytes(stamp_bytes)
            self.is_overwritten |= not self._oldest_stamp < stamp <= self._newest_stamp
            self._oldest_stamp = stamp

    def is_at_path(self) -> bool:
        """Whether opening `path` would give this file with its log."""
        ids = get_file_id(self.path), get_file_id(get_log_path(self.path))
        return ids == (self._id, self._log_id) and not self.detect_overwrite()

    def close_with(self, connection: sqlite3.Connection) -> None:
        """Closes the file and its connection, without modifying whatever has replaced it."""
        if self._file.closed:
            return
        with self._file, ExitStack() as cleanup:
            log_path = get_log_path(self.path)
            if self._log_id is None:  # An immutable connection writes nothing.
                connection.close()
                return
            is_moved = get_file_id(self.path) != self._id
            # SQLite would apply this file's log to whichever file is next opened at the path.
            if (is_moved or self.detect_overwrite()) and get_file_id(log_path) == self._log_id:
                log_path.unlink(missing_ok=True)
            # Closing writes the log into the file, unless the file is no longer at its path.
            if self.is_overwritten and not is_moved:
                cleanup.callback(
                    self.path.rename(self.path.with_suffix(".moved")).rename, self.path
                )
            connection.close()

    def _read_signature(self) -> tuple[int, bytes]:
        return os.fstat(self._file.fileno()).st_size, self.read_bytes(0, HEADER_BYTES)
