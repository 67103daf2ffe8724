"""Base classes and field types for request and response bodies."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from ppo_core.errors import Problem
from ppo_server import limits
from ppo_server.errors import ErrorCode

UpdateNumber = Annotated[int, Field(ge=0, le=limits.MAX_UPDATE)]
UpdateSelector = UpdateNumber | Literal["best"]
"""An update's number, or `best` for the run's `best_update`."""
Name = Annotated[str, Field(max_length=limits.MAX_NAME_LENGTH)]
ProjectName = Annotated[Name | None, AfterValidator(lambda name: (name or "").strip() or None)]
"""Null or blank means no project."""
Label = Annotated[Name, StringConstraints(strip_whitespace=True, min_length=1)]
Pace = Annotated[float, Field(ge=limits.MIN_PACE, le=limits.MAX_PACE, allow_inf_nan=False)]
"""Updates per second."""


class RequestModel(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ResponseModel(BaseModel):
    # Deferred, because start-up uses few of them. FastAPI warns about a deferred request body.
    model_config = ConfigDict(json_schema_serialization_defaults_required=True, defer_build=True)


class ErrorResponse(ResponseModel):
    """The body of every error response."""

    code: ErrorCode
    detail: str
    problems: list[Problem] = Field([])
    nearest_update: int | None = Field(None, exclude_if=lambda value: value is None)
    """With `inexact_fork_point` only: send the request again with this `at` to accept it."""
