"""Request and response models for watching and evaluating a policy."""

from typing import Literal

from pydantic import Field

from ppo_server.schemas.base import RequestModel, ResponseModel, UpdateSelector
from ppo_server.schemas.exactness import ReplayProgress
from ppo_server.schemas.progress import Progress

MAX_EPISODES = 1000


class PlaybackRequest(RequestModel):
    update: UpdateSelector | None = None
    """The policy as it was after this update, or after the `best`; the latest by default."""
    seed: int = Field(0, ge=0, lt=2**32)
    greedy: bool = True
    """Takes the likeliest action, instead of sampling one as training does."""


class EvaluationRequest(PlaybackRequest):
    episodes: int = Field(10, ge=1, le=MAX_EPISODES)
    """They follow one another in one environment, which is seeded once with `seed`."""


class Evaluation(ResponseModel):
    update: int
    greedy: bool
    seed: int
    returns: list[float]
    lengths: list[int]
    mean: float
    std: float | None
    low: float | None
    high: float | None
    """With `low`, the mean's 95% t interval. One episode has none."""
    cut_short: int
    """Episodes that were stopped at `step_limit`, in an environment with no time limit."""
    step_limit: int


class EpisodeProgress(ResponseModel):
    done: int
    total: int


class EvaluationLine(ResponseModel):
    """One line of an evaluation's stream. The last has a `result` or an `error`."""

    progress: Progress | None = None
    replaying: ReplayProgress | None = None
    playing: EpisodeProgress | None = None
    result: Evaluation | None = None
    error: str | None = None


class PlayedStep(ResponseModel):
    """A state, and what the policy made of it. An episode's last state has only an ending."""

    step: int
    total_reward: float
    frame: str | None
    """A data URL. Long or slow episodes leave some out."""
    ending: Literal["terminated", "truncated", "cut_short"] | None = None
    value: float | None = None
    action: list[float] = Field(default=[])
    """As the environment received it, flattened."""
    probabilities: list[float] = Field(default=[])
    """Of each of `Stage.options`."""
    action_mask: list[bool] = Field(default=[])
    """Whether each of `Stage.options` was legal; empty for a run without masks."""
    mean: list[float] = Field(default=[])
    std: list[float] = Field(default=[])
    """With `mean`, for each real number in the action."""


class Stage(ResponseModel):
    update: int
    steps_per_second: float
    options: list[str]
    """A name for each option of each choice in the action; only the first of very many."""


class PlaybackLine(ResponseModel):
    """One line of a playback's stream. After a `stage`, the episode starts from step 0."""

    progress: Progress | None = None
    replaying: ReplayProgress | None = None
    stage: Stage | None = None
    steps: list[PlayedStep] = Field(default=[])
    no_picture: str | None = None
    """Why there are no frames."""
    error: str | None = None
    """Why the stream ends early."""
