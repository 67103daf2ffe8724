"""`pposcope list`. It hosts no server if it can avoid it, and with one it imports no schemas."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from ppo_server.cli.terminal import format_return, print_notice, print_result, print_table
from pposcope.connection import Connection, NoServerError
from pposcope.discovery import DirectoryLayout

RunJson = dict[str, Any]
"""A run as the API serializes it."""


def list_runs(data: Path | None, project: str | None, as_json: bool) -> None:
    directory, project = DirectoryLayout(data), (project or "").strip() or None
    all_runs = _load_runs(directory)
    runs = [run for run in all_runs if project in (None, run["project"])]
    projects = sorted({run["project"] for run in all_runs} - {None})
    if as_json:
        print_result(json.dumps(runs))
    elif runs:
        header = ("ID", "NAME", "ENV", "STATUS", "UPDATE", "STEPS", "RETURN", "PROJECT")
        column_count = len(header) - (project is not None or not projects)
        print_table(header[:column_count], (_format_row(run)[:column_count] for run in runs))
        for run in runs:
            if run["damage"]:
                print_notice(f"Run {run['id']} is damaged. {run['damage']}")
    elif all_runs:
        hint = f" The projects are: {', '.join(projects)}" if projects else ""
        print_notice(f"There are no runs in project {project!r}.{hint}")
    else:
        hint = "Start one with: pposcope train CartPole-v1"
        print_notice(f"There are no runs in {directory.path}. {hint}")


def _load_runs(directory: DirectoryLayout) -> list[RunJson]:
    if address := directory.find_server():
        with suppress(NoServerError):
            runs: list[RunJson] = json.loads(
                Connection(address.url, address.token).request("GET", "/runs")
            )
            return runs
    from ppo_server.runtime import hosting
    from ppo_server.runtime.data_directory import DataDirectory, DirectoryLockedError
    from pposcope.spool import SUFFIX as SPOOL_SUFFIX

    # Only a server stores the records that attached scripts have spooled.
    if not any(directory.get_spool_directory().glob(f"*{SPOOL_SUFFIX}")):
        with suppress(DirectoryLockedError):
            stored_runs = hosting.read_stored_runs(DataDirectory(directory.path))
            return [run.model_dump(mode="json") for run in stored_runs]
    from ppo_server.client import Client

    # The lock's holder is starting or shutting down, and `hosted` waits for that.
    with Client.hosted(directory.path, warm=False) as client:
        return [run.state.model_dump(mode="json") for run in client.runs()]


def _format_row(run: RunJson) -> tuple[object, ...]:
    steps = f"{run['timesteps']:,}"
    if budget := run["current"].get("total_timesteps"):
        steps += f" ({int(100 * min(run['timesteps'] / budget, 1))}%)"
    latest_return = format_return(run["sparkline"][-1] if run["sparkline"] else None)
    status = f"{run['status']}, damaged" if run["damage"] else run["status"]
    return (
        *(run["id"], run["name"], run["env"] or "-", status, run["update"]),
        *(steps, latest_return, run["project"] or "-"),
    )
