"""Importing users' files and modules, and reporting what goes wrong in them."""

import contextlib
import sys
import sysconfig
import time
import traceback
from collections.abc import Sequence
from importlib import import_module, invalidate_caches
from importlib.util import module_from_spec, spec_from_file_location
from itertools import dropwhile
from pathlib import Path
from types import ModuleType

import gymnasium

from ppo_core.errors import DivergedError, SettingsError
from ppo_server.errors import RequestError
from ppo_server.workers.file_changes import is_any_modified
from ppo_server.workers.import_guard import reject_scripts
from ppo_server.workers.messages import Failed, Rejected

MAX_ERROR_LENGTH = 2000
MAX_TRACEBACK_LENGTH = 20_000
_FRAMEWORK_PACKAGES = {"ppo_server", "ppo_core", "pposcope", "gymnasium", "torch", "importlib"}
_INSTALLED = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))

import_sources: dict[str, str] = {}
"""The import that registered each of the user's environments."""
source_modules: dict[str, str] = {}
"""The module name of each import that has loaded."""
loaded_at = time.time()
"""When the user's code was last read afresh."""


def load_imports(imports: Sequence[str]) -> None:
    """Imports what has not loaded yet or was edited, so that warm and new workers agree.

    Raises:
        JobError: An import parses `sys.argv` or trains at its top level.
    """
    if imports and is_any_modified(_find_user_modules().values(), loaded_at):
        _unload_user_modules()
    for source in imports:
        if source not in source_modules:
            before = dict(gymnasium.registry)
            with reject_scripts(source, is_user_module):
                source_modules[source] = _import_source(source)
            registry = gymnasium.registry.items()
            import_sources.update(
                {id: source for id, spec in registry if before.get(id) is not spec}
            )


def reload_imports() -> None:
    """Imports the user's code afresh, which resets the variables of its modules and classes."""
    if imports := list(source_modules):
        _unload_user_modules()
        load_imports(imports)


def is_user_module(module_name: str, path: str) -> bool:
    """Whether a module is the user's own work, and no installed library."""
    if path.startswith(_INSTALLED) or "site-packages" in path:
        return False
    # Importing multiprocessing registers the main module a second time, as `__mp_main__`.
    return module_name.partition(".")[0] not in {"__main__", "__mp_main__", *_FRAMEWORK_PACKAGES}


def _find_user_modules() -> dict[str, Path]:
    # By `vars`, since a lazy module would load on being asked for an attribute.
    modules = {
        name: module for name, module in list(sys.modules.items()) if type(module) is ModuleType
    }
    files = {name: vars(module).get("__file__") or "" for name, module in modules.items()}
    user_files = {
        name: Path(file) for name, file in files.items() if file and is_user_module(name, file)
    }
    return {name: path for name, path in user_files.items() if path.suffix == ".py"}


def _unload_user_modules() -> None:
    global loaded_at
    for name in _find_user_modules():
        del sys.modules[name]
    invalidate_caches()
    source_modules.clear()
    loaded_at = time.time()


def _import_source(source: str) -> str:
    """Returns the name of its module."""
    # As under `python FILE` or `python -m MODULE`, its neighbours can be imported too.
    if not source.endswith(".py"):
        sys.path.append(str(Path.cwd()))
        import_module(source)
        return source
    path = Path(source)
    sys.path.insert(0, str(path.parent))
    existing = sys.modules.get(path.stem)
    if getattr(existing, "__file__", None) == source:
        return path.stem  # An earlier file imported it.
    name = path.stem.replace(".", "_")
    spec = spec_from_file_location(f"{name}_{len(source_modules)}" if existing else name, path)
    assert spec and spec.loader
    sys.modules[spec.name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules[spec.name])
    except BaseException:
        del sys.modules[spec.name]
        raise
    return spec.name


def describe_error(error: BaseException) -> Rejected | Failed:
    """The report of an error. Its traceback starts at the user's own code, if that was reached."""
    if isinstance(error, SettingsError | RequestError):
        return Rejected(error)
    summary = traceback.TracebackException.from_exception(error)
    user_frames = list(dropwhile(_is_framework_frame, summary.stack))
    if user_frames or isinstance(error, SyntaxError | ImportError):
        summary.stack = traceback.StackSummary.from_list(user_frames)
    diverged = isinstance(error, DivergedError)
    cause = str(error) if diverged else f"{type(error).__name__}: {error}"
    text = "".join(summary.format())[-MAX_TRACEBACK_LENGTH:]
    return Failed(_escape_surrogates(cause[:MAX_ERROR_LENGTH]), _escape_surrogates(text), diverged)


def _is_framework_frame(frame: traceback.FrameSummary) -> bool:
    path = frame.filename
    is_plumbing = path.startswith("<frozen") or path == contextlib.__file__
    return is_plumbing or not _FRAMEWORK_PACKAGES.isdisjoint(Path(path).parts)


def _escape_surrogates(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
