"""Request and response models for sweeps."""

from typing import Annotated, Any, Literal

from pydantic import Field

from ppo_core.spec.journal import JournalEntry
from ppo_server.schemas.base import (
    Name,
    Pace,
    ProjectName,
    RequestModel,
    ResponseModel,
    UpdateNumber,
)
from ppo_server.schemas.progress import Progress
from ppo_server.schemas.runs import Status
from ppo_server.schemas.warm_start import InitFrom

MAX_SWEEP_RUNS = 500


class ForkPoint(RequestModel):
    run: str
    at: UpdateNumber


class SweepRequest(RequestModel):
    config: dict[str, Any] = Field({})
    """The settings that all runs share, or with `fork` the changes. Seeds count up from `seed`."""
    journal: list[JournalEntry] = Field([])
    fork: ForkPoint | None = None
    """Start from a run's past instead; each seed then reseeds the randomness that follows."""
    init_from: InitFrom | None = None
    """Start each new run from the weights of another run."""
    vary: dict[str, Annotated[list[Any] | str, Field(min_length=1)]] = Field({}, max_length=50)
    """Every combination of these values is trained with every seed. Text is parsed as a list.

    A key is a setting's name, or `env_kwargs.NAME`."""
    seeds: int = Field(ge=1, le=MAX_SWEEP_RUNS)
    name: Name | None = None
    project: ProjectName = None
    """Forks are in their parent's by default."""
    pace: Pace | None = None


class MoreSeedsRequest(RequestModel):
    runs: list[str] = Field(min_length=1, max_length=2000)
    seeds: int = Field(5, ge=1, le=MAX_SWEEP_RUNS)
    """Each group among these runs is brought up to this many independent seeds."""


class ValueLists(RequestModel):
    vary: dict[str, str] = Field(max_length=50)
    """Each setting's values, as typed."""


class CombinationCount(ResponseModel):
    count: int | None
    problem: str | None
    """Why a list cannot be split into values. There is then no count."""


class SweepPreview(ResponseModel):
    runs: int
    combinations: int
    timesteps: int
    """The steps that all its runs will train for, together."""


class Sweep(ResponseModel):
    id: str
    name: str
    kind: Literal["sweep", "search"] = "sweep"
    status: Literal["running", "paused", "ended"]
    run_ids: list[str]
    counts: dict[Status, int]
    pruned_count: int = 0
    """How many of the stopped runs a search has pruned."""
    progress: float
    """From 0 to 1. A run that stopped or failed has no more to do."""
    seconds_left: float | None
    """Null while it is not running, and until its first update."""
    update_progress: Progress | None = None
    """That of its first run that is within a slow update."""
