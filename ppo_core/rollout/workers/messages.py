"""What a worker sends, as consecutive pickles. It receives `Request`s the same way."""

import pickle
from typing import IO, Any, NamedTuple

from ppo_core.progress import Phase


class Request(NamedTuple):
    method: str
    """The name of a method of `WorkerService`, or a dotted path to one."""
    arguments: tuple[Any, ...]


class Heartbeat(NamedTuple):
    """The current request has made progress."""

    phase: Phase | None


class Event(NamedTuple):
    """A partial result of the current request."""

    payload: Any


class Reply(NamedTuple):
    result: Any
    error: BaseException | None


def write_message(stream: IO[bytes], message: object) -> None:
    # Protocol 5 writes a large array from its own memory, and reads it into its final memory.
    pickle.dump(message, stream, protocol=5)
    stream.flush()
