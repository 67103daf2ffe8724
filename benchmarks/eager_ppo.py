"""A peer for the GPU row: PPO on Atari as single-file implementations such as CleanRL's run it.

Every operation is eager torch, the rollout is on the device as float32, each step waits for its
actions, and the environments are stepped in this process.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Categorical

GAMMA, GAE_LAMBDA, CLIP_RANGE = 0.99, 0.95, 0.2


class EagerPPO:
    """Takes a Stable-Baselines3 `VecEnv` of stacked 84 x 84 frames, and our names of settings."""

    def __init__(self, env: Any, settings: dict[str, Any]) -> None:
        self._env, self._settings, self._device = env, settings, settings["device"]
        layers: list[nn.Module] = []
        for sizes in ((4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)):
            layers += [nn.Conv2d(*sizes), nn.ReLU()]
        head = nn.Linear(512, env.action_space.n + 1)  # the logits, then the value
        self._network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), head)
        self._optimizer = torch.optim.Adam(self._network.to(self._device).parameters(), 3e-4)
        self._observations = self._upload(env.reset()).permute(0, 3, 1, 2)
        self._step_count = 0

    def _upload(self, array: Any) -> Tensor:
        return torch.as_tensor(array, device=self._device).float()

    def _predict(self, observations: Tensor) -> tuple[Categorical, Tensor]:
        outputs = self._network(observations / 255)
        return Categorical(logits=outputs[:, :-1]), outputs[:, -1]

    @torch.no_grad()
    def _collect_rollout(self) -> list[Tensor]:
        steps = []
        for _ in range(self._settings["n_steps"]):
            policy, values = self._predict(self._observations)
            actions = policy.sample()
            frames, rewards, dones, _ = self._env.step(actions.cpu().numpy())
            results = values, self._upload(rewards), self._upload(~dones)
            steps.append((self._observations, actions, policy.log_prob(actions), *results))
            self._observations = self._upload(frames).permute(0, 3, 1, 2)
        next_values = self._predict(self._observations)[1]
        advantages, rows = torch.zeros_like(next_values), []
        for *samples, values, rewards, continues in reversed(steps):
            errors = rewards + GAMMA * continues * next_values - values
            advantages = errors + GAMMA * GAE_LAMBDA * continues * advantages
            next_values = values
            rows.append((*samples, advantages, advantages + values))
        return [torch.cat(column) for column in zip(*rows, strict=True)]

    def _train_minibatch(self, columns: list[Tensor]) -> None:
        observations, actions, old_log_probs, advantages, targets = columns
        policy, values = self._predict(observations)
        ratios = (policy.log_prob(actions) - old_log_probs).exp()
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        clipped = ratios.clamp(1 - CLIP_RANGE, 1 + CLIP_RANGE)
        objective = torch.minimum(ratios * advantages, clipped * advantages).mean()
        self._optimizer.zero_grad()
        (0.5 * (values - targets).square().mean() - objective).backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), 0.5)
        self._optimizer.step()

    def train_to(self, step_count: int) -> int:
        while self._step_count < step_count:
            columns = self._collect_rollout()
            for _ in range(self._settings["n_epochs"]):
                order = torch.randperm(len(columns[0]), device=self._device)
                for indices in order.split(self._settings["batch_size"]):
                    self._train_minibatch([column[indices] for column in columns])
            self._step_count += len(columns[0])
        next(self._network.parameters()).sum().item()  # Waits for the device.
        return self._step_count
