"""Reaching the server of a data directory, and looking up runs by id or name."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from ppo_core.errors import format_suggestion
from ppo_server.client.connection import RefusedError
from ppo_server.client.handles import RunHandle
from ppo_server.errors import StartError
from ppo_server.exports.shell import format_command
from ppo_server.runtime.data_directory import DataDirectory, normalize_import
from pposcope.discovery import ServerAddress


def check_imports(address: ServerAddress, directory: DataDirectory, imports: Sequence[str]) -> None:
    """A running server imports nothing on request, so one that lacks some must be restarted."""
    missing = [name for name in map(normalize_import, imports) if name not in address.imports]
    if missing:
        location = "--data", directory.path, "--port", urlsplit(address.url).port
        command = format_command(
            *location, *address.arguments, imports=[*address.imports, *missing]
        )
        raise StartError(
            f"The server on this directory has not imported {', '.join(missing)}."
            f" End it, and start it again with: {command}"
        )


def find_model_path(source: Path | str, runs: list[RunHandle]) -> Path | None:
    """Returns the SB3 model file that `source` names; None if it is a reference to a run.

    As in SB3's `load`, `.zip` may be omitted.
    """
    # `Path.expanduser` would raise for a run named `~name`.
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    existing_path = next(filter(os.path.isfile, (path, Path(f"{path}.zip"))), None)
    if isinstance(source, Path):
        return existing_path or path
    if source.lower().endswith(".zip"):
        return None if any(run.state.name == source for run in runs) else path
    return None if _match_runs(source, runs) else existing_path


def _match_runs(reference: str, runs: list[RunHandle]) -> list[RunHandle]:
    return (
        [run for run in runs if run.id == reference]
        or [run for run in runs if run.state.name == reference]
        or [
            run
            for run in runs
            if reference and (run.id.startswith(reference) or run.state.name.startswith(reference))
        ]
    )


def find_run(reference: str, runs: list[RunHandle]) -> RunHandle:
    matches = _match_runs(reference, runs)
    if not matches:
        hint = format_suggestion(reference, (run.state.name for run in runs))
        raise RefusedError(404, f"Run {reference!r} not found.{hint}")
    if len(matches) > 1:
        ids = ", ".join(run.id for run in matches[:8])
        raise RefusedError(
            404, f"{len(matches)} runs match {reference!r}. Give an id, such as {ids}."
        )
    return matches[0]
