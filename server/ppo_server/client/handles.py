"""A run and a sweep on the server, as objects to command and follow."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, Generic, Self, TypedDict, TypeVar, Unpack

from pydantic import TypeAdapter

from ppo_core.errors import Problem, SettingsError
from ppo_core.spec.config import parse_values
from ppo_core.spec.journal import ENV_KWARGS_PREFIX, JournalEntry, flatten_env_changes
from ppo_server.client.connection import Connection, NoServerError, RefusedError
from ppo_server.client.notebook import format_run_table
from ppo_server.schemas.base import UpdateSelector
from ppo_server.schemas.runs import ENDED_STATUSES, Retuned, Run
from ppo_server.schemas.sweeps import Sweep
from pposcope.records import Record

if TYPE_CHECKING:
    from ppo_server.schemas.playback import Evaluation

POLL_SECONDS = 0.05
SWEEP_POLL_SECONDS = 0.25

StateT = TypeVar("StateT", Run, Sweep)
ChangeValue = float | Mapping[str, float] | None
"""A number, or for `env_kwargs` some of the environment's arguments."""
HandleT = TypeVar("HandleT", "RunHandle", "SweepHandle")
Varied = Mapping[str, Iterable[object]]

_RECORDS = TypeAdapter(list[Record])
_JOURNAL_ENTRIES = TypeAdapter(list[JournalEntry])
_RUNS = TypeAdapter(list[Run])


class RunEdits(TypedDict, total=False):
    name: str
    project: str | None
    tags: list[str]
    notes: str
    pace: float | None


class RunFailedError(RuntimeError):
    def __init__(self, run: Run) -> None:
        super().__init__(f"{run.name} failed: {run.error}\n{run.traceback or ''}".rstrip())
        self.run = run


class _Handle(Generic[StateT]):
    _collection: str

    def __init__(self, connection: Connection, state: StateT) -> None:
        self._connection = connection
        self.state: StateT = state
        """As the server last described it."""

    @property
    def id(self) -> str:
        return self.state.id

    def refresh(self) -> StateT:
        return self._send_command("GET").state

    def pause(self) -> Self:
        return self._send_command("POST", "/pause")

    def resume(self) -> Self:
        """An inexact run may continue as a fork, which its handle then follows."""
        return self._send_command("POST", "/resume")

    def stop(self) -> Self:
        return self._send_command("POST", "/stop")

    def _request(self, method: str, path: str = "", body: object = None, **query: Any) -> bytes:
        full_path = f"/{self._collection}/{self.id}{path}"
        return self._connection.request(method, full_path, body, **query)

    def _send_command(self, method: str, path: str = "", body: object = None) -> Self:
        self.state = self.state.model_validate_json(self._request(method, path, body))
        return self


class RunHandle(_Handle[Run]):
    _collection = "runs"

    def __repr__(self) -> str:
        return f"<run {self.id} {self.state.name!r}: {self.state.status} at {self.state.update}>"

    def _repr_html_(self) -> str:
        return format_run_table([self.state])

    def step(self) -> Self:
        return self._send_command("POST", "/step")

    def rejoin(self, connection: Connection) -> Self:
        """Reconnects to the directory's new server, and resumes if it was interrupted."""
        self._connection = connection
        return self.resume() if self.refresh().interrupted else self

    def follow_continuation(self) -> Self:
        """Moves to the fork in which an inexact run has continued, if it has."""
        while fork := self.state.continued_as:
            self.state = Run.model_validate_json(self._connection.request("GET", f"/runs/{fork}"))
        return self

    def extend(self, steps: int, **changes: ChangeValue) -> Self:
        """Adds timesteps to the budget, and in the same request retunes `changes`."""
        body = {"steps": steps, "changes": _parse_changes(changes)}
        return self._send_command("POST", "/extend", body)

    def edit(self, **edits: Unpack[RunEdits]) -> Self:
        """Sets the given fields. A `pace` of None removes the throttle."""
        return self._send_command("PATCH", body=edits)

    def delete(self) -> None:
        self._request("DELETE")

    def retune(self, **changes: ChangeValue) -> int:
        """Returns the update from which the changes hold."""
        body = _parse_changes(changes)
        reply = Retuned.model_validate_json(self._request("POST", "/retune", body))
        self.state = reply.run
        return reply.from_update

    def fork(
        self,
        at: UpdateSelector | None = None,
        *,
        name: str | None = None,
        pace: float | None = None,
        allow_earlier: bool = False,
        **changes: ChangeValue,
    ) -> "RunHandle":
        """Starts a run that shares this one's updates 1 to `at`.

        Args:
            at: An update or "best"; by default the latest.
            name: By default generated from `changes`.
            pace: The maximum updates per second; None is unthrottled.
            allow_earlier: If `at` cannot be replayed, start from the nearest earlier checkpoint
                instead of raising RefusedError. `state.forked_at` gives the update.
            **changes: Retunable settings, `env_kwargs`, `total_timesteps` or `seed`.
        """
        body = {"changes": _parse_changes(changes), "name": name, "pace": pace}

        def start_fork(update: int) -> RunHandle:
            reply = self._request("POST", "/fork", body | {"at": update})
            return RunHandle(self._connection, Run.model_validate_json(reply))

        return _start_at_update(start_fork, self._resolve_update(at), allow_earlier)

    def sweep(
        self,
        at: UpdateSelector | None = None,
        *,
        vary: Varied,
        seeds: int,
        name: str | None = None,
        allow_earlier: bool = False,
    ) -> "SweepHandle":
        """Forks for every combination of values. Each seed reseeds what follows `at`.

        `at` and `allow_earlier` are as in `fork`.
        """
        body = {"vary": read_varied(vary), "seeds": seeds, "name": name}

        def start_forks(update: int) -> SweepHandle:
            return start_sweep(self._connection, body | {"fork": {"run": self.id, "at": update}})

        return _start_at_update(start_forks, self._resolve_update(at), allow_earlier)

    def records(self, after: int = 0, *, follow: bool = True) -> Iterator[Record]:
        """Yields each record once and in order.

        Args:
            after: The last update to skip.
            follow: Wait for new records until the run ends, instead of stopping at the latest.

        Raises:
            RunFailedError: The run failed while it was being followed.
        """
        while True:
            # The state comes first, so an ended run's last record is never missed.
            state = self.refresh()
            while after < state.update:
                page = _RECORDS.validate_json(self._request("GET", "/updates", after=after))
                yield from page
                after = page[-1].update
            if not follow or _has_ended(state):
                return
            time.sleep(POLL_SECONDS)

    def read_journal(self, after: int = 0) -> Iterator[JournalEntry]:
        """Yields every entry past update `after`. `state.journal` has at most 200."""
        while page := _JOURNAL_ENTRIES.validate_json(self._request("GET", "/journal", after=after)):
            yield from page
            after = page[-1].from_update

    def wait(self, timeout: float | None = None) -> Self:
        """Until it finishes or is stopped. Raises RunFailedError or TimeoutError."""
        for _ in _poll_until(POLL_SECONDS, timeout):
            self.refresh()
            if _has_ended(self.follow_continuation().state):
                return self
        raise TimeoutError(f"{self.state.name} is still {self.state.status}.")

    def evaluate(
        self,
        episodes: int = 10,
        *,
        greedy: bool = True,
        seed: int = 0,
        update: UpdateSelector | None = None,
        on_progress: Callable[[int], None] | None = None,
    ) -> "Evaluation":
        """Plays episodes with the run's policy, and returns their returns and mean.

        Args:
            episodes: How many to play.
            greedy: Take deterministic actions instead of sampling.
            seed: Seeds the environment once, before the first episode.
            update: Use the policy after this update, or the "best"; by default the latest.
            on_progress: Called a few times a second with the number of episodes played. Raising
                in it cancels the evaluation.
        """
        from ppo_server.schemas.playback import Evaluation, EvaluationLine

        body = {"episodes": episodes, "greedy": greedy, "seed": seed, "update": update}
        if on_progress is None:
            return Evaluation.model_validate_json(self._request("POST", "/evaluate", body))
        with self._connection.stream("POST", f"/runs/{self.id}/evaluate/stream", body) as response:
            lines = _split_lines(response.iter_bytes())
            for line in map(EvaluationLine.model_validate_json, lines):
                if line.playing:
                    on_progress(line.playing.done)
                if line.result:
                    return line.result
                if line.error:
                    raise RefusedError(422, line.error, "job_failed")
        raise NoServerError("The server ended the evaluation without a result.")

    def _resolve_update(self, update: UpdateSelector | None) -> int:
        if update != "best":
            return self.refresh().update if update is None else update
        if (best_update := self.refresh().best_update) is None:
            raise SettingsError(Problem("at", "cannot be best: the run has no evaluation."))
        return best_update


class RunList(list[RunHandle]):
    """A list that a notebook displays as a table."""

    def _repr_html_(self) -> str:
        return format_run_table(run.state for run in self)


class SweepHandle(_Handle[Sweep]):
    _collection = "sweeps"

    @property
    def runs(self) -> list[RunHandle]:
        return RunList(run for run in fetch_runs(self._connection) if run.state.sweep_id == self.id)

    def _repr_html_(self) -> str:
        return format_run_table(run.state for run in self.runs)

    def rejoin(self, connection: Connection) -> Self:
        """Reconnects to the directory's new server, and resumes if it was interrupted."""
        self._connection = connection
        return self.resume() if any(run.state.interrupted for run in self.runs) else self

    def has_ended(self) -> bool:
        """Refreshes the state."""
        return self.refresh().status == "ended"

    def wait(self, timeout: float | None = None) -> Self:
        """Until each of its runs has finished, failed or been stopped."""
        for _ in _poll_until(SWEEP_POLL_SECONDS, timeout):
            if self.has_ended():
                return self
        raise TimeoutError(f"{self.state.name} is still {self.state.status}.")


def fetch_runs(connection: Connection, project: str | None = None) -> list[RunHandle]:
    runs = _RUNS.validate_json(connection.request("GET", "/runs", project=project))
    return RunList(RunHandle(connection, run) for run in runs)


def start_run(connection: Connection, body: Mapping[str, object]) -> RunHandle:
    return RunHandle(connection, Run.model_validate_json(connection.request("POST", "/runs", body)))


def start_sweep(connection: Connection, body: Mapping[str, object]) -> SweepHandle:
    reply = connection.request("POST", "/sweeps", body)
    return SweepHandle(connection, Sweep.model_validate_json(reply))


def read_varied(vary: Varied) -> dict[str, list[Any]]:
    return {name: [_parse_value(name, value) for value in vary[name]] for name in vary}


def _parse_changes(changes: Mapping[str, object]) -> dict[str, Any]:
    return {name: _parse_value(name, value) for name, value in flatten_env_changes(changes).items()}


def _parse_value(name: str, value: object) -> Any:
    """Values are checked before they are sent, because JSON would turn NaN into null."""
    if not name.startswith(ENV_KWARGS_PREFIX):
        return parse_values({name: value})[name]
    if isinstance(value, Real) and not math.isfinite(value):
        raise SettingsError(Problem(name, f"must be finite; got {value}."))
    return value


def _start_at_update(start: Callable[[int], HandleT], update: int, allow_earlier: bool) -> HandleT:
    try:
        return start(update)
    except RefusedError as error:
        if not allow_earlier or error.nearest_update is None:
            raise
        return start(error.nearest_update)


def _split_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    partial_line = b""
    for chunk in chunks:
        *lines, partial_line = (partial_line + chunk).split(b"\n")
        yield from lines


def _has_ended(run: Run) -> bool:
    if run.status == "failed":
        raise RunFailedError(run)
    return run.status in ENDED_STATUSES


def _poll_until(interval_seconds: float, timeout: float | None) -> Iterator[None]:
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    yield
    while time.monotonic() < deadline:
        time.sleep(interval_seconds)
        yield
