"""Watching and evaluating a run's policy. Neither changes the run."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends

from ppo_core.errors import SettingsError
from ppo_server.api.services import ServicesDep
from ppo_server.errors import JobError, RequestError
from ppo_server.schemas.exactness import ReplayProgress
from ppo_server.schemas.playback import (
    EpisodeProgress,
    Evaluation,
    EvaluationLine,
    EvaluationRequest,
    PlaybackLine,
    PlaybackRequest,
)
from ppo_server.schemas.progress import Progress
from ppo_server.workers.job_pool import JobWorkerPool
from ppo_server.workers.jobs.replay import EvaluatePolicy, PlayEpisode
from ppo_server.workers.replay_plan import ReplayPlan

router = APIRouter(prefix="/api", tags=["playback"])

LineT = TypeVar("LineT", EvaluationLine, PlaybackLine)


@router.post("/runs/{run_id}/evaluate")
async def evaluate_policy(
    run_id: str, request: EvaluationRequest, services: ServicesDep
) -> Evaluation:
    """The raw returns of seeded episodes. It answers when they have all been played."""
    plan = await services.runs.plan_replay(run_id, request.update)
    return await services.jobs.run(EvaluatePolicy(plan, request))


async def _plan_evaluation(
    run_id: str, request: EvaluationRequest, services: ServicesDep
) -> ReplayPlan:
    return await _plan_playback(run_id, request, services)


async def _plan_playback(
    run_id: str, request: PlaybackRequest, services: ServicesDep
) -> ReplayPlan:
    """A dependency, so that an error response comes before the stream has sent its status."""
    return await services.runs.plan_replay(run_id, request.update)


@router.post("/runs/{run_id}/evaluate/stream")
async def stream_evaluation(
    request: EvaluationRequest,
    plan: Annotated[ReplayPlan, Depends(_plan_evaluation)],
    services: ServicesDep,
) -> AsyncIterable[EvaluationLine]:
    """An evaluation's progress and then its result, as JSON lines. Disconnecting cancels it."""
    async for line in _iterate_lines(partial(_stream_evaluation, services.jobs, plan, request)):
        yield line


@router.post("/runs/{run_id}/playback")
async def play_episode(
    request: PlaybackRequest,
    plan: Annotated[ReplayPlan, Depends(_plan_playback)],
    services: ServicesDep,
) -> AsyncIterable[PlaybackLine]:
    """One episode, streamed as JSON lines while it is played."""
    async for line in _iterate_lines(partial(_stream_playback, services.jobs, plan, request)):
        yield line


async def _iterate_lines(
    produce: Callable[[Callable[[LineT], None]], Coroutine[None, None, None]],
) -> AsyncIterator[LineT]:
    """Yields what `produce` passes to its callback, and cancels it if the iteration ends early."""
    lines: asyncio.Queue[LineT | None] = asyncio.Queue()
    task = asyncio.create_task(produce(lines.put_nowait))
    task.add_done_callback(lambda _: lines.put_nowait(None))
    try:
        while line := await lines.get():
            yield line
        task.result()
    finally:
        task.cancel()


async def _stream_evaluation(
    jobs: JobWorkerPool,
    plan: ReplayPlan,
    request: EvaluationRequest,
    send: Callable[[EvaluationLine], None],
) -> None:
    def forward_progress(report: EpisodeProgress | ReplayProgress) -> None:
        if isinstance(report, EpisodeProgress):
            send(EvaluationLine(playing=report))
        else:
            send(EvaluationLine(replaying=report))

    async def send_progress(progress: Progress | None) -> None:
        send(EvaluationLine(progress=progress))

    try:
        with jobs.observe_jobs(send_progress):
            result = await jobs.run(EvaluatePolicy(plan, request), forward_progress)
        send(EvaluationLine(result=result))
    except (RequestError, SettingsError) as error:
        send(EvaluationLine(error=str(error)))


async def _stream_playback(
    jobs: JobWorkerPool,
    plan: ReplayPlan,
    request: PlaybackRequest,
    send: Callable[[PlaybackLine], None],
) -> None:
    def forward_progress(report: PlaybackLine | ReplayProgress) -> None:
        send(report if isinstance(report, PlaybackLine) else PlaybackLine(replaying=report))

    async def send_progress(progress: Progress | None) -> None:
        send(PlaybackLine(progress=progress))

    async def run_job(render: bool) -> None:
        with jobs.observe_jobs(send_progress):
            await jobs.run(PlayEpisode(plan, request, render), forward_progress)

    try:
        try:
            await run_job(render=True)
        except JobError as error:
            # A graphics driver can take the whole process down, so the retry is made from here.
            lines = str(error).splitlines()
            cause = lines[-1] if lines[0].startswith("Traceback") else lines[0]
            await run_job(render=False)
            send(PlaybackLine(no_picture=f"The environment could not be drawn. {cause}"))
    except (RequestError, SettingsError) as error:
        send(PlaybackLine(error=str(error)))
