"""Runs, their statuses and their commands."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field, JsonValue, SerializationInfo, field_serializer

from ppo_core.spec.config import RETUNABLE_SETTINGS, Config
from ppo_core.spec.journal import Changes, Journal, JournalEntry
from ppo_core.spec.metrics import METRICS
from ppo_server.errors import ConflictError
from ppo_server.schemas.attached import ScriptControls
from ppo_server.schemas.base import ResponseModel
from ppo_server.schemas.code import CodeEntry
from ppo_server.schemas.exactness import InexactRange
from ppo_server.schemas.journal import WHOLE_JOURNAL, JournalField, JournalOutline, select_excerpt
from ppo_server.schemas.progress import Progress
from ppo_server.schemas.warm_start import WeightOrigin

Status = Literal["queued", "running", "pausing", "paused", "finished", "stopped", "failed"]
ACTIVE_STATUSES: tuple[Status, ...] = ("queued", "running", "pausing")
ENDED_STATUSES: tuple[Status, ...] = ("finished", "stopped", "failed")
DriverName = Literal["managed", "attached", "imported", "damaged"]
RunCommand = Literal[
    "pause",
    "resume",
    "step",
    "stop",
    "retune",
    "extend",
    "set_pace",
    "fork",
    "inspect",
    "evaluate",
    "export_policy",
    "export_recipe",
]
"""What depends on a run's driver or status. Every run can be renamed, charted and deleted."""
DECLARED_SCALARS = (*METRICS, *RETUNABLE_SETTINGS)
"""A record's `scalars` may hold these, and any other key."""


class Run(ResponseModel):
    id: str
    number: int
    """Counts up in a data directory and is never reused; it picks the run's colour."""
    name: str
    project: str | None = None
    tags: list[str] = Field(default=[])
    notes: str = ""
    created_at: datetime
    status: Status
    update: int = 0
    timesteps: int = 0
    driver: DriverName = "managed"
    env: str | None = None
    config: Config | None
    """The settings that a managed run started with; null for any other run."""
    external_settings: dict[str, JsonValue] = Field(default={})
    """The free-form settings of a run without a `config`."""
    script_controls: ScriptControls | None = None
    """Null unless the run is attached."""
    metric_keys: list[str] = Field(default=[])
    """Every scalar key in its records, declared or not, sorted."""
    journal: JournalField = Field(default_factory=Journal)
    """A response has at most 200 entries, those around `update`. `/journal` pages them all."""
    journal_length: int = 0
    journal_outline: JournalOutline | None = None
    """Null if `journal` is whole."""
    pace: float | None = None
    error: str | None = None
    traceback: str | None = None
    diverged: bool = False
    """It failed on a non-finite number, so a fork from before that is worth trying."""
    interrupted: bool = False
    """It is paused because the server ended or the disk filled, not because a user asked."""
    notice: str | None = None
    """Why it cannot continue for now, or what changed when it was last resumed."""
    damage: str | None = None
    """What of it is unreadable in the store."""
    backend: str | None = None
    """What executed its latest update: `onnx`, `eager`, or both joined with `+`."""
    inexact: str | None = None
    """Why some of its updates cannot be replayed, unless it is only their `format_1`."""
    inexact_ranges: list[InexactRange] = Field(default=[])
    """The updates that are known not to replay. Each other one is verified when it is replayed."""
    progress: Progress | None = None
    """Within a slow update, or of the replay that resumes it."""
    resume_fork_update: int | None = None
    """A resume with `allow_fork=false` found that it can only continue as a fork from here."""
    code_versions: list[CodeEntry] = Field(default=[])
    """The environment's code, and each later change of it. Release 0.1.0 recorded none."""
    continued_as: str | None = None
    """The fork in which this inexact run continued."""
    parent_id: str | None = None
    """The run that it was forked or warm-started from."""
    forked_at: int | None = None
    init_from: WeightOrigin | None = None
    """The source of its initial weights; null if they were random."""
    best_update: int | None = None
    """The update with the highest `eval_return` since the last environment retune."""
    stop_reason: str | None = None
    """The early stopping rule that finished it."""
    sweep_id: str | None = None
    sparkline: list[float] = Field(default=[])
    """A few dozen episode returns from its first update to its last."""
    revision: int = 0
    """Increases when an import replaces stored updates. Other records never change."""

    current: Changes
    """The retunable numbers, budget and seed, as the next update to be granted will have them.

    `env_kwargs` holds the numbers and booleans among the environment's arguments."""

    allowed_commands: list[RunCommand]
    """The commands that would have an effect in its current status."""
    used_settings: list[str]
    """The declared settings that its method uses."""
    used_metrics: list[str]
    """The declared metrics that its method produces."""

    @field_serializer("journal")
    def _serialize_journal(self, journal: Journal, info: SerializationInfo) -> list[JournalEntry]:
        is_whole = info.context == WHOLE_JOURNAL
        return list(journal if is_whole else select_excerpt(journal, self.update))

    @property
    def initial_seed(self) -> int | None:
        seed = self.config.seed if self.config else self.external_settings.get("seed")
        return seed if isinstance(seed, int) else None

    @property
    def history_key(self) -> tuple[str, int]:
        """Records are only appended while it stays the same, so caches can use it."""
        return self.id, self.revision

    def get_settings(self) -> dict[str, Any]:
        """Returns the initial settings by name, whatever the run's driver."""
        return self.config.model_dump() if self.config else dict(self.external_settings)

    def get_config(self) -> Config:
        """Returns `config`, or raises ConflictError for a run that has none."""
        if self.config is None:
            raise ConflictError(f"Run {self.id!r} is {self.driver}, so it has no PPO Scope config.")
        return self.config

    def get_progress(self) -> float | None:
        """Returns the fraction of the budget used, or None if the run declares no budget."""
        budget = self.current.get("total_timesteps")
        return min(self.timesteps / budget, 1) if budget else None


class ForkDefaults(ResponseModel):
    """What a fork at an update inherits from its parent."""

    at: int
    settings: dict[str, JsonValue]
    """Every setting after the journal through `at`. A schedule that still holds stays text."""
    editable_settings: list[str]
    """Those that the fork can change and its method uses."""
    suggested_total_timesteps: int
    """The parent's budget, increased by its initial budget if the fork would have no steps left."""
    budget_notice: str | None
    """Says that the suggested budget is an increase; null if it is the parent's."""
    budget_problem: str | None
    """Why the requested `total_timesteps` leaves the fork no update; null if it leaves one."""
    control_needed_reason: str | None
    """Why the parent cannot serve as the fork's control; null if it can."""


class Retuned(ResponseModel):
    from_update: int
    changes: Changes
    run: Run
