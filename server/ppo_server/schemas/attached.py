"""The events that an attached script sends, and the control state that it receives."""

from typing import Annotated, Literal

from pydantic import Base64Bytes, Field, FiniteFloat, JsonValue

from ppo_core.spec.setting import Setting
from ppo_server import limits
from ppo_server.schemas.base import Name, ProjectName, RequestModel, ResponseModel
from pposcope.records import MAX_DETAIL_BYTES, RATIO_EDGES

TunableValue = bool | Annotated[int, Field(gt=-(2**63), lt=2**63)] | FiniteFloat | None
_Count = Annotated[int, Field(ge=0, lt=2**62)]
_RatioCounts = Annotated[
    list[_Count], Field(min_length=len(RATIO_EDGES) - 1, max_length=len(RATIO_EDGES) - 1)
]


class StartEvent(RequestModel):
    """Creates the run. A later `segment` reopens it, as a second call of SB3's `learn` does."""

    type: Literal["start"]
    segment: _Count
    time: Annotated[float, Field(ge=0, le=2**34)]
    name: Name
    project: ProjectName
    settings: dict[str, JsonValue]
    tunables: dict[Name, TunableValue]
    has_details: bool
    min_minibatch_size: _Count
    software_versions: dict[Name, Name] = Field({}, max_length=100)
    script_command: list[str] = Field([])
    """Its working directory, then its command line."""


class ReportedBins(RequestModel):
    low: FiniteFloat
    high: FiniteFloat
    counts: list[_Count]


class ReportedHistogram(ReportedBins):
    inliers: ReportedBins | None = None


class ReportedHistograms(RequestModel):
    ratios: list[_RatioCounts]
    advantages: ReportedHistogram
    value_targets: ReportedHistogram | None


class ReportedEpisodes(RequestModel):
    returns: list[FiniteFloat]
    lengths: list[Annotated[int, Field(gt=-(2**63), lt=2**63)]]


class ReportedRecord(RequestModel):
    """A `Record` with the bounds that input needs."""

    update: Annotated[int, Field(ge=1, le=limits.MAX_UPDATE)]
    timesteps: _Count
    fingerprint: Name
    scalars: dict[Name, FiniteFloat]
    episodes: ReportedEpisodes
    histograms: ReportedHistograms


class UpdateEvent(RequestModel):
    type: Literal["update"]
    record: ReportedRecord
    changes: dict[Name, TunableValue]
    """The retunes that the script applied at the start of this update."""
    revision: _Count
    """That of the control state from which it took them."""


class PausedEvent(RequestModel):
    """The script is waiting, having seen the control state of this revision."""

    type: Literal["paused"]
    revision: _Count


class DetailEvent(RequestModel):
    """A chunk of an update's samples, in the format of `pposcope.details`."""

    type: Literal["detail"]
    update: _Count
    offset: _Count
    size: Annotated[int, Field(ge=0, le=MAX_DETAIL_BYTES)]
    data: Base64Bytes


class EndEvent(RequestModel):
    type: Literal["end"]
    segment: _Count
    status: Literal["finished", "stopped", "failed"]
    error: str | None = None
    traceback: str | None = None


class ExitEvent(RequestModel):
    """The script no longer holds its spool. Without an `end` event before, it was killed."""

    type: Literal["exit"]


Event = Annotated[
    StartEvent | UpdateEvent | PausedEvent | DetailEvent | EndEvent | ExitEvent,
    Field(discriminator="type"),
]


class Control(ResponseModel):
    """What the script should do. `revision` increases with every change."""

    revision: int
    paused: bool
    stopped: bool
    step_count: int
    """The total number of single steps granted."""
    changes: dict[str, tuple[int, TunableValue]]
    """The revision and the value of each retune that no record has confirmed yet."""
    wants_detail: bool


class ScriptControls(ResponseModel):
    """What an attached script lets users change."""

    tunables: list[str]
    custom_settings: dict[str, Setting]
    """A declaration for each tunable that is not one of the declared retunable settings."""
