"""Episodes played by a fixed policy, in an environment of their own, so that no run is changed."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np

from ppo_core.agent import Agent
from ppo_core.envs.action_masks import Mask, read_action_mask
from ppo_core.envs.wrappers.atari import find_atari_wrapper
from ppo_core.errors import DivergedError
from ppo_core.progress import Phase, track_phase
from pposcope.task_metrics import TaskMetrics

DEFAULT_STEP_LIMIT = 10_000
"""Where an episode is cut short when its environment promises no end."""

EndReason = Literal["terminated", "truncated", "cut_short"]


class EpisodeStep(NamedTuple):
    """A state of an episode, and the action taken in it. The last has an end reason instead."""

    step: int
    total_reward: float
    observation: Any
    info: dict[str, Any]
    action_mask: Mask | None = None
    recurrent_state: np.ndarray | None = None
    action: Any = None
    end_reason: EndReason | None = None


@dataclass(frozen=True)
class EpisodeResult:
    total_reward: float
    length: int
    cut_short: bool
    step_limit: int
    final_info: dict[str, Any] = field(compare=False)


def run_episode(
    agent: Agent,
    env: gym.Env[Any, Any],
    *,
    seed: int,
    deterministic: bool,
    step_limit: int,
    episode_index: int = 0,
) -> Iterator[EpisodeStep]:
    """Yields each state of one episode. While the caller holds one, `env` is in that state.

    Only the episode with `episode_index` 0 passes `seed` to `env.reset`. Under `AtariWrapper`, an
    episode is a whole game, and its total reward is the unclipped score.
    """
    # The environment seeds its generator with the bare seed, so actions need a different stream.
    rng = None if deterministic else np.random.default_rng([seed, 1, episode_index])
    observation, info = env.reset() if episode_index else env.reset(seed=seed)
    total, mask, state = 0.0, None, None
    game = find_atari_wrapper(env)
    for step in range(step_limit):
        if agent.mask_size:
            mask = read_action_mask(env, info, agent.action_layout, step)
        action, next_state = agent.select_action(observation, rng, mask, state)
        yield EpisodeStep(step, total, observation, info, mask, state, action)
        state = next_state
        observation, reward, terminated, truncated, info = env.step(action)
        total = game.score if game else total + float(reward)
        if not math.isfinite(total):
            raise DivergedError(f"The environment's reward at step {step} was {reward}.")
        if game and game.has_lost_life:
            (observation, info), state = env.reset(), None  # as in training
        elif terminated or truncated:
            reason: EndReason = "terminated" if terminated else "truncated"
            yield EpisodeStep(step + 1, total, observation, info, end_reason=reason)
            return
    yield EpisodeStep(step_limit, total, observation, info, end_reason="cut_short")


def evaluate_policy(
    agent: Agent,
    env: gym.Env[Any, Any],
    *,
    episodes: int,
    seed: int,
    deterministic: bool,
    on_step: Callable[[int], None],
) -> list[EpisodeResult]:
    """Plays consecutive episodes in `env`, which is seeded once. See `Trainer.evaluate`."""
    results: list[EpisodeResult] = []
    step_count, limit = 0, get_step_limit(env)
    options: dict[str, Any] = {"seed": seed, "deterministic": deterministic, "step_limit": limit}
    with track_phase(lambda: Phase("evaluating", len(results) + step_count / limit, episodes)):
        for index in range(episodes):
            for last in run_episode(agent, env, episode_index=index, **options):
                step_count = last.step
                on_step(index)
            cut_short, step_count = last.end_reason == "cut_short", 0
            # Copied, because an environment may return the same mapping in every episode.
            info = dict(last.info or {})
            results.append(EpisodeResult(last.total_reward, last.step, cut_short, limit, info))
    return results


def summarize_evaluation(
    results: Sequence[EpisodeResult], info_keys: Iterable[str] = ()
) -> dict[str, float]:
    """Returns `eval_return`, and `eval_success_rate` if the environment reports success.

    Args:
        results: The evaluation's episodes.
        info_keys: The `info` keys seen in training, which may include a success flag.
    """
    metrics = TaskMetrics(info_keys)
    for result in results:
        metrics.add_episode_end(result.final_info or {})
    scalars = {"eval_return": fmean(result.total_reward for result in results)}
    if (success_rate := metrics.pop_scalars().get("success_rate")) is not None:
        scalars["eval_success_rate"] = success_rate
    return scalars


def get_step_limit(env: gym.Env[Any, Any]) -> int:
    game = find_atari_wrapper(env)
    return (
        (env.spec and env.spec.max_episode_steps)
        or (game and game.step_limit)
        or DEFAULT_STEP_LIMIT
    )
