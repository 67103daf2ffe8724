"""Has a Stable-Baselines3 model make the same update as a Trainer: same weights, same rollout."""

import numpy as np
import torch
from pytest import approx
from stable_baselines3.common.logger import Logger

from ppo_core import trace


def list_parameters(policy):
    """Returns an SB3 policy's parameters in the order of `MlpActorCritic`'s."""
    layers = [*policy.mlp_extractor.policy_net[::2], policy.action_net]
    layers += [*policy.mlp_extractor.value_net[::2], policy.value_net]
    parameters = [parameter for layer in layers for parameter in (layer.weight, layer.bias)]
    return parameters + ([policy.log_std] if hasattr(policy, "log_std") else [])


def flatten_parameters(tensors):
    return torch.cat([tensor.detach().t().reshape(-1) for tensor in tensors]).numpy()


def train_on_same_rollout(trainer, model):
    """Returns the trainer's record. The model's figures are in its logger."""
    model.set_logger(Logger(None, []))
    pairs = zip(list_parameters(model.policy), trainer.agent.model.parameters(), strict=True)
    for target, source in pairs:
        target.data = source.detach().t().reshape(target.shape).clone()
    record = trainer.update()

    rollout, buffer = trainer.detail.rollout, model.rollout_buffer
    masks = [rollout.action_masks] if trainer.agent.mask_size else []
    observations = torch.tensor(rollout.observations)
    actions = torch.tensor(rollout.actions).view(len(rollout), *model.action_space.shape)
    with torch.no_grad():
        values, log_probs, _ = model.policy.evaluate_actions(observations, actions, *masks)
    assert log_probs.numpy() == approx(rollout.log_probs, abs=1e-5)
    dones = rollout.terminated | rollout.truncated
    bootstrap = model.gamma * rollout.next_values * (rollout.truncated & ~rollout.terminated)
    columns = rollout.observations, rollout.actions, rollout.rewards + bootstrap, np.roll(dones, 1)
    for *sample, mask in zip(*columns, values, log_probs, rollout.action_masks, strict=True):
        buffer.add(*sample, **({"action_masks": mask} if masks else {}))
    buffer.compute_returns_and_advantage(torch.tensor(rollout.next_values[-1:]), dones[-1:])
    model.train()
    return record


def read_rows(trainer):
    return trainer.agent.observation_codec.storage.unpack_rows(trainer.detail.rollout.observations)


def to_sb3_layout(tensor, parameter):
    """Our MLPs store their weights transposed. Tests that use this have no square layer."""
    return tensor if tensor.shape == parameter.shape else tensor.t().reshape(parameter.shape)


def copy_parameters(trainer, parameters):
    for source, target in zip(trainer.agent.model.parameters(), parameters, strict=True):
        target.data = to_sb3_layout(source.detach(), target).clone()


def assert_same_loss_and_gradient(trainer, record, parameters, values, log_probs, entropy):
    """Compares a trainer's first update, of one unclipped gradient step, with SB3's outputs."""
    rollout, config = trainer.detail.rollout, trainer.config
    assert log_probs.detach().numpy() == approx(rollout.log_probs, abs=1e-4)
    assert values.detach().numpy().ravel() == approx(rollout.values, abs=1e-4)
    columns = ("rewards", "values", "next_values", "terminated")
    result = trace(
        **{name: getattr(rollout, name) for name in columns},
        truncated=rollout.ends,
        old_log_probs=rollout.log_probs,
        new_log_probs=rollout.log_probs,
    )
    objective = ((log_probs - log_probs.detach()).exp() * torch.tensor(result.normalized)).mean()
    value_loss = (values.ravel() - torch.tensor(result.value_targets)).pow(2).mean()
    loss = config.vf_coef * value_loss - objective - config.ent_coef * entropy.mean()
    assert record.scalars["loss"] == approx(loss.item(), rel=1e-4)

    loss.backward()
    sources = list(trainer.agent.model.parameters())
    first_moments = trainer._optimizer.moments[0].split([source.numel() for source in sources])
    for moment, source, target in zip(first_moments, sources, parameters, strict=True):
        gradient = to_sb3_layout(10 * moment.view(source.shape), target)
        assert (gradient - target.grad).norm() <= 1e-3 * target.grad.norm() + 1e-7
