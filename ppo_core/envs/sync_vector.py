"""A vector environment that steps each slot in turn, in this process."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from ppo_core.envs.action_masks import read_action_mask, uses_action_masks
from ppo_core.envs.contract import check_step_error
from ppo_core.envs.factory import Env, make_environment, set_env_parameters
from ppo_core.envs.spaces import ActionCodec, ObservationCodec, Rows
from ppo_core.envs.state.encoder import ChecksumCache
from ppo_core.envs.state.global_generators import GlobalGenerators
from ppo_core.envs.state.restorable import RestorableEnv, compute_shared_checksums
from ppo_core.envs.state.transfer import WrapperMoments, copy_running_statistics
from ppo_core.envs.state.tree import StateTree
from ppo_core.envs.vector import EpisodeEnd
from ppo_core.envs.wrappers.atari import AtariWrapper, find_atari_wrapper
from ppo_core.errors import EnvironmentContractError
from ppo_core.progress import Phase, track_phase
from ppo_core.spec.config import Config
from ppo_core.spec.journal import EnvChanges
from pposcope.task_metrics import TaskMetrics


@dataclass(slots=True)
class EnvSlot:
    index: int
    copy: RestorableEnv
    game: AtariWrapper | None
    episode_return: float = 0.0
    length: int = 0
    suspended: bool = False

    def get_episode_totals(self) -> tuple[float, int]:
        """Returns the return and the length to report for the episode that has just ended."""
        if not self.game:
            return self.episode_return, self.length
        return (0.0, 0) if self.game.has_lost_life else (self.game.score, self.game.step_count)


class SyncVectorEnv:
    """Implements `VectorEnv`. Copy `i` is seeded once, with `seed + i`.

    Args:
        config: The run's initial settings.
        env_changes: The arguments retuned since.
        first_env: From `create_seeded_env` with `seed`. It becomes copy 0.
        seed: For the first `reset`, which creates the copies, as `load_state_dict` does.
        task_metrics: Receives each step's `info`.
    """

    def __init__(
        self,
        config: Config,
        env_changes: EnvChanges,
        first_env: Env,
        seed: int,
        task_metrics: TaskMetrics,
    ) -> None:
        self._config, self._env_changes, self._task_metrics = config, env_changes, task_metrics
        observation_codec = ObservationCodec(first_env.observation_space)
        action_codec = ActionCodec(first_env.action_space)
        self._flatten, self._decode = observation_codec.flatten, action_codec.decode
        self._layout = action_codec.layout
        self._seed, self._unused_envs = seed, {seed: first_env}
        self._slots: list[EnvSlot] = []
        self._generators = GlobalGenerators([seed, 0, 1])
        self._shared_variable: str | None = None
        self.observations = torch.tensor(
            np.zeros((config.n_envs, observation_codec.size), observation_codec.dtype)
        )
        self._is_masked = uses_action_masks(config, first_env, self._layout)
        mask_size = sum(self._layout.category_counts) if self._is_masked else 0
        self.action_masks = torch.ones(config.n_envs, mask_size, dtype=torch.bool)
        self._rows, self._masks = self.observations.numpy(), self.action_masks.numpy()

    def _make_env(self) -> Env:
        return make_environment(self._config, None, self._env_changes)

    def _add_slot(self, seed: int) -> EnvSlot:
        env = self._unused_envs.pop(seed, None)
        copy = RestorableEnv(self._make_env, seed, self._generators, env)
        slot = EnvSlot(len(self._slots), copy, find_atari_wrapper(copy.env))
        self._slots.append(slot)
        self._begin_episode(slot, *slot.copy.first_reset)
        return slot

    def set_parameters(self, env_changes: EnvChanges) -> bool:
        self._env_changes = self._env_changes | env_changes
        apply_changes = partial(set_env_parameters, env_changes=env_changes)
        with self._generators:
            return all(slot.copy.modify(apply_changes) for slot in self._slots)

    def load_statistics(self, moments: WrapperMoments) -> None:
        copy_moments = partial(copy_running_statistics, moments)
        if all(slot.copy.modify(copy_moments) for slot in self._slots):
            self.reset()  # The current observations were normalized with the previous statistics.

    def set_seed(self, seed: int) -> None:
        self._generators.seed([seed, 0, 1])
        for slot in self._slots:
            slot.copy.reseed(seed + slot.index)

    def reset(self) -> None:
        if not self._slots:
            for index in range(self._config.n_envs):
                self._add_slot(self._seed + index)
            return
        with self._generators:
            for slot in self._slots:
                self._begin_episode(slot, *slot.copy.reset())

    @contextmanager
    def activate(self) -> Iterator[None]:
        env = self._slots[0].copy.env
        before = compute_shared_checksums(env)
        with self._generators:
            yield
        self._generators.stop_recording_unused()
        if changed := compute_shared_checksums(env).items() - before.items():
            self._shared_variable = min(changed)[0]

    def begin_rollout(self) -> np.ndarray:
        for slot in self._slots:
            slot.suspended = False
        return np.array([slot.length for slot in self._slots])

    def step(
        self, actions: Rows, step_index: int, episode_ends: list[EpisodeEnd], suspend_on_end: bool
    ) -> list[float]:
        rewards = []
        for slot, action in zip(self._slots, self._decode(actions)):  # noqa: B905
            if slot.suspended:
                rewards.append(0.0)
                continue
            try:
                observation, reward, terminated, truncated, info = slot.copy.step(action)
            except ValueError as error:
                check_step_error(error)
                raise
            try:
                reward = float(reward)
            except (TypeError, ValueError):
                raise EnvironmentContractError(
                    f"The reward {reward!r:.200} is not a single number."
                ) from None
            rewards.append(reward)
            slot.episode_return += reward
            slot.length += 1
            self._rows[slot.index] = self._flatten(observation)
            if info:
                self._task_metrics.add_step(info)
            if terminated or truncated:
                episode_return, length = slot.get_episode_totals()
                if length:
                    self._task_metrics.add_episode_end(info or {})
                flags, last = (bool(terminated), bool(truncated)), self._rows[slot.index].copy()
                episode_ends.append(
                    EpisodeEnd(step_index, slot.index, *flags, last, episode_return, length)
                )
                slot.suspended = suspend_on_end
                self._begin_episode(slot, *slot.copy.reset())
            elif self._is_masked:
                self._read_mask(slot, info)
        return rewards

    def _read_mask(self, slot: EnvSlot, info: Mapping[str, Any]) -> None:
        self._masks[slot.index] = read_action_mask(slot.copy.env, info, self._layout, slot.length)

    def _begin_episode(self, slot: EnvSlot, observation: Any, info: Mapping[str, Any]) -> None:
        slot.episode_return, slot.length = 0.0, 0
        if self._is_masked:
            self._read_mask(slot, info)
        self._rows[slot.index] = self._flatten(observation)

    def take_snapshot(self) -> StateTree:
        return self._slots[0].copy.take_snapshot()

    def state_dict(self) -> StateTree:
        checksums: ChecksumCache = {}
        copies = [slot.copy.get_state(checksums) for slot in self._slots]
        reason = next(filter(None, (copy["unrestorable_reason"] for copy in copies)), None)
        if self._shared_variable:
            reason = (
                f"The environment changes {self._shared_variable}, which belongs to its module or "
                "class and so is not saved. Keep it in an attribute of the instance."
            )
        return {
            "copies": copies,
            "generators": self._generators.get_state(),
            "observations": self._rows,
            "action_masks": self._masks,
            "returns": np.array([slot.episode_return for slot in self._slots]),
            "lengths": np.array([slot.length for slot in self._slots]),
            "unrestorable_reason": reason,
        }

    def load_state_dict(self, state: StateTree) -> str | None:
        total = sum(copy["log"]["step_count"] for copy in state["copies"] if copy.get("log"))

        def read_phase() -> Phase:
            return Phase("restoring", sum(s.copy.logged_step_count for s in self._slots), total)

        with track_phase(read_phase):
            return self._restore_copies(state)

    def _restore_copies(self, state: StateTree) -> str | None:
        if state["generators"]:
            self._generators.set_state(state["generators"])
        reasons = [state["unrestorable_reason"]]
        for index, copy_state in enumerate(state["copies"]):
            slot = self._add_slot(copy_state["seed"])
            if "action_rows" in copy_state:
                is_restored, reason = self._replay_first_episode(slot, state)
            else:
                is_restored, reason = slot.copy.set_state(copy_state)
            reasons.append(reason)
            if is_restored:
                slot.episode_return = float(state["returns"][index])
                slot.length = int(state["lengths"][index])
                self._rows[index] = state["observations"][index]
                # The shapes differ if an edit has added or removed `action_masks()`.
                if state["action_masks"].shape == self._masks.shape:
                    self._masks[index] = state["action_masks"][index]
            else:
                with self._generators:
                    self._begin_episode(slot, *slot.copy.reset())
        self._close_unused_envs()
        return next(filter(None, reasons), None)

    def _replay_first_episode(self, slot: EnvSlot, state: StateTree) -> tuple[bool, str | None]:
        """Loads a copy whose state is its seed and the actions since."""
        rows = state["copies"][slot.index]["action_rows"]
        if rows is None:
            return False, None
        result = slot.copy.replay_episode(self._decode(rows))
        if (
            result
            and result[1] == state["returns"][slot.index]
            and np.array_equal(
                np.asarray(self._flatten(result[0]), np.float32), state["observations"][slot.index]
            )
        ):
            return True, None
        return False, (
            "The environment did not repeat an episode from the same seed and actions: it has "
            "state that the checkpoint lacks, or its code has changed."
        )

    def _close_unused_envs(self) -> None:
        while self._unused_envs:
            self._unused_envs.popitem()[1].close()

    def close(self) -> None:
        self._close_unused_envs()
        for slot in self._slots:
            slot.copy.env.close()
