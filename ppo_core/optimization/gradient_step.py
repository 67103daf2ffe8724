"""The loss's clipped gradient on a minibatch, from and into preallocated buffers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ppo_core.agent import Agent
from ppo_core.algorithm.loss import Coefficients, LossStructure, Minibatch, compute_loss
from ppo_core.backends.base import Step
from ppo_core.backends.compiler import StepCompiler
from ppo_core.optimization.history import MINIBATCH_STATISTICS
from ppo_core.rollout.evaluator import allocate_samples, randomize_samples
from ppo_core.spec.config import Config


class GradientStep:
    """Computes the gradient for one size of minibatch.

    Args:
        agent: The model to train.
        gradient: Receives the result, in the layout of the model's `flat_parameters`.
        structure: The terms of the loss.
        batch_size: The number of samples in each minibatch.
        compiler: Selects the backend.
    """

    def __init__(
        self,
        agent: Agent,
        gradient: Tensor,
        structure: LossStructure,
        batch_size: int,
        compiler: StepCompiler,
    ) -> None:
        self._agent, self._structure = agent, structure
        self._parameters = agent.model.trainable_parameters
        rows, masks, states, actions = allocate_samples(agent, batch_size)
        columns = [torch.zeros(batch_size, dtype=torch.float32) for _ in range(4)]
        sequence_starts = torch.zeros(batch_size if agent.model.state_size else 0, dtype=torch.bool)
        host_minibatch = Minibatch._make([rows, actions, *columns, masks, states, sequence_starts])
        self._host_coefficients = Coefficients._make(
            torch.ones((), dtype=torch.float32) for _ in Coefficients._fields
        )
        statistics = torch.zeros(len(MINIBATCH_STATISTICS), dtype=torch.float32)
        log_probs = torch.zeros(batch_size, dtype=torch.float32)
        # Copying through numpy views costs a fraction of torch's dispatch.
        self._minibatch_arrays = [tensor.numpy() for tensor in host_minibatch if tensor.numel()]
        self.statistics, self.log_probs = statistics.numpy(), log_probs.numpy()

        mirror = compiler.mirror_buffer
        self._minibatch = Minibatch._make(map(mirror, host_minibatch))
        self._coefficients = Coefficients._make(map(mirror, self._host_coefficients))
        self._normalizer = agent.normalizer.map_tensors(mirror)
        inputs = [*self._minibatch, *self._coefficients, self._normalizer.scale, *self._parameters]
        outputs = [gradient, mirror(statistics), mirror(log_probs)]
        self._run = compiler.compile_step(
            Step(
                self._compute_step,
                inputs,
                outputs,
                self._randomize_inputs,
                has_static_shapes=not agent.model.state_size,
            )
        )

    def set_coefficients(self, settings: Config) -> None:
        for name, tensor in self._host_coefficients._asdict().items():
            tensor.fill_(getattr(settings, name) or 0.0)

    def evaluate_minibatch(self, columns: Sequence[np.ndarray], rows: slice) -> None:
        """Overwrites the gradient, `statistics` and `log_probs`, and leaves the model unchanged.

        Args:
            columns: Arrays in the order of `Minibatch`'s fields, without the empty ones.
            rows: The minibatch's rows in each column.
        """
        for buffer, column in zip(self._minibatch_arrays, columns):  # noqa: B905
            buffer[...] = column[rows]
        self._run()

    def _compute_step(self) -> list[Tensor]:
        with torch.enable_grad():
            observations = self._normalizer.apply_fixed_scales(self._minibatch.observations)
            distribution, values = self._agent.model(
                observations, self._minibatch.states, self._minibatch.sequence_starts
            )
            loss = compute_loss(
                distribution, values, self._minibatch, self._coefficients, self._structure
            )
            gradients = torch.autograd.grad(loss.total, self._parameters, materialize_grads=True)
        gradient = torch.cat([piece.reshape(-1) for piece in gradients])
        norm = (gradient**2).sum().sqrt()
        scale = torch.clamp(self._coefficients.max_grad_norm / (norm + 1e-6), max=1.0)
        statistics = (loss.total, loss.objective, loss.value_loss, loss.entropy, norm)
        return [
            scale * gradient,
            torch.cat([value.view(1) for value in statistics]),
            loss.log_probs,
        ]

    def _randomize_inputs(self, generator: torch.Generator) -> None:
        minibatch = self._minibatch
        for tensor in (
            minibatch.old_log_probs,
            minibatch.advantages,
            minibatch.old_values,
            minibatch.value_targets,
        ):
            tensor.normal_(generator=generator)
        log_probs = randomize_samples(
            self._agent.model,
            self._normalizer,
            minibatch.observations,
            minibatch.action_masks,
            minibatch.states,
            minibatch.actions,
            generator,
        )
        minibatch.old_log_probs.mul_(0.3).add_(log_probs)  # ratios on both sides of the clip range
        for tensor in self._coefficients:
            tensor.uniform_(0.1, 0.3, generator=generator)
