"""Rolls out a run's policy: one episode to watch, or several to score."""

import time
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.special import stdtrit

from ppo_core import evaluation
from ppo_core.agent import Agent
from ppo_core.envs.factory import make_environment
from ppo_core.envs.spaces import ActionCodec
from ppo_server.schemas.exactness import ReplayProgress
from ppo_server.schemas.playback import (
    EpisodeProgress,
    Evaluation,
    EvaluationRequest,
    PlaybackLine,
    PlaybackRequest,
    PlayedStep,
    Stage,
)
from ppo_server.workers.handlers.frame_capture import FrameCapture
from ppo_server.workers.handlers.replayed_state import open_policy
from ppo_server.workers.jobs.base import JobContext
from ppo_server.workers.replay_plan import ReplayPlan

MAX_PLAYED_STEPS = 2000
MAX_NUMBERS_SHOWN = 32
_SECONDS_BETWEEN_LINES = 0.1
_SECONDS_BETWEEN_PROGRESS = 0.25
_DEFAULT_RENDER_FPS = 30


def play_episode(
    plan: ReplayPlan,
    request: PlaybackRequest,
    render: bool,
    context: JobContext[PlaybackLine | ReplayProgress],
) -> None:
    """Reports PlaybackLines as the episode goes."""
    with open_policy(plan, context) as trainer:
        if render:
            with make_environment(plan.config) as env:
                render = "rgb_array" in env.metadata.get("render_modes", ())
            if not render:
                reason = f"{plan.config.env} renders no frames: it has no rgb_array render mode."
                context.report_progress(PlaybackLine(no_picture=reason))

        with trainer.open_evaluation_env(request.seed, "rgb_array" if render else None) as env:
            stage = Stage(
                update=plan.update,
                steps_per_second=env.metadata.get("render_fps") or _DEFAULT_RENDER_FPS,
                options=_get_option_names(trainer.agent.action_codec),
            )
            context.report_progress(PlaybackLine(stage=stage))
            _report_steps(_play_steps(trainer.agent, env, request, render), context)


def _report_steps(steps: Iterator[PlayedStep], context: JobContext[PlaybackLine]) -> None:
    pending_steps, next_report_time = [], 0.0
    for step in steps:
        pending_steps.append(step)
        if step.ending or time.monotonic() >= next_report_time:
            context.report_progress(PlaybackLine(steps=pending_steps))
            pending_steps, next_report_time = [], time.monotonic() + _SECONDS_BETWEEN_LINES


def _play_steps(
    agent: Agent, env: gym.Env[Any, Any], request: PlaybackRequest, render: bool
) -> Iterator[PlayedStep]:
    limit = min(evaluation.get_step_limit(env), MAX_PLAYED_STEPS)
    capture = FrameCapture(env, limit) if render else None
    episode_steps = evaluation.run_episode(
        agent, env, seed=request.seed, deterministic=request.greedy, step_limit=limit
    )
    for episode_step in episode_steps:
        step = PlayedStep(
            step=episode_step.step,
            total_reward=episode_step.total_reward,
            frame=capture.capture_frame(episode_step.step, episode_step.end_reason is not None)
            if capture
            else None,
            ending=episode_step.end_reason,
        )
        if not episode_step.end_reason:
            prediction = agent.predict(
                episode_step.observation, episode_step.action_mask, episode_step.recurrent_state
            )
            options = [
                probability for choice in prediction.probabilities or [] for probability in choice
            ]
            step.value = prediction.value
            step.action = _flatten_action(episode_step.action)[:MAX_NUMBERS_SHOWN]
            step.probabilities = options[:MAX_NUMBERS_SHOWN]
            if episode_step.action_mask is not None:
                step.action_mask = episode_step.action_mask[:MAX_NUMBERS_SHOWN].tolist()
            step.mean = (prediction.mean or [])[:MAX_NUMBERS_SHOWN]
            step.std = (prediction.std or [])[:MAX_NUMBERS_SHOWN]
        yield step


def _flatten_action(action: Any) -> list[float]:
    if isinstance(action, dict | tuple):
        parts = action.values() if isinstance(action, dict) else action
        return [number for part in parts for number in _flatten_action(part)]
    return [float(number) for number in np.ravel(action)]


def _get_option_names(codec: ActionCodec) -> list[str]:
    """As the environment numbers them; with several choices, each is named for its choice."""
    starts = [
        start
        for part in codec.parts.values()
        if part.is_categorical
        for start in np.broadcast_to(part.start, part.space.shape).ravel().tolist()
    ]
    return [
        f"{start + option}" if len(starts) == 1 else f"a{choice + 1} = {start + option}"
        for choice, (start, count) in enumerate(
            zip(starts, codec.layout.category_counts, strict=True)
        )
        for option in range(count)
    ][:MAX_NUMBERS_SHOWN]


def evaluate_policy(
    plan: ReplayPlan,
    request: EvaluationRequest,
    context: JobContext[EpisodeProgress | ReplayProgress],
) -> Evaluation:
    next_report_time = 0.0

    def report_progress(episode_index: int) -> None:
        """Also within an episode, so that a long one does not delay a cancellation."""
        nonlocal next_report_time
        if time.monotonic() >= next_report_time:
            context.report_progress(EpisodeProgress(done=episode_index, total=request.episodes))
            next_report_time = time.monotonic() + _SECONDS_BETWEEN_PROGRESS

    with open_policy(plan, context) as trainer:
        results = trainer.evaluate(
            request.episodes,
            seed=request.seed,
            deterministic=request.greedy,
            on_step=report_progress,
        )
    returns = np.array([result.total_reward for result in results])
    mean, std, low, high = float(returns.mean()), None, None, None
    if len(returns) > 1:
        std = float(returns.std(ddof=1))
        margin = float(stdtrit(len(returns) - 1, 0.975)) * std / len(returns) ** 0.5
        low, high = mean - margin, mean + margin
    return Evaluation(
        update=plan.update,
        greedy=request.greedy,
        seed=request.seed,
        returns=returns.tolist(),
        lengths=[result.length for result in results],
        mean=mean,
        std=std,
        low=low,
        high=high,
        cut_short=sum(result.cut_short for result in results),
        step_limit=results[0].step_limit,
    )
