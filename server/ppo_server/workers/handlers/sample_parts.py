"""A sample's observation and action in the terms of its environment's spaces."""

import base64
import io
from contextlib import closing
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike
from PIL import Image

from ppo_core.diagnostics.detail import UpdateDetail
from ppo_core.envs.factory import make_environment
from ppo_core.envs.spaces import ActionCodec, ObservationCodec, is_image, iterate_leaves
from ppo_core.errors import SettingsError
from ppo_core.spec.config import Config
from ppo_core.spec.shapes import ImageShape
from ppo_server.schemas.inspection import Part
from ppo_server.workers import user_code
from pposcope.details import MAX_OBSERVATION_VALUES

MAX_VALUES_SHOWN = 128
MAX_FRAMES_SHOWN = 16
MAX_FRAME_PIXELS = 256
"""Along each side. A larger frame is scaled down."""
_SPACE_SETTINGS = {"env", "env_kwargs", "env_wrapper", "frame_stack"}


def decode_sample(
    detail: UpdateDetail, index: int, config: Config
) -> tuple[list[Part], list[Part], list[Part]]:
    """Returns the observation, the action and the legal actions of the sample at `index`."""
    mask = detail.rollout.action_masks[index]
    observation, action = detail.rollout.observations[index], detail.rollout.actions[index]
    undecoded = (
        [_build_part("action, as sampled", action)],
        [_build_part("action mask", mask.astype(int))] if len(mask) else [],
    )
    if detail.observation_sizes is not None:
        return _split_observation(observation, detail.observation_sizes), *undecoded
    try:
        observation_space, codec = _load_spaces(
            config.model_dump_json(include=_SPACE_SETTINGS), user_code.loaded_at
        )
    except SettingsError:  # the run stays viewable while its environment is not installed
        return [_build_part("observation, flattened", observation)], *undecoded

    observation = ObservationCodec(observation_space).storage.unpack_rows(observation)
    observation_parts, start = [], 0
    for name, leaf in iterate_leaves(observation_space, "observation"):
        flat = observation[start : start + spaces.flatdim(leaf)]
        is_one_hot = isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete)
        leaf_part = _build_part(name, spaces.unflatten(leaf, flat) if is_one_hot else flat)
        if is_image(leaf):
            leaf_part.frames = _encode_frames(flat.reshape(leaf.shape), config.frame_stack)
        observation_parts.append(leaf_part)
        start += len(flat)
    action_parts = []
    for name, part in codec.parts.items():
        received, sampled = part.decode(action[None]).ravel(), action[part.columns]
        action_parts.append(_build_part(name, received))
        if not part.is_categorical and not np.array_equal(received, sampled):
            action_parts.append(_build_part(f"raw {name}", sampled))
    return observation_parts, action_parts, _decode_mask(codec, mask) if len(mask) else []


def _split_observation(observation: np.ndarray, sizes: dict[str, int]) -> list[Part]:
    """An attached script sends only the values that are shown of each part."""
    stops = np.cumsum([min(size, MAX_OBSERVATION_VALUES) for size in sizes.values()])
    return [
        Part(name=name, values=values.tolist(), size=size)
        for (name, size), values in zip(
            sizes.items(), np.split(observation, stops[:-1]), strict=True
        )
    ]


def _encode_frames(image: np.ndarray, frame_stack: int) -> list[str]:
    """Returns a PNG data URL for each RGB frame, or else for each channel."""
    if ImageShape(image.shape).is_channels_first:
        image = image.transpose(1, 2, 0)
    is_rgb = image.shape[2] == 3 * frame_stack
    frames = np.split(image.astype(np.uint8), frame_stack if is_rgb else image.shape[2], axis=2)
    urls = []
    for frame in frames[-MAX_FRAMES_SHOWN:]:
        encoded = io.BytesIO()
        picture = Image.fromarray(frame if is_rgb else frame[..., 0])
        picture.thumbnail((MAX_FRAME_PIXELS, MAX_FRAME_PIXELS))
        picture.save(encoded, "PNG")
        urls.append(f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}")
    return urls


def _decode_mask(codec: ActionCodec, mask: np.ndarray) -> list[Part]:
    """The values are numbered as the environment numbers them."""
    masks = np.split(mask, np.cumsum(codec.layout.category_counts)[:-1])
    legal_parts = []
    for name, part in codec.parts.items():
        if part.is_categorical:
            starts = np.broadcast_to(part.start, part.space.shape).ravel()
            for index, (start, flags) in enumerate(zip(starts, masks[part.columns], strict=True)):
                label = f"legal {name}[{index}]" if len(starts) > 1 else f"legal {name}s"
                legal_parts.append(_build_part(label, start + np.flatnonzero(flags)))
    return legal_parts[:MAX_VALUES_SHOWN]


@lru_cache(maxsize=16)
def _load_spaces(config_json: str, _code_version: float) -> tuple[Space[Any], ActionCodec]:
    config = Config.model_validate_json(config_json)
    with closing(make_environment(config)) as env:
        return env.observation_space, ActionCodec(env.action_space)


def _build_part(name: str, values: ArrayLike) -> Part:
    flat = np.ravel(values)
    return Part(name=name, values=flat[:MAX_VALUES_SHOWN].tolist(), size=len(flat))
