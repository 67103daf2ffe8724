"""Jobs that replay a run to an update and use its trainer. None of them changes the run."""

from dataclasses import dataclass
from pathlib import Path

from ppo_server.schemas.exactness import ReplayProgress
from ppo_server.schemas.playback import (
    EpisodeProgress,
    Evaluation,
    EvaluationRequest,
    PlaybackLine,
    PlaybackRequest,
)
from ppo_server.storage.checkpoint_repository import Checkpoint
from ppo_server.workers.jobs.base import Job, JobContext, ProgressT, ResultT
from ppo_server.workers.replay_plan import ReplayPlan


@dataclass(frozen=True)
class ReplayJob(Job[ResultT, ProgressT]):
    plan: ReplayPlan

    description = "Loading the run"

    @property
    def queue_key(self) -> str:
        return self.plan.run_id


class CreateCheckpoint(ReplayJob[Checkpoint, ReplayProgress]):
    """Returns the state that a fork starts from. Raises InexactRunError."""

    def run(self, context: JobContext[ReplayProgress]) -> Checkpoint:
        from ppo_server.workers.handlers.replayed_state import create_checkpoint

        return create_checkpoint(self.plan, context)


class ExportPolicy(ReplayJob[bytes, ReplayProgress]):
    """Returns the policy as an ONNX model."""

    def run(self, context: JobContext[ReplayProgress]) -> bytes:
        from ppo_server.workers.handlers.replayed_state import open_policy

        with open_policy(self.plan, context) as trainer:
            return trainer.export_policy()


class ReplayDetails(ReplayJob[dict[int, bytes | Path], ReplayProgress]):
    """Returns the details of the plan's update and of a few before it, by update.

    A large one is in a temporary file, which the caller deletes.
    """

    def run(self, context: JobContext[ReplayProgress]) -> dict[int, bytes | Path]:
        from ppo_server.workers.handlers.replayed_state import collect_details

        return collect_details(self.plan, context)


@dataclass(frozen=True)
class EvaluatePolicy(ReplayJob[Evaluation, EpisodeProgress | ReplayProgress]):
    request: EvaluationRequest

    def run(self, context: JobContext[EpisodeProgress | ReplayProgress]) -> Evaluation:
        from ppo_server.workers.handlers.episodes import evaluate_policy

        return evaluate_policy(self.plan, self.request, context)


@dataclass(frozen=True)
class PlayEpisode(ReplayJob[None, PlaybackLine | ReplayProgress]):
    """Reports the replay's progress, then the episode's steps as they are played."""

    request: PlaybackRequest
    render: bool

    def run(self, context: JobContext[PlaybackLine | ReplayProgress]) -> None:
        from ppo_server.workers.handlers.episodes import play_episode

        play_episode(self.plan, self.request, self.render, context)
