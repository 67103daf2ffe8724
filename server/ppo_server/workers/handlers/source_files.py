"""The user's own source files, for the nodes of a cluster."""

import sys
from importlib.machinery import EXTENSION_SUFFIXES, SOURCE_SUFFIXES
from importlib.util import find_spec
from pathlib import Path

import gymnasium

from ppo_server.workers.user_code import import_sources, is_user_module

_CODE_SUFFIXES = (*SOURCE_SUFFIXES, *EXTENSION_SUFFIXES)


def collect_source_files() -> dict[str, bytes]:
    """Each module or package that the imports loaded or name, unless it is an installed one.

    Only importable code is included: other files, such as `.env`, may hold secrets.
    """
    entry_points = [gymnasium.registry[id].entry_point for id in import_sources]
    entry_modules = [entry.partition(":")[0] for entry in entry_points if isinstance(entry, str)]
    files = {}
    for name in {name.partition(".")[0] for name in (*sys.modules, *entry_modules)}:
        spec = (
            getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
        )
        if spec is None:
            continue
        locations = spec.submodule_search_locations or ([spec.origin] if spec.has_location else [])
        for location in map(Path, locations):
            if not is_user_module(name, str(location)):
                continue
            for file in location.rglob("*") if location.is_dir() else [location]:
                path = file.relative_to(location.parent)
                is_hidden = any(part.startswith(".") for part in path.parts[1:])
                if file.name.endswith(_CODE_SUFFIXES) and not is_hidden and file.is_file():
                    files[path.as_posix()] = file.read_bytes()
    return files
