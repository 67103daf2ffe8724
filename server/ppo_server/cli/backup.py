"""`pposcope backup`."""

import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from ppo_server.cli.error_reporting import CommandError
from ppo_server.cli.terminal import print_result
from ppo_server.client import Client
from ppo_server.runtime.data_directory import DataDirectory, DirectoryLockedError
from ppo_server.storage import database_file

FILE_SUFFIXES = (".sqlite", ".sqlite3", ".db")


def write_backup(data: Path | None, destination: Path) -> None:
    """Copies the store to a new file, or into a directory, which `--data` can then open."""
    directory = DataDirectory(data)
    if not directory.database_path.exists():
        raise CommandError(f"There is nothing to back up: {directory.database_path} not found.")
    path = destination.expanduser()
    if path.is_dir() or not (path.exists() or path.suffix.lower() in FILE_SUFFIXES):
        path /= directory.database_path.name
    for existing_path in (path, database_file.get_log_path(path)):
        if existing_path.exists():
            raise CommandError(f"{existing_path} exists. Choose another DESTINATION.")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with database_file.create_atomically(path) as temporary_path:
        temporary_path.touch(mode=0o600)
        try:
            with directory.lock():
                _copy_closed_store(directory.database_path, temporary_path)
        except DirectoryLockedError:
            _download_store(directory, temporary_path)
    print_result(f"Wrote {path} ({path.stat().st_size:,} bytes)")


def _copy_closed_store(source: Path, destination: Path) -> None:
    """The store is not migrated, so a backup made before an upgrade keeps the old format."""
    database_file.check_complete(source)
    try:
        with ExitStack() as stack:
            if database_file.is_read_only(source):  # SQLite cannot open a log there.
                directory = stack.enter_context(TemporaryDirectory(dir=destination.parent))
                source = database_file.copy_with_log(source, Path(directory))
            connection = stack.enter_context(closing(database_file.open_connection(source)))
            database_file.copy_database(connection, destination)
    except sqlite3.Error as error:
        raise CommandError(f"Cannot back up {source} ({error}).") from None


def _download_store(directory: DataDirectory, destination: Path) -> None:
    with (
        Client.hosted(directory.path, warm=False) as client,
        client.connection.stream("GET", "/backup") as response,
        destination.open("wb") as file,
    ):
        file.writelines(response.iter_bytes())
