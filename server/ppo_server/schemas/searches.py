"""Request and response models for searches."""

from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue

from ppo_core.spec.journal import JournalEntry
from ppo_server.schemas.base import Name, Pace, ProjectName, RequestModel, ResponseModel
from ppo_server.schemas.comparison import Estimate, Verdict
from ppo_server.schemas.metrics import Direction, MetricInfo
from ppo_server.schemas.sweeps import MAX_SWEEP_RUNS, Sweep
from ppo_server.schemas.warm_start import InitFrom

MAX_CHOICES = 100

TrialStatus = Literal["pending", "complete", "pruned", "diverged", "failed", "discarded"]
"""`pending` has no outcome yet. `discarded` was stopped, retuned or deleted by a user."""


class SearchRequest(RequestModel):
    config: dict[str, Any] = Field({})
    """The starting settings. Trials have its `seed`, and the confirmation has later ones."""
    journal: list[JournalEntry] = Field([])
    init_from: InitFrom | None = None
    space: dict[str, Annotated[list[Any] | str, Field(min_length=1)]] = Field(max_length=50)
    """By setting name or `env_kwargs.NAME`: `LOW:HIGH`, `log:LOW:HIGH`, or a list of choices."""
    trials: int = Field(40, ge=1, le=MAX_SWEEP_RUNS)
    confirm_seeds: int = Field(5, ge=1, le=100)
    """Fresh seeds for each leading candidate and for the starting settings. A verdict needs 5."""
    metric: Name = "episode_return"
    direction: Direction | None = None
    """By default `minimize` if its name suggests a loss, an error, a cost or a distance."""
    prune: bool = True
    """Stop weak trials early."""
    name: Name | None = None
    project: ProjectName = None
    pace: Pace | None = None


class Range(ResponseModel):
    kind: Literal["range"] = "range"
    low: float
    high: float
    log: bool
    integer: bool


class Choices(ResponseModel):
    kind: Literal["choices"] = "choices"
    values: list[JsonValue]


Space = dict[str, Range | Choices]


class Trial(ResponseModel):
    number: int
    """Counts from 1."""
    values: dict[str, JsonValue]
    run_id: str | None
    """Null if its values were rejected, or its run has been deleted."""
    status: TrialStatus
    score: float | None
    """The tuning score of a complete trial. It is biased by selection, so it is not a result."""
    last_score: float | None
    """`score`, or else the score at the last rung that it reached."""
    rank: int | None
    """1 is best. A trial that passed more rungs ranks higher. Null without an outcome."""
    timesteps: int
    error: str | None


class Candidate(ResponseModel):
    trial: int | None
    """The number of the trial whose values it has; null for the starting settings."""
    label: str
    values: dict[str, JsonValue]
    run_ids: list[str]
    finished: int
    diverged: int
    final_value: Estimate | None
    """The metric's mean over its finished confirmation runs."""


class Search(Sweep):
    """A sweep whose `run_ids` are the trials in order, and then the confirmation runs."""

    phase: Literal["tuning", "confirming"]
    interrupted: bool
    """It is paused because the server ended, not because a user asked."""
    error: str | None
    """Why it paused itself, or ended without a result."""
    notice: str | None
    metric: MetricInfo
    space: Space
    trial_count: int
    confirm_seeds: int
    trials: list[Trial]
    importances: dict[str, float]
    """Each setting's share, largest first. Empty until enough trials have an outcome."""
    candidates: list[Candidate]
    """Empty until the confirmation starts. Once it has ended, the winner is first."""
    best: dict[str, JsonValue] | None
    """The winning values, which may be the starting ones. Null until they are confirmed."""
    verdict: Verdict | None
    """On the best candidate against the starting settings, from the confirmation runs alone."""
