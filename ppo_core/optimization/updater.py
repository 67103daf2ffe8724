"""The epochs of minibatch steps that make one update."""

from collections.abc import Iterator

import numpy as np
import torch
from cachetools import LRUCache

from ppo_core.agent import Agent
from ppo_core.algorithm.advantages import normalize_minibatches
from ppo_core.algorithm.loss import LossStructure
from ppo_core.algorithm.objectives import compute_kl_terms
from ppo_core.backends.base import EagerBackend
from ppo_core.backends.compiler import StepCompiler
from ppo_core.optimization.adam import Adam
from ppo_core.optimization.gradient_step import GradientStep
from ppo_core.optimization.history import OptimizationHistory
from ppo_core.rollout.buffer import Rollout
from ppo_core.rollout.inputs import NetworkInputs
from ppo_core.spec.config import Config

_STEP_CACHE_SIZE = 4


class PPOUpdater:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.optimizer = Adam(agent.model.flat_parameters)
        self._compiled_steps: LRUCache[object, GradientStep] = LRUCache(_STEP_CACHE_SIZE)

    def run_epochs(
        self,
        rollout: Rollout,
        inputs: NetworkInputs,
        advantages: np.ndarray,
        settings: Config,
        rng: np.random.Generator,
    ) -> OptimizationHistory:
        """Trains the model on a rollout, until the last epoch or `target_kl` ends the update.

        Args:
            rollout: The samples.
            inputs: Their normalized observations.
            advantages: One for each sample, not normalized.
            settings: This update's settings, with schedules resolved.
            rng: Shuffles the samples.
        """
        sample_count = len(rollout)
        is_multi_epoch = settings.objective != "log_prob"
        batch_size = min(settings.batch_size, sample_count) if is_multi_epoch else sample_count
        sizes = {batch_size, sample_count % batch_size} - {0}
        steps_by_size = {size: self._get_step(settings, size) for size in sizes}
        scalars = (rollout.log_probs, advantages, rollout.values, advantages + rollout.values)
        columns = [rollout.actions, *(column.astype(np.float32) for column in scalars)]
        is_recurrent = settings.is_recurrent
        if self._agent.mask_size:
            columns.append(rollout.action_masks)
        if is_recurrent:
            columns += [inputs.states, np.roll(rollout.ends, 1)]
        learning_rate, target_kl = float(settings.learning_rate), settings.target_kl

        orders, epoch_advantages, log_probs, statistics = [], [], [], []
        stopped_early = False
        for _ in range(settings.n_epochs if is_multi_epoch else 1):
            if is_recurrent:  # As in sb3-contrib: consecutive steps, from a random offset.
                order = np.roll(np.arange(sample_count), -rng.integers(sample_count))
            else:
                order = rng.permutation(sample_count)
            orders.append(order)
            shuffled = [column.take(order, axis=0) for column in columns]
            _, _, shuffled_advantages, *_ = shuffled
            if settings.normalize_advantage:
                normalized = normalize_minibatches(torch.tensor(advantages[order]), batch_size)
                shuffled_advantages[:] = normalized.numpy()
            epoch_advantages.append(shuffled_advantages)
            for block, rows in _iterate_minibatches(inputs, order, shuffled, batch_size):
                step = steps_by_size[rows.stop - rows.start]
                step.evaluate_minibatch(block, rows)
                log_probs.append(step.log_probs.copy())
                statistics.append(step.statistics.copy())
                if target_kl and _compute_kl(step.log_probs, block[2][rows]) > 1.5 * target_kl:
                    stopped_early = True
                    break
                self.optimizer.apply_gradient(learning_rate)
            if stopped_early:
                break

        minibatch_sizes = np.array([len(column) for column in log_probs])
        return OptimizationHistory(
            indices=np.concatenate(orders)[: minibatch_sizes.sum()],
            log_probs=np.concatenate(log_probs),
            advantages=np.concatenate(epoch_advantages)[: minibatch_sizes.sum()],
            minibatch_sizes=minibatch_sizes,
            statistics=np.array(statistics),
        )

    def _get_step(self, settings: Config, batch_size: int) -> GradientStep:
        """Backends round differently, so only the settings may decide which one is used."""
        structure = LossStructure.from_settings(settings)
        arguments = self._agent, self.optimizer.gradient, structure, batch_size
        if settings.needs_whole_episodes and batch_size != settings.batch_size:
            # This size changes with every rollout, so compiling it would not pay.
            step = GradientStep(*arguments, StepCompiler(EagerBackend(), self._agent.device))
        else:
            if (batch_size, structure) not in self._compiled_steps:
                step = GradientStep(*arguments, self._agent.compiler)
                self._compiled_steps[batch_size, structure] = step
            step = self._compiled_steps[batch_size, structure]
        step.set_coefficients(settings)
        return step


def _iterate_minibatches(
    inputs: NetworkInputs, order: np.ndarray, columns: list[np.ndarray], batch_size: int
) -> Iterator[tuple[list[np.ndarray], slice]]:
    """Yields a block of `Minibatch`'s columns and a minibatch's rows in it.

    Observations are normalized one block at a time, which bounds the memory that they take.
    """
    block_size = inputs.get_block_size(batch_size)
    for block_start in range(0, len(order), block_size):
        block_rows = slice(block_start, block_start + block_size)
        observations = inputs.gather_rows(order[block_rows]).numpy()
        block = [observations, *(column[block_rows] for column in columns)]
        for start in range(0, len(observations), batch_size):
            yield block, slice(start, min(start + batch_size, len(observations)))


def _compute_kl(new_log_probs: np.ndarray, old_log_probs: np.ndarray) -> float:
    return float(compute_kl_terms(torch.tensor(new_log_probs), torch.tensor(old_log_probs)).mean())
