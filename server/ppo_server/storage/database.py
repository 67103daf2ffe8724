"""The SQLite file: the one connection to it, its transactions, and its failures."""

import errno
import logging
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ppo_server.errors import DiskFullError, ReadOnlyStoreError, StartError, StorageError
from ppo_server.storage import database_file
from ppo_server.storage.migrations import FORMAT_VERSION, migrate
from ppo_server.storage.salvage import LostKeys, salvage_rows
from ppo_server.storage.space_reserve import BASE_RESERVE_BYTES, SpaceReserve

BACKUP_PAUSE_SECONDS = 0.001
MIN_VACUUM_PAGES = 16
DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)

ResultT = TypeVar("ResultT")
_Statement = Callable[[sqlite3.Connection], list[Any]]


@dataclass
class _Transaction:
    writes: list[_Statement] = field(default_factory=list)
    """To be repeated if the file is rebuilt before the commit."""
    needs_reserve: bool = False
    commit_callbacks: list[Callable[[], object]] = field(default_factory=list)


class Database:
    """Safe to use from any thread. A method that reads or writes may raise StorageError.

    Args:
        path: The file, which is created or migrated as needed.
        repair: When a page proves damaged, the readable rows are copied to a new file, which is
            passed to `repair` and then replaces this one. The failed statement is repeated.

    Raises:
        StartError: The file is not a whole store, has a newer format, or cannot be migrated.
    """

    def __init__(
        self, path: Path, repair: Callable[["Database", LostKeys], None] | None = None
    ) -> None:
        self.read_only_reason: str | None = None
        self.rebuild_notice: str | None = None
        self.on_repair: Callable[[bool], object] = lambda _: None
        """Called in any thread after a repair, with whether the file was rebuilt."""
        self._path = path
        self._repair = repair
        self._lock = threading.RLock()
        self._transaction: _Transaction | None = None
        self._may_use_reserve = False
        self._cleanup = ExitStack()
        try:
            with ExitStack() as on_failure:
                if not path.exists():
                    _create_store(path)
                database_file.check_complete(path)
                on_failure.enter_context(self._cleanup)
                self._open_original()
                on_failure.callback(self.close)
                self._upgrade()
                on_failure.pop_all()
        except (sqlite3.Error, OSError, StorageError) as error:
            raise StartError(f"Cannot open {path} ({error}). Choose another --data.") from None

    def execute(self, query: str, *values: Any) -> list[Any]:
        return self._run_statement(lambda connection: connection.execute(query, values).fetchall())

    def execute_many(self, query: str, rows: Iterable[Sequence[Any]]) -> None:
        row_list = list(rows)
        self._run_statement(lambda connection: connection.executemany(query, row_list).fetchall())

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """An atomic transaction; a nested one joins the outer."""
        with self._use_connection():
            if self._transaction:
                yield
                return
            self._connection.execute("BEGIN")
            transaction = self._transaction = _Transaction()
            try:
                yield
                self._retry_after_rebuild(lambda: self._commit(transaction))
            finally:
                self._transaction = None
                self._connection.rollback()
            for callback in transaction.commit_callbacks:
                callback()

    @contextmanager
    def repair_transaction(self) -> Iterator[None]:
        """A transaction that works on a full disk, and for a read-only store on a private copy."""
        with self.transaction(), self._allow_reserve_use():
            if self.read_only_reason:
                self._continue_in_copy(self.read_only_reason)
            change_count = self._connection.total_changes
            yield
            if self._connection.total_changes != change_count:
                self.after_commit(lambda: self.on_repair(False))

    def after_commit(self, callback: Callable[[], object]) -> None:
        """Calls `callback` if the open transaction commits."""
        assert self._transaction
        self._transaction.commit_callbacks.append(callback)

    def check_writable(self) -> None:
        if self.read_only_reason:
            raise ReadOnlyStoreError(self.read_only_reason)

    @contextmanager
    def deleting(self) -> Iterator[None]:
        """Lets the block's transactions use the reserve, and returns the freed space after them."""
        self.check_writable()
        with self._lock, self._allow_reserve_use():
            yield
            self.vacuum()

    def vacuum(self) -> None:
        """Returns free pages to the file system, in steps whose log fits into the free space."""
        with self._lock, self._allow_reserve_use(), suppress(DiskFullError):
            if self._transaction or self._file.detect_overwrite():
                return
            while True:
                self.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                if not self._read_pragma("freelist_count"):
                    return
                # Moving a page also rewrites its parent.
                page_count = self._get_free_bytes() // self._read_pragma("page_size") // 4
                self._run_statement(partial(_vacuum_pages, max(page_count, MIN_VACUUM_PAGES)))

    def write_backup(self, destination: Path) -> None:
        """Writes a consistent copy to a new file. Other threads read and write meanwhile."""

        def yield_lock() -> None:
            self._lock.release()
            time.sleep(BACKUP_PAUSE_SECONDS)
            self._lock.acquire()

        with self._lock, _translate_errors(destination.parent):
            database_file.copy_database(self._connection, destination, yield_lock)

    def is_at_path(self) -> bool:
        """False once the file or its log has been deleted, moved, replaced or overwritten."""
        with self._lock:
            return bool(self.read_only_reason) or self._file.is_at_path()

    def is_overwritten(self) -> bool:
        """Whether another program has written into the file, as `cp` does."""
        return self._file.is_overwritten

    def is_intact(self) -> bool:
        """Reads the whole store, and returns whether its structure is consistent."""
        with self._lock:
            return database_file.is_intact(self._connection)

    def rebuild(self) -> None:
        """Replaces the file with a repaired copy of its readable rows."""
        with self._lock, _translate_errors(self._file.path.parent):
            if self._file.detect_overwrite():
                raise StorageError(f"another program has overwritten {self._path}")
            try:
                if self.read_only_reason:
                    self._continue_in_copy(self.read_only_reason)
                self._replace_file()
            except (OSError, sqlite3.OperationalError, StartError, StorageError) as error:
                self._continue_in_copy(f"it is damaged, and cannot be rebuilt there ({error})")
                self._replace_file()

    def relocate(self, path: Path) -> None:
        """Copies the store to `path`, where no file may exist, and continues with the copy."""
        with self._lock:
            with database_file.create_atomically(path) as temporary_path:
                database_file.copy_database(self._connection, temporary_path)
            self._close_file()
            self._path = path
            self._open(path)

    def close(self) -> None:
        with self._lock, self._cleanup:
            self._close_file()

    def _open_original(self) -> None:
        path = self._path
        if not database_file.is_read_only(path):
            self._open(path)
            return
        self.read_only_reason = f"{path.parent} cannot be written"
        if database_file.has_log(path) or database_file.read_version(path) < FORMAT_VERSION:
            self._open(self._copy_to_temporary_directory())
        else:
            self._open(path, is_immutable=True)

    def _open(self, path: Path, is_immutable: bool = False) -> None:
        self._connection = _connect(path, is_immutable)
        self._file = database_file.OpenFile(path)
        self._reserve = SpaceReserve(path)

    def _close_file(self) -> None:
        self._file.close_with(self._connection)
        self._reserve.release(BASE_RESERVE_BYTES)

    def _upgrade(self) -> None:
        def run_migrations() -> None:
            self._retry_after_rebuild(lambda: migrate(self._connection))
            self._file.record_own_write()

        try:
            try:
                run_migrations()
            except DiskFullError:
                self._continue_in_copy("the disk is too full to upgrade its format")
                run_migrations()
        except ValueError as error:
            raise StartError(f"Cannot upgrade {self._path}, so it is unchanged: {error}") from None

    @contextmanager
    def _use_connection(self) -> Iterator[None]:
        """Takes the lock, and detects another program's writes."""
        with self._lock:
            if self._transaction:
                yield
                return
            if self._file.detect_overwrite():
                self._connection.execute("PRAGMA wal_autocheckpoint = 0")
            try:
                yield
            finally:
                self._file.record_own_write()

    @contextmanager
    def _allow_reserve_use(self) -> Iterator[None]:
        previous, self._may_use_reserve = self._may_use_reserve, True
        try:
            needed_bytes = BASE_RESERVE_BYTES + self._get_unwritten_bytes()
            if not previous and self._get_free_bytes() < needed_bytes:
                self._reserve.release()
            yield
        finally:
            self._may_use_reserve = previous

    def _run_statement(self, statement: _Statement) -> list[Any]:
        def run() -> list[Any]:
            change_count = self._connection.total_changes
            rows = statement(self._connection)
            if self._transaction and self._connection.total_changes != change_count:
                self._transaction.writes.append(statement)
                self._transaction.needs_reserve |= not self._may_use_reserve
            return rows

        with self._use_connection():
            return self._retry_after_rebuild(run)

    def _commit(self, transaction: _Transaction) -> None:
        if transaction.needs_reserve:
            self.check_writable()
            # So that the log can always be written into the file, which a deletion needs first.
            self._reserve.ensure_size(self._get_unwritten_bytes())
        if transaction.writes:
            self._connection.execute(f"PRAGMA application_id = {self._file.create_stamp()}")
        self._connection.commit()

    def _retry_after_rebuild(self, operation: Callable[[], ResultT]) -> ResultT:
        try:
            return operation()
        except (sqlite3.Error, OSError) as error:
            if not (self._repair and _get_error_code(error) == sqlite3.SQLITE_CORRUPT):
                with _translate_errors(self._file.path.parent, self.read_only_reason):
                    raise
        self.rebuild()
        with _translate_errors(self._file.path.parent):
            return operation()

    def _replace_file(self) -> None:
        assert self._repair
        path = self._file.path
        kept_path = path.with_name(f"{path.name}.damaged-{datetime.now():%Y%m%d-%H%M%S-%f}")
        with (
            self._suspend_transaction(),
            tempfile.TemporaryDirectory(prefix=".incomplete-", dir=path.parent) as directory,
        ):
            new_path = Path(directory, path.name)
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._file.record_own_write()
            lost_keys = salvage_rows(self._connection, self._file.read_bytes, new_path)
            with closing(Database(new_path)) as rebuilt:
                self._repair(rebuilt, lost_keys)
            shutil.copymode(path, new_path)
            self._close_file()
            path.rename(kept_path)
            new_path.rename(path)
            self._open(path)
        self.rebuild_notice = (
            f"{self._path} has damaged pages. What is readable was copied to a new file, and each"
            " run that lost data is marked as damaged."
        ) + ("" if self.read_only_reason else f" The old file is kept as {kept_path.name}.")
        logging.getLogger(__name__).warning(self.rebuild_notice)
        self.on_repair(True)

    def _continue_in_copy(self, reason: str) -> None:
        """Makes the store read-only, so that upgrades and repairs need not write to its file."""
        if self._file.path == self._path:
            with self._suspend_transaction():
                copy_path = self._copy_to_temporary_directory()
                self._close_file()
                self._open(copy_path)
            self.read_only_reason = reason

    def _copy_to_temporary_directory(self) -> Path:
        directory = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pposcope-"))
        return database_file.copy_with_log(self._path, Path(directory))

    @contextmanager
    def _suspend_transaction(self) -> Iterator[None]:
        """Rolls the open transaction back, and repeats it on the connection after the block."""
        self._connection.rollback()
        try:
            yield
        finally:
            if self._transaction:
                self._connection.execute("BEGIN")
        for statement in self._transaction.writes if self._transaction else ():
            statement(self._connection)

    def _read_pragma(self, name: str) -> int:
        value: int = self._connection.execute(f"PRAGMA {name}").fetchone()[0]
        return value

    def _get_unwritten_bytes(self) -> int:
        """Returns by how much the file grows when its log is written into it."""
        size = self._read_pragma("page_count") * self._read_pragma("page_size")
        return max(size - self._file.size, 0)

    def _get_free_bytes(self) -> int:
        with suppress(OSError):
            return shutil.disk_usage(self._file.path.parent).free
        return 0


def _create_store(path: Path) -> None:
    """Atomically, so that an empty file can only be a damaged one."""
    with (
        database_file.create_atomically(path) as temporary_path,
        closing(_connect(temporary_path)) as connection,
    ):
        migrate(connection)


def _connect(path: Path, is_immutable: bool = False) -> sqlite3.Connection:
    with ExitStack() as on_failure:
        connection = database_file.open_connection(path, is_immutable)
        on_failure.callback(connection.close)
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise StartError(
                f"{path.parent} was written by a newer PPO Scope (format {version}; this one reads"
                f" {FORMAT_VERSION}). Upgrade PPO Scope, or choose another --data."
            )
        # Setting `auto_vacuum` writes, which would fail on a full disk, so only a new file gets it.
        pragmas = ["auto_vacuum = INCREMENTAL"] * (version == 0) + [
            "journal_mode = WAL",
            "synchronous = NORMAL",
            "secure_delete = OFF",
            f"journal_size_limit = {2**23}",
        ]
        for pragma in () if is_immutable else pragmas:
            connection.execute(f"PRAGMA {pragma}").fetchall()
        connection.execute("SELECT 1 FROM sqlite_master").fetchall()  # Creates the log.
        on_failure.pop_all()
    return connection


def _vacuum_pages(page_count: int, connection: sqlite3.Connection) -> list[Any]:
    # `execute` would stop after the first page.
    script = f"PRAGMA incremental_vacuum({min(page_count, 2**30)})"
    return connection.executescript(script).fetchall()


def _get_error_code(error: Exception) -> int:
    """Returns SQLite's primary result code; 0 for any other error."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


@contextmanager
def _translate_errors(directory: Path, read_only_reason: str | None = None) -> Iterator[None]:
    """Raises a StorageError for each failure of the file, as opposed to one of the statement."""
    try:
        yield
    except OSError as error:
        if error.errno in DISK_FULL_ERRNOS:
            raise DiskFullError from error
        raise StorageError(error.strerror or str(error)) from error
    except sqlite3.Error as error:
        match _get_error_code(error):
            case sqlite3.SQLITE_FULL:
                raise DiskFullError from error
            case sqlite3.SQLITE_READONLY:
                raise ReadOnlyStoreError(read_only_reason or str(error)) from error
            case sqlite3.SQLITE_IOERR | sqlite3.SQLITE_CANTOPEN:
                # SQLite hides the cause, such as an exceeded quota. A write of our own reveals it.
                with _translate_errors(directory), tempfile.TemporaryFile(dir=directory) as file:
                    file.write(bytes(2**16))
                raise StorageError(str(error)) from error
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                raise StorageError(str(error)) from error
        raise
