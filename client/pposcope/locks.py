"""Advisory file locks that end with their process, compatible with those of `filelock`."""

import sys
from pathlib import Path

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl


def try_lock(descriptor: int, shared: bool = False) -> bool:
    """Locks an open file until it is closed. Returns False if a conflicting lock is held."""
    try:
        if sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not try_lock(file.fileno(), shared=True)
    except (FileNotFoundError, NotADirectoryError):
        return False
