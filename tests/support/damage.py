"""Damages a closed store, and mounts small or read-only file systems."""

import sqlite3
import subprocess
from contextlib import closing, contextmanager

import pytest

PAGE_SIZE = 4096


def execute_sql(path, query, *values):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(query, values).fetchall()


def overwrite_page(path, number, data=b"\xa5" * PAGE_SIZE):
    with path.open("rb+") as file:
        file.seek((number - 1) * PAGE_SIZE)
        file.write(data)


def overwrite_page_with(path, marker):
    """Overwrites each page that contains the bytes `marker`."""
    data = path.read_bytes()
    offsets = [at for at in range(0, len(data), PAGE_SIZE) if marker in data[at : at + PAGE_SIZE]]
    assert offsets
    for offset in offsets:
        overwrite_page(path, offset // PAGE_SIZE + 1)


@contextmanager
def mount(path, *arguments):
    """Skips the test without the privilege to mount."""
    path.mkdir(exist_ok=True)
    try:
        subprocess.run(["mount", *map(str, arguments), path], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("it needs to mount a file system")
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


def fill_disk(directory):
    with pytest.raises(OSError, match="No space"), (directory / "filler").open("ab", 0) as file:
        while True:
            file.write(bytes(2**16))
