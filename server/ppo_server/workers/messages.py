"""All that passes between the server and a worker. Both ends are ours, so it is pickled."""

import pickle
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppo_core.spec.journal import JournalEntry
from ppo_server.schemas.progress import Progress
from ppo_server.storage.checkpoint_repository import Checkpoint
from ppo_server.storage.code_repository import CodeSnapshot
from ppo_server.workers.jobs.base import Job
from ppo_server.workers.replay_plan import ReplayPlan
from pposcope.records import Record

LENGTH = struct.Struct("<Q")
SLOW_UPDATE_SECONDS = 2.0
"""An update reports its progress after this long; at once if the previous one took this long."""


@dataclass(frozen=True)
class Open:
    plan: ReplayPlan


@dataclass(frozen=True)
class Grant:
    through: int
    kept_entry_count: int
    new_entries: list[JournalEntry]
    """They replace the journal's entries after the first `kept_entry_count`."""
    acknowledged_update: int
    """The last update that the server had received. An early stop after it voids the grant."""


@dataclass(frozen=True)
class Save:
    """Asks for a checkpoint once the updates granted so far are done."""

    with_detail: bool


@dataclass(frozen=True)
class SendDetail:
    """Answered at once, even in the middle of an update."""


@dataclass(frozen=True)
class Close:
    """Answered by Ready, after which the worker can take another run."""


@dataclass(frozen=True)
class RunJob:
    job: Job[Any, Any]


@dataclass(frozen=True)
class CancelJob:
    """Ends the job under way at its next report of progress."""


Command = Open | Grant | Save | SendDetail | Close | RunJob | CancelJob


@dataclass(frozen=True)
class Ready:
    pass


@dataclass(frozen=True)
class Heartbeat:
    """The worker has made progress since its last one."""

    progress: Progress | None


@dataclass(frozen=True)
class Opened:
    inexact: str | None
    """Why the environments were not restored."""
    is_restorable: bool
    """False if the checkpoint did not suffice, and the run was replayed from update 0."""
    code: CodeSnapshot
    source_paths: list[Path]
    """The user's files in `code`."""
    software_versions: dict[str, str]


@dataclass(frozen=True)
class Updated:
    record: Record
    seconds: float
    backend: str
    stop_reason: str | None
    """The early stopping rule that this update met."""
    best_checkpoint: Checkpoint | None
    """Given if this update is the best so far, so that it is stored together with the record."""


@dataclass(frozen=True)
class Saved:
    checkpoint: Checkpoint
    detail: bytes | None
    request: Save | None
    """None for one of the worker's regular checkpoints."""
    is_restorable: bool
    """False if a checkpoint `with_detail` is known not to restore the environments."""


@dataclass(frozen=True)
class Detail:
    data: bytes | None


@dataclass(frozen=True)
class JobProgress:
    value: Any


@dataclass(frozen=True)
class JobResult:
    value: Any


@dataclass(frozen=True)
class Rejected:
    """One of our own errors, which the server can rebuild without importing anything."""

    error: Exception


@dataclass(frozen=True)
class Failed:
    error: str
    traceback: str
    diverged: bool = False


@dataclass(frozen=True)
class Exited:
    """The process has exited. This is always the last report."""

    cause: str
    output: str = ""
    node_lost: bool = False
    """The cluster ended it, so another attempt may succeed."""
    out_of_memory: bool = False


Report = (
    Ready
    | Heartbeat
    | Opened
    | Updated
    | Saved
    | Detail
    | JobProgress
    | JobResult
    | Rejected
    | Failed
    | Exited
)


def encode_frame(message: Command | Report) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)) + data
