"""Replays a run for a job, reporting progress after each update."""

from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import NamedTemporaryFile

from ppo_core.checkpoint.details import serialize_detail
from ppo_core.trainer import Trainer
from ppo_server.schemas.exactness import ReplayProgress
from ppo_server.storage.checkpoint_repository import Checkpoint
from ppo_server.workers.jobs.base import JobContext
from ppo_server.workers.replay_plan import ReplayPlan

_MAX_DETAIL_COUNT = 20
_MAX_DETAIL_BYTES = 2**23


def open_policy(
    plan: ReplayPlan,
    context: JobContext[ReplayProgress],
    on_update: Callable[[Trainer], None] | None = None,
) -> closing[Trainer]:
    """Replays to the plan's update. See `ReplayPlan.load_policy`."""
    get_progress = plan.track_progress()

    def handle_update(trainer: Trainer) -> None:
        if on_update:
            on_update(trainer)
        context.report_progress(get_progress(trainer.updates))

    return closing(plan.load_policy(handle_update))


def create_checkpoint(plan: ReplayPlan, context: JobContext[ReplayProgress]) -> Checkpoint:
    """`plan.updates` must not be empty, or the trainer could not be saved."""
    with open_policy(plan, context) as trainer:
        return Checkpoint(plan.update, plan.training_time, trainer.to_bytes(with_journal=False))


def collect_details(
    plan: ReplayPlan, context: JobContext[ReplayProgress]
) -> dict[int, bytes | Path]:
    """Includes the updates just before the plan's, so that stepping back needs no replay."""
    details: deque[tuple[int, bytes]] = deque()

    def add_detail(trainer: Trainer) -> None:
        detail = trainer.detail
        is_recent = trainer.updates > plan.update - _MAX_DETAIL_COUNT
        if detail and is_recent and detail.nbytes <= _MAX_DETAIL_BYTES:
            details.append((trainer.updates, serialize_detail(detail)))
        while len(details) > 1 and sum(len(data) for _, data in details) > _MAX_DETAIL_BYTES:
            details.popleft()

    with open_policy(plan, context, add_detail) as trainer:
        if trainer.detail and trainer.detail.nbytes > _MAX_DETAIL_BYTES:
            return {plan.update: _write_temporary_file(serialize_detail(trainer.detail))}
        return dict(details)


def _write_temporary_file(data: bytes) -> Path:
    with ExitStack() as on_failure:
        with NamedTemporaryFile(prefix="pposcope-samples-", delete=False) as file:
            on_failure.callback(Path(file.name).unlink)
            file.write(data)
        on_failure.pop_all()
    return Path(file.name)
