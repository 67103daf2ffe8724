"""Stable-Baselines3's `MlpPolicy`: an actor and a critic that share no layer."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ppo_core.algorithm.distributions import ActionDistribution
from ppo_core.models.actor_critic import ActorCritic
from ppo_core.models.extractors import FeaturesExtractor
from ppo_core.models.heads import ActionHead, StateDependentHead
from ppo_core.spec.config import Activation, Config
from ppo_core.spec.shapes import ActionLayout, get_layer_sizes

_ACTIVATIONS: dict[Activation, type[nn.Module]] = {
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "gelu": nn.GELU,
    "elu": nn.ELU,
}


class Linear(nn.Module):
    """`nn.Linear` with a weight of shape (inputs, outputs), which needs no transpose."""

    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(input_size, output_size, dtype=torch.float32))
        self.bias = nn.Parameter(torch.zeros(1, output_size, dtype=torch.float32))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, inputs, self.weight)


class Mlp(nn.Sequential):
    """Linear layers of `layer_sizes` (input and output included), with activations between."""

    def __init__(self, layer_sizes: Sequence[int], activation: Activation) -> None:
        super().__init__()
        for index, sizes in enumerate(pairwise(layer_sizes)):
            if index:
                self.append(_ACTIVATIONS[activation]())
            self.append(Linear(*sizes))

    @torch.no_grad()
    def initialize_parameters(
        self, orthogonal: bool, output_gain: float, generator: torch.Generator
    ) -> None:
        """Uses orthogonal weights with `output_gain` in the last layer, or torch's default."""
        for layer in (module for module in self if isinstance(module, Linear)):
            if orthogonal:
                gain = output_gain if layer is self[-1] else math.sqrt(2)
                nn.init.orthogonal_(layer.weight, gain, generator=generator)
            else:
                bound = 1 / math.sqrt(len(layer.weight))
                layer.weight.uniform_(-bound, bound, generator=generator)
                layer.bias.uniform_(-bound, bound, generator=generator)


class MlpActorCritic(ActorCritic):
    """Feeds the features to two MLPs.

    Args:
        config: The run's settings.
        extractor: Shared by the actor and the critic.
        layout: The components of an action.
        input_size: The width of the MLPs' input, if it is not the extractor's output.
    """

    def __init__(
        self,
        config: Config,
        extractor: FeaturesExtractor,
        layout: ActionLayout,
        input_size: int | None = None,
    ) -> None:
        super().__init__()
        self._orthogonal = config.ortho_init
        actor_sizes, critic_sizes = get_layer_sizes(
            config, input_size or extractor.feature_size, layout
        )
        self.actor = Mlp(actor_sizes, config.activation_fn)
        self.critic = Mlp(critic_sizes, config.activation_fn)
        self.action_head = (
            StateDependentHead(layout, config.log_std_init, actor_sizes[-2])
            if config.use_sde
            else ActionHead(layout, config.log_std_init)
        )
        self.extractor = extractor
        self.noise_layout = self.action_head.noise_layout

    @property
    def log_std(self) -> Tensor:
        return self.action_head.log_std

    def forward(
        self, observations: Tensor, states: Tensor, sequence_starts: Tensor | None = None
    ) -> tuple[ActionDistribution, Tensor]:
        features = self.extractor(observations)
        return self._run_actor(features), self._run_critic(features)

    def step_policy(
        self, observations: Tensor, states: Tensor
    ) -> tuple[ActionDistribution, Tensor]:
        return self._run_actor(self.extractor(observations)), states

    def initialize_parameters(self, generator: torch.Generator) -> None:
        # The actor's small output gain makes the initial policy nearly uniform.
        self.actor.initialize_parameters(self._orthogonal, 0.01, generator)
        self.critic.initialize_parameters(self._orthogonal, 1.0, generator)
        self.extractor.initialize_parameters(self._orthogonal, generator)

    def _run_actor(self, latent: Tensor) -> ActionDistribution:
        *hidden_layers, output_layer = self.actor
        for layer in hidden_layers:
            latent = layer(latent)
        distribution: ActionDistribution = self.action_head(output_layer(latent), latent)
        return distribution

    def _run_critic(self, features: Tensor) -> Tensor:
        if not self.critic:
            return features.new_zeros(len(features))
        values: Tensor = self.critic(features)
        return values.view(-1)
