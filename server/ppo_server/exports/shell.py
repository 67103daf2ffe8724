"""Commands to show to users, quoted for their shell."""

import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence


def format_command(*arguments: object, imports: Iterable[str]) -> str:
    command = ["pposcope", *map(str, arguments)]
    command += [argument for name in imports for argument in ("--import", name)]
    return join_arguments(command)


def join_arguments(command: Sequence[str]) -> str:
    return subprocess.list2cmdline(command) if sys.platform == "win32" else shlex.join(command)
