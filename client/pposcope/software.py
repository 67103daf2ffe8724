"""The versions of the software that trains a run, and the command that started a script."""

import platform
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from pposcope.conversion import to_text

MAX_COMMAND_LENGTH = 20_000

_LIBRARIES = (
    "torch",
    "gymnasium",
    "gym",
    "numpy",
    "onnxruntime",
    "stable_baselines3",
    "sb3_contrib",
    "jax",
)


def get_software_versions() -> dict[str, str]:
    """Returns the versions of Python, PPO Scope and the training libraries that are loaded."""
    versions = {"python": platform.python_version()}
    for distribution in ("pposcope", "pposcope-client"):
        with suppress(metadata.PackageNotFoundError):
            versions[distribution] = metadata.version(distribution)
    for name in _LIBRARIES:
        if version := getattr(sys.modules.get(name), "__version__", None):
            versions[name] = str(version)
    return versions | {"platform": f"{platform.system()} {platform.machine()}"}


def get_script_command() -> list[str]:
    """Returns the working directory and the command line; nothing in a notebook or at a prompt."""
    if not hasattr(sys.modules.get("__main__"), "__file__") or "ipykernel" in sys.modules:
        return []
    try:
        command = [str(Path.cwd()), sys.executable, *sys.orig_argv[1:]]
    except FileNotFoundError:  # The working directory was deleted.
        return []
    is_too_long = sum(map(len, command)) > MAX_COMMAND_LENGTH
    return [] if is_too_long else [to_text(part, MAX_COMMAND_LENGTH) for part in command]
