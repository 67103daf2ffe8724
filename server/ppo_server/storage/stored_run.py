"""A run as the server holds it in memory. `serialization` defines how it is written."""

import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime

from pydantic import JsonValue

from ppo_core.spec.config import Config
from ppo_core.spec.journal import Journal
from ppo_server.schemas.code import CodeEntry
from ppo_server.schemas.exactness import InexactRange
from ppo_server.schemas.runs import DriverName, Status
from ppo_server.schemas.warm_start import WeightOrigin
from ppo_server.storage.attachment import Attachment


@dataclass(frozen=True)
class RemedyTrial:
    """A health finding's remedy, trained beside a control."""

    finding: str
    label: str
    metric: str
    total_timesteps: int
    """The step at which the two runs are compared."""
    remedy_id: str
    control_id: str
    remedy_retune_count: int
    """At the trial's start. A later retune invalidates the trial."""
    control_retune_count: int


@dataclass(eq=False, kw_only=True)
class StoredRun:
    """Compared by identity. A field without a comment has the meaning of `Run`'s field."""

    id: str = field(default_factory=lambda: secrets.token_hex(6))
    number: int = 0
    """Assigned when the run is added to the store."""
    driver: DriverName = "managed"
    name: str = ""
    project: str | None = None
    tags: list[str] = field(default_factory=list)
    notes: str = ""
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    status: Status = "queued"
    config: Config | None = None
    external_settings: dict[str, JsonValue] = field(default_factory=dict)
    attachment: Attachment | None = None
    """Only an attached run has one."""
    journal: Journal = field(default_factory=Journal)
    committed_update: int = 0
    """The last update granted when the journal last changed, even if it was then lost."""
    import_source: str | None = None
    """The `--import` that registered its environment."""
    software_versions: dict[str, list[str]] = field(default_factory=dict)
    """By name, each version that has trained it, in order. Replace it, as forks share it."""
    script_command: list[str] = field(default_factory=list)
    """An attached script's working directory, then its command line."""
    backend: str | None = None
    pace: float | None = None
    error: str | None = None
    traceback: str | None = None
    diverged: bool = False
    interrupted: bool = False
    notice: str | None = None
    inexact_ranges: list[InexactRange] = field(default_factory=list)
    code_versions: list[CodeEntry] = field(default_factory=list)
    continued_as: str | None = None
    parent_id: str | None = None
    forked_at: int | None = None
    init_from: WeightOrigin | None = None
    best_update: int | None = None
    stop_reason: str | None = None
    sweep_id: str | None = None
    remedy_trials: list[RemedyTrial] = field(default_factory=list)
    sparkline: list[float] = field(default_factory=list)
    source_id: str | None = None
    """Identifies the log of an imported run."""
    revision: int = 0

    # These are derived from the run's records when it is loaded.
    update: int = 0
    timesteps: int = 0
    metric_keys: list[str] = field(default_factory=list)
    damage: str | None = None

    @property
    def inexact(self) -> str | None:
        return next((span.reason for span in self.inexact_ranges if span.cause != "format_1"), None)

    @property
    def env(self) -> str | None:
        env = self.config.env if self.config else self.external_settings.get("env")
        return env if isinstance(env, str) else None
