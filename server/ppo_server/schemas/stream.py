"""The messages of the websocket."""

from typing import Literal

from pydantic import BaseModel, JsonValue

from ppo_server.schemas.base import ResponseModel, UpdateNumber
from ppo_server.schemas.runs import Run
from pposcope.records import Episodes, Histograms


class StreamedRecord(ResponseModel):
    update: int
    timesteps: int
    fingerprint: str
    scalars: dict[str, float]
    episodes: Episodes
    histograms: Histograms | None
    """Only the last record of a message carries them."""


class Watch(BaseModel):
    """A client's only message: the runs to follow, each with the last update that it has.

    It replaces the previous one. A run that stays in it continues from what was already sent.
    """

    after: dict[str, UpdateNumber]


class RunsMessage(ResponseModel):
    type: Literal["runs"] = "runs"
    complete: bool
    """True for a connection's first message, which lists every run."""
    runs: list[Run]
    deleted: list[str]


class RunPatch(ResponseModel):
    """How a run differs from the one before it."""

    replaced: dict[str, JsonValue]
    """The fields to replace."""
    merged: dict[str, dict[str, JsonValue]]
    """For each of these fields, the entries to replace."""


class RunPatchesMessage(ResponseModel):
    """The first message with `?compact=true`: every run, at a fraction of the usual size."""

    type: Literal["run_patches"] = "run_patches"
    patches: list[RunPatch]


class RecordsMessage(ResponseModel):
    type: Literal["records"] = "records"
    run_id: str
    revision: int
    """The run's. When it changes, the latest record is sent again."""
    records: list[StreamedRecord]
    stored_at: float
    """When the last record reached the server, in seconds since the epoch."""
