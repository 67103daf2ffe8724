"""The interface between a job's caller in the server and its code in a job worker."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, Protocol, TypeVar

from ppo_core.progress import get_stall_timeout

ResultT = TypeVar("ResultT", covariant=True)
ProgressT = TypeVar("ProgressT", covariant=True)
ReportedT = TypeVar("ReportedT", contravariant=True)


class JobContext(Protocol[ReportedT]):
    def report_progress(self, value: ReportedT) -> None:
        """Passes a picklable value to the caller's `on_progress`, or ends a cancelled job."""


class Job(ABC, Generic[ResultT, ProgressT]):
    """A dataclass of arguments that is pickled to a job worker, where `run` is called.

    A subclass may live in any layer. The server imports its module, so `run` must import torch,
    Gymnasium and `workers.handlers` locally, and the result must unpickle without them.
    """

    description: ClassVar[str | None] = None
    """Shown while the job has no more specific progress. With None, no progress is shown."""

    @property
    def queue_key(self) -> str | None:
        """For a job that may step environments, the id of its run or else of its environment.

        Jobs without a key are brief, and never wait for those that have one.
        """
        return None

    @property
    def timeout_seconds(self) -> float:
        """How long the job may go without progress, as `start_progress_monitor` defines it."""
        return get_stall_timeout()

    @abstractmethod
    def run(self, context: JobContext[ProgressT]) -> ResultT: ...
