"""A search on the server, as an object to command and follow."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from ppo_server.client.connection import Connection
from ppo_server.client.handles import RunHandle, RunList, SweepHandle, fetch_runs, read_varied
from ppo_server.schemas.searches import Search

SearchSpace = Mapping[str, str | Iterable[object]]


class SearchFailedError(RuntimeError):
    """The search has paused itself, or has ended without a result."""


class SearchHandle(SweepHandle):
    _collection = "searches"
    state: Search

    def __repr__(self) -> str:
        return (
            f"<search {self.id} {self.state.name!r}: {self.state.status}, best {self.state.best}>"
        )

    @property
    def best(self) -> dict[str, Any] | None:
        """The values that won on fresh seeds, by setting name; None until they are confirmed.

        They are the starting values if those won. `state.verdict` says how clear the result is.
        """
        self.refresh()
        return self.state.best

    @property
    def runs(self) -> list[RunHandle]:
        """The trials in order, and then the confirmation runs."""
        run_ids = self.refresh().run_ids
        runs = {run.id: run for run in fetch_runs(self._connection)}
        return RunList(runs[run_id] for run_id in run_ids if run_id in runs)

    def rejoin(self, connection: Connection) -> Self:
        """Reconnects to the directory's new server, and resumes if it was interrupted."""
        self._connection = connection
        self.refresh()
        return self.resume() if self.state.interrupted else self

    def has_ended(self) -> bool:
        """Refreshes the state. Raises SearchFailedError."""
        has_ended = super().has_ended()
        if self.state.error:
            raise SearchFailedError(self.state.error)
        return has_ended


def start_search(connection: Connection, body: Mapping[str, object]) -> SearchHandle:
    reply = connection.request("POST", "/searches", body)
    return SearchHandle(connection, Search.model_validate_json(reply))


def read_space(space: SearchSpace) -> dict[str, object]:
    """Text is left to the server to parse."""
    choices = read_varied({name: item for name, item in space.items() if not isinstance(item, str)})
    return {name: choices.get(name, item) for name, item in space.items()}
