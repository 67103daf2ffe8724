"""Translates between an environment's spaces and the flat rows that networks work on."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from ppo_core.envs.row_storage import RowStorage
from ppo_core.errors import EnvironmentContractError, Problem, SettingsError
from ppo_core.spec.shapes import ActionLayout, ImageShape, ObservationSegment

Rows = NDArray[np.float32]

_ACTION_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_OBSERVATION_LEAVES = (*_ACTION_LEAVES, spaces.Text, spaces.OneOf)


def iterate_leaves(space: Space[Any], path: str) -> Iterator[tuple[str, Any]]:
    """Yields the spaces inside nested Dict and Tuple, with dotted paths, in Gymnasium's order."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from iterate_leaves(part, f"{path}.{key}")
    else:
        yield path, space


def _get_supported_leaves(
    space: Space[Any], role: str, space_types: tuple[type, ...]
) -> dict[str, Any]:
    leaves = dict(iterate_leaves(space, role))
    for path, leaf in leaves.items():
        if not issubclass(type(leaf), space_types) or not leaf.is_np_flattenable:
            names = ", ".join(space_type.__name__ for space_type in space_types)
            message = (
                f"has a {type(leaf).__name__} space at {path}, which cannot be trained on. "
                f"Use {names} of a fixed size, alone or in a Dict or Tuple."
            )
            raise SettingsError(Problem("env", message))
    if not sum(spaces.flatdim(leaf) for leaf in leaves.values()):
        raise SettingsError(Problem("env", f"has an empty {role} space."))
    return leaves


class ObservationCodec:
    """An observation's row is what `gymnasium.spaces.flatten` makes of it."""

    def __init__(self, space: Space[Any]) -> None:
        self._space = space
        self._leaves = _get_supported_leaves(space, "observation", _OBSERVATION_LEAVES)
        self.size = spaces.flatdim(space)
        segments = [
            (spaces.flatdim(leaf), np.dtype(np.uint8 if _is_uint8_grid(leaf) else np.float32))
            for leaf in self._leaves.values()
        ]
        self.dtype = np.result_type(*{dtype for _, dtype in segments})
        self.storage = RowStorage(segments)
        self.has_byte_volumes = any(_is_byte_volume(leaf) for leaf in self._leaves.values())
        """Whether a checkpoint may scale any column: format 1 took all of these for images."""
        self.segments = [
            ObservationSegment(
                spaces.flatdim(leaf), ImageShape(leaf.shape) if is_image(leaf) else None
            )
            for leaf in self._leaves.values()
        ]
        self._vector_shape = (self.size,) if _is_vector(space) else None

    def flatten(self, observation: Any) -> NDArray[Any]:
        """May be the environment's own buffer: copy it before the next step."""
        if type(observation) is np.ndarray and observation.shape == self._vector_shape:
            return observation
        try:
            _check_range(self._space, observation)
            row = np.asarray(spaces.flatten(self._space, observation))
            if row.shape != (self.size,):
                raise ValueError(f"wrong shape: {row.size} numbers instead of {self.size}")
        except (ValueError, TypeError, KeyError, IndexError, OverflowError) as error:
            raise EnvironmentContractError(
                f"The observation {observation!r:.200} does not fit the observation space "
                f"{self._space!r:.200} ({error})."
            ) from error
        return row

    def get_fixed_scales(self) -> NDArray[np.float64]:
        """255 for an image's bytes, as in Stable-Baselines3, and 1 for everything else."""
        return np.concatenate(
            [
                np.full(spaces.flatdim(leaf), 255.0 if is_image(leaf) else 1.0)
                for leaf in self._leaves.values()
            ]
        )


def _check_range(space: Space[Any], value: Any) -> None:
    """Raises ValueError where flattening would silently give another observation's row."""
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        array, dtype = np.asarray(value), np.dtype(space.dtype)
        if dtype.kind in "iu" and array.dtype != dtype:
            with np.errstate(invalid="ignore"):
                if not np.array_equal(array, array.astype(dtype)):
                    raise ValueError(f"not representable as {dtype}")
    elif isinstance(space, spaces.Discrete):
        if not 0 <= value - int(space.start) < int(space.n):
            raise ValueError("out of range")
    elif isinstance(space, spaces.MultiDiscrete):
        indices = np.asarray(value, np.float64) - space.start
        if indices.min() < 0 or (indices >= space.nvec).any():
            raise ValueError("out of range")
    elif isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            _check_range(part, value[key])
    elif isinstance(space, spaces.Tuple):
        for part, item in zip(space.spaces, value, strict=True):
            _check_range(part, item)
    elif isinstance(space, spaces.OneOf):
        if value[0] < 0:
            raise ValueError("out of range")
        _check_range(space.spaces[value[0]], value[1])


def _is_vector(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 1


def _is_uint8_grid(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) > 1


def _is_byte_volume(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3


def is_image(space: Any) -> bool:
    """Whether `space` is a uint8 Box from 0 to 255 with three axes."""
    return _is_byte_volume(space) and bool((space.low == 0).all() and (space.high == 255).all())


class ActionPart:
    """One leaf of an action space, and the columns of an action row that describe it."""

    def __init__(self, space: Any, first_column: int) -> None:
        self.space = space
        self.columns = slice(first_column, first_column + int(np.prod(space.shape)))
        self.is_categorical = not isinstance(space, spaces.Box)
        self.is_rounded = not self.is_categorical and not np.issubdtype(space.dtype, np.floating)
        self.start = np.asarray(getattr(space, "start", 0), space.dtype)

    def decode(self, rows: Rows) -> NDArray[Any]:
        block = rows[:, self.columns].reshape(len(rows), *self.space.shape)
        if self.is_categorical:
            return np.asarray(block.astype(self.space.dtype) + self.start)
        clipped = np.minimum(np.maximum(block, self.space.low), self.space.high)
        return np.asarray(clipped.round() if self.is_rounded else clipped, self.space.dtype)


class ActionCodec:
    """An action's row holds each categorical's index from 0, then the unclipped continuous values.

    Log-probabilities use the row as sampled. Only the environment gets it offset and clipped.
    """

    def __init__(self, space: Space[Any]) -> None:
        self._space = space
        leaves = _get_supported_leaves(space, "action", _ACTION_LEAVES)
        category_counts = [n for leaf in leaves.values() for n in _get_category_counts(leaf)]
        parts, size = {}, 0
        for path in sorted(leaves, key=lambda path: isinstance(leaves[path], spaces.Box)):
            parts[path] = ActionPart(leaves[path], size)
            size = parts[path].columns.stop
        self.parts = {path: parts[path] for path in leaves}
        self.layout = ActionLayout(tuple(category_counts), size - len(category_counts))
        self.decode: Callable[[Rows], Sequence[Any]] = self._decode_nested
        """One member of the space for each row, sharing no memory with the rows."""
        if isinstance(space, spaces.Discrete):
            start = int(space.start)
            self.decode = lambda rows: [int(index) + start for [index] in rows.tolist()]
        elif space.shape:
            self.decode = self.parts["action"].decode  # type: ignore[assignment]

    def _decode_nested(self, rows: Rows) -> list[Any]:
        blocks = [part.decode(rows) for part in self.parts.values()]
        return [
            _nest_values(self._space, (block[index, ...] for block in blocks))
            for index in range(len(rows))
        ]


def _get_category_counts(leaf: Space[Any]) -> list[int]:
    match leaf:
        case spaces.Discrete():
            return [int(leaf.n)]
        case spaces.MultiDiscrete():
            return [int(count) for count in leaf.nvec.flat]
        case spaces.MultiBinary():
            return [2] * spaces.flatdim(leaf)
    return []


def _nest_values(space: Space[Any], values: Iterator[NDArray[Any]]) -> Any:
    match space:
        case spaces.Dict():
            return {key: _nest_values(part, values) for key, part in space.spaces.items()}
        case spaces.Tuple():
            return tuple(_nest_values(part, values) for part in space.spaces)
        case spaces.Discrete():
            return int(next(values))
    return next(values)
