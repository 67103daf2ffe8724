"""A history that was recorded elsewhere, as columns, and the requests that import one."""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, JsonValue

from ppo_core.errors import Problem, SettingsError
from ppo_server.schemas.base import Name, ProjectName, RequestModel, ResponseModel, UpdateNumber
from ppo_server.schemas.runs import Run

MAX_KEYS = 2000
MAX_KEY_LENGTH = 200
MAX_COUNT = 2**53
"""Of timesteps, which are also stored as float64."""
RESERVED_KEYS = ("update", "timesteps")

ImportStatus = Literal["running", "finished", "stopped"]


@dataclass(frozen=True)
class SparseColumn:
    rows: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    """Ascending indices into the history."""
    values: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))

    def select(self, selection: slice | NDArray[np.bool_]) -> "SparseColumn":
        return SparseColumn(self.rows[selection], self.values[selection])

    def slice_rows(self, start: int, stop: int) -> "SparseColumn":
        part = self.select(slice(*np.searchsorted(self.rows, [start, stop])))
        return SparseColumn(part.rows - start, part.values)


@dataclass(frozen=True)
class History:
    """Consecutive updates, one in each row. Only the episode columns can repeat a row."""

    timesteps: NDArray[np.int64]
    columns: Mapping[str, SparseColumn]
    episode_returns: SparseColumn = field(default_factory=SparseColumn)
    episode_lengths: SparseColumn = field(default_factory=SparseColumn)

    def __len__(self) -> int:
        return len(self.timesteps)

    def slice_rows(self, start: int, stop: int) -> "History":
        parts = {key: column.slice_rows(start, stop) for key, column in self.columns.items()}
        return History(
            self.timesteps[start:stop],
            {key: part for key, part in parts.items() if len(part.rows)},
            self.episode_returns.slice_rows(start, stop),
            self.episode_lengths.slice_rows(start, stop),
        )

    def count_equal_rows(self, other: "History") -> int:
        """Returns the length of the prefix that both histories share."""
        row_count = _count_equal(self.timesteps, other.timesteps)
        pairs = [
            (self.columns.get(key, SparseColumn()), other.columns.get(key, SparseColumn()))
            for key in self.columns.keys() | other.columns.keys()
        ]
        pairs += [(self.episode_returns, other.episode_returns)]
        pairs += [(self.episode_lengths, other.episode_lengths)]
        for left, right in pairs:
            index = min(
                _count_equal(left.rows, right.rows), _count_equal(left.values, right.values)
            )
            row_count = min([row_count, *left.rows[index:][:1], *right.rows[index:][:1]])
        return int(row_count)

    def split_rows(self, start: int, max_values: int) -> Iterator[tuple[int, int]]:
        """Yields row ranges from `start` on, each with at most `max_values` values or one row."""
        columns = [*self.columns.values(), self.episode_returns, self.episode_lengths]
        rows = np.concatenate([column.rows for column in columns])
        totals = np.append(0, (np.bincount(rows, minlength=len(self)) + 1).cumsum())
        while start < len(self):
            stop = int(np.searchsorted(totals, totals[start] + max_values, side="right")) - 1
            yield start, (start := max(stop, start + 1))


def _count_equal(left: NDArray[Any], right: NDArray[Any]) -> int:
    length = min(len(left), len(right))
    return int(np.append(left[:length] != right[:length], True).argmax())


class EncodedColumn(RequestModel):
    rows: str = ""
    """Base64 of little-endian int32: each value's index into the batch's updates, ascending."""
    values: str = ""
    """Base64 of little-endian float64, all finite."""

    @classmethod
    def encode(cls, column: SparseColumn) -> Self:
        return cls(
            rows=_encode_array(column.rows, "<i4"), values=_encode_array(column.values, "<f8")
        )

    def decode(self, name: str, row_count: int, can_repeat_rows: bool = False) -> SparseColumn:
        """Raises SettingsError, for the field `name`, unless the column is valid."""
        rows = _decode_array(name, self.rows, "<i4").astype(np.int64)
        values = _decode_array(name, self.values, "<f8")
        if len(rows) != len(values) or not np.isfinite(values).all():
            raise SettingsError(Problem(name, "must have one finite value for each of its rows."))
        is_ordered = (np.diff(rows) >= (0 if can_repeat_rows else 1)).all()
        if not (is_ordered and ((rows >= 0) & (rows < row_count)).all()):
            raise SettingsError(Problem(name, f"must have ascending rows below {row_count}."))
        return SparseColumn(rows, values)


class HistoryBatch(RequestModel):
    """Updates `after + 1` onward. The first that differs from a stored one replaces it and all
    later ones."""

    after: UpdateNumber
    timesteps: str
    """Base64 of little-endian int64: the timesteps at the end of each update."""
    columns: dict[Annotated[str, Field(min_length=1, max_length=MAX_KEY_LENGTH)], EncodedColumn] = (
        Field({}, max_length=MAX_KEYS)
    )
    episode_returns: EncodedColumn = EncodedColumn()
    episode_lengths: EncodedColumn = EncodedColumn()
    status: ImportStatus | None = None
    """Set in the last batch of a history: stored updates past its end are deleted."""

    @classmethod
    def encode(cls, history: History, after: int, status: ImportStatus | None) -> Self:
        return cls(
            after=after,
            timesteps=_encode_array(history.timesteps, "<i8"),
            columns={key: EncodedColumn.encode(column) for key, column in history.columns.items()},
            episode_returns=EncodedColumn.encode(history.episode_returns),
            episode_lengths=EncodedColumn.encode(history.episode_lengths),
            status=status,
        )

    def decode(self) -> History:
        """Raises SettingsError if the arrays are malformed or do not fit together."""
        timesteps = _decode_array("timesteps", self.timesteps, "<i8")
        if not _is_count(timesteps).all() or (np.diff(timesteps) < 0).any():
            raise SettingsError(Problem("timesteps", f"must ascend, from 0 to {MAX_COUNT}."))
        if reserved := self.columns.keys() & RESERVED_KEYS:
            raise SettingsError(Problem("columns", f"cannot have the key {min(reserved)!r}."))
        returns = self.episode_returns.decode("episode_returns", len(timesteps), True)
        lengths = self.episode_lengths.decode("episode_lengths", len(timesteps), True)
        if not (np.array_equal(returns.rows, lengths.rows) and _is_count(lengths.values).all()):
            raise SettingsError(Problem("episode_lengths", "must be a count for each return."))
        columns = {
            key: column.decode(f"columns.{key}", len(timesteps))
            for key, column in self.columns.items()
        }
        return History(timesteps, columns, returns, lengths)


def _is_count(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((values >= 0) & (values <= MAX_COUNT) & (values == values.round()))


def _encode_array(array: NDArray[Any], dtype: str) -> str:
    return base64.b64encode(array.astype(dtype).tobytes()).decode()


def _decode_array(name: str, text: str, dtype: str) -> NDArray[Any]:
    try:
        return np.frombuffer(base64.b64decode(text, validate=True), dtype)
    except ValueError:
        raise SettingsError(Problem(name, f"must be base64 of {np.dtype(dtype)}.")) from None


class ImportRequest(RequestModel):
    source_id: Name
    """Identifies the log. The run that has it already is updated, and keeps its name."""
    name: Name
    project: ProjectName = None
    settings: dict[str, JsonValue] = Field({})


class BatchResult(ResponseModel):
    written_count: int
    """The updates that were added or replaced."""
    run: Run
