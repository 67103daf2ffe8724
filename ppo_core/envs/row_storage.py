"""How a rollout stores flattened observations."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np


class RowStorage:
    """Rows that mix uint8 and float32 segments are packed as bytes, so that an image does not
    take four times its size. Other rows are stored as they are.

    Args:
        segments: The size and dtype of each part of a row.

    Attributes:
        width: The length of a stored row, in items of `dtype`.
    """

    def __init__(self, segments: Sequence[tuple[int, np.dtype]]) -> None:
        self._dtypes = [dtype for _, dtype in segments]
        self.is_packed = len(set(self._dtypes)) > 1
        self.dtype = np.dtype(np.uint8) if self.is_packed else self._dtypes[0]
        self._columns = _to_slices([size for size, _ in segments])
        self._bytes = _to_slices([size * dtype.itemsize for size, dtype in segments])
        self.width = self._bytes[-1].stop // self.dtype.itemsize

    def split_segments(self, stored: np.ndarray) -> list[np.ndarray]:
        """Returns views of `stored` that have its values, each in its own dtype."""
        if not self.is_packed or stored.dtype != np.uint8:  # Format 1 stored these as float32.
            return [stored]
        pairs = zip(self._bytes, self._dtypes, strict=True)
        return [stored[..., byte_range].view(dtype) for byte_range, dtype in pairs]

    def pack_rows(self, rows: np.ndarray, stored: np.ndarray) -> None:
        """Writes `rows` to `stored`. It requires `is_packed`."""
        for segment, columns in zip(self.split_segments(stored), self._columns, strict=True):
            segment[...] = rows[..., columns]

    def unpack_rows(self, stored: np.ndarray) -> np.ndarray:
        """Returns the rows as `ObservationCodec.flatten` gives them."""
        return np.concatenate(self.split_segments(stored), axis=-1) if self.is_packed else stored


def _to_slices(sizes: list[int]) -> list[slice]:
    return [slice(*pair) for pair in pairwise(accumulate(sizes, initial=0))]
