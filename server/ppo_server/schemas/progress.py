"""The progress of slow work: a request's job, or a run's current update."""

from typing import Literal

from ppo_core.progress import PhaseName
from ppo_server.schemas.base import ResponseModel

REQUEST_ID_HEADER = "X-PPOScope-Request"
"""A client that sends a unique value in it can read that request's progress, and cancel it."""


class Progress(ResponseModel):
    phase: Literal["waiting", "loading"] | PhaseName
    description: str
    """Such as "Collecting: 512 of 2,048 steps"."""
    fraction: float | None = None
    """From 0 to 1, of this phase; null if its length is unknown."""
