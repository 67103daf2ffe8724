"""Checks that a run's networks suit its spaces, and that they and its rollouts fit the limits."""

from itertools import pairwise

from ppo_core.envs.spaces import ObservationCodec
from ppo_core.errors import Problem, SettingsError
from ppo_core.spec import shapes
from ppo_core.spec.config import Config
from ppo_core.spec.registry import get_features_extractor

MAX_PARAMETERS = 20_000_000
MAX_ROLLOUT_BYTES = 2**30
"""Of a rollout's observations and layer outputs."""
MAX_CNN_MINIBATCH_VALUES = 2**28


def check_model(
    config: Config, observations: ObservationCodec, layout: shapes.ActionLayout, step_count: int
) -> None:
    """Raises SettingsError if the networks, or a rollout of `step_count` steps, exceed a limit."""
    images = [segment.image for segment in observations.segments if segment.image]
    if config.features_extractor:
        get_features_extractor(config.features_extractor)
    elif config.policy.startswith("Cnn") and not images:
        message = (
            f"is {config.policy}, but {config.env} has no image observation: a uint8 Box "
            "from 0 to 255 with three axes. Use MlpPolicy."
        )
        raise SettingsError(Problem("policy", message))
    feature_size = shapes.get_feature_size(config, observations.segments)
    if config.use_sde and (layout.category_counts or not layout.continuous_size):
        raise SettingsError(Problem("use_sde", f"needs Box actions, which {config.env} lacks."))
    memory_size = config.lstm_hidden_size if config.is_recurrent else 0
    actor, critic = shapes.get_layer_sizes(config, memory_size or feature_size, layout)
    parameter_count = sum((a + 1) * b for sizes in (actor, critic) for a, b in pairwise(sizes))
    parameter_count += 8 * memory_size * (feature_size + memory_size)
    # A gradient step may take the whole rollout, and then holds every layer's output for it.
    step_bytes = 4 * (sum(actor) + sum(critic[1:]))
    step_bytes += 4 * (4 * memory_size + feature_size) if memory_size else 0
    if shapes.has_convolutions(config, observations.segments):
        _check_cnn_inputs(config, images, observations.size, step_count)
        convolved_size = sum(image.convolved_size for image in images)
        parameter_count += convolved_size * shapes.get_image_feature_size(config)
        step_bytes += observations.storage.width * observations.storage.dtype.itemsize
    if parameter_count > MAX_PARAMETERS:
        message = f"gives {parameter_count:,} parameters here; the limit is {MAX_PARAMETERS:,}."
        raise SettingsError(Problem("net_arch", message))
    if step_count * step_bytes > MAX_ROLLOUT_BYTES:
        message = (
            f"times n_envs gives a rollout of {step_count * step_bytes / 2**30:.1f} GiB with these "
            f"observations and networks; the limit is {MAX_ROLLOUT_BYTES / 2**30:g} GiB."
        )
        raise SettingsError(Problem("n_steps", message))


def _check_cnn_inputs(
    config: Config, images: list[shapes.ImageShape], observation_size: int, step_count: int
) -> None:
    for image in images:
        if min(image.resolution) < shapes.MIN_IMAGE_SIZE:
            message = (
                f"is {config.policy}, which needs images of at least {shapes.MIN_IMAGE_SIZE} "
                f"pixels a side; {config.env} has shape {image.shape}. Use MlpPolicy."
            )
            raise SettingsError(Problem("policy", message))
    batch_size = step_count if config.objective == "log_prob" else config.batch_size
    if min(batch_size, step_count) > (limit := MAX_CNN_MINIBATCH_VALUES // observation_size):
        message = f"must give gradient steps of at most {limit:,} samples with these images."
        raise SettingsError(Problem("batch_size", message))
