"""The features extractor of Stable-Baselines3's `CnnPolicy` and `MultiInputPolicy`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ppo_core.models.extractors import FeaturesExtractor
from ppo_core.spec import shapes
from ppo_core.spec.config import Config

_CPU_BLOCK_ROWS = 64
"""A gradient step is faster in blocks, whose activations are a few megabytes each."""


class NatureCnn(nn.Module):
    """The network of Mnih et al. (Nature 518, 2015), on flattened images.

    Args:
        image: The shape of one input.
        feature_size: The number of outputs.
    """

    def __init__(self, image: shapes.ImageShape, feature_size: int) -> None:
        super().__init__()
        self._image = image
        self.convolutions = nn.ModuleList()
        channel_count = image.channel_count
        for output_count, kernel_size, stride in shapes.NATURE_CNN_LAYERS:
            sizes = channel_count, output_count, kernel_size, stride
            self.convolutions.append(nn.Conv2d(*sizes, dtype=torch.float32))
            channel_count = output_count
        self.projection = nn.Linear(image.convolved_size, feature_size, dtype=torch.float32)

    def forward(self, rows: Tensor) -> Tensor:
        is_blocked = rows.is_cpu and torch.is_grad_enabled() and len(rows) > _CPU_BLOCK_ROWS
        features = (
            torch.cat([self._convolve_rows(block) for block in rows.split(_CPU_BLOCK_ROWS)])  # type: ignore[no-untyped-call]
            if is_blocked
            else self._convolve_rows(rows)
        )
        return torch.relu(self.projection(features))

    def _convolve_rows(self, rows: Tensor) -> Tensor:
        images = unflatten_images(rows, self._image)
        images = images.contiguous(memory_format=torch.channels_last)  # faster on CPU and GPU
        for convolution in self.convolutions:
            images = convolution(images).relu_()
        return images.contiguous().view(-1, self._image.convolved_size)


def unflatten_images(rows: Tensor, image: shapes.ImageShape) -> Tensor:
    """Returns a view of shape (batch, channels, height, width)."""
    images = rows.view(-1, *image.shape)
    return images if image.is_channels_first else images.permute(0, 3, 1, 2)


class CnnExtractor(FeaturesExtractor):
    """Each image passes through a NatureCnn of its own; other segments pass unchanged."""

    def __init__(self, config: Config, segments: Sequence[shapes.ObservationSegment]) -> None:
        super().__init__(shapes.get_feature_size(config, segments))
        self._segment_sizes = [segment.size for segment in segments]
        image_feature_size = shapes.get_image_feature_size(config)
        self.parts = nn.ModuleList(
            NatureCnn(segment.image, image_feature_size) if segment.image else nn.Identity()
            for segment in segments
        )

    def forward(self, observations: Tensor) -> Tensor:
        segments = observations.split(self._segment_sizes, dim=1)  # type: ignore[no-untyped-call]
        pairs = zip(self.parts, segments, strict=True)
        return torch.cat([part(segment) for part, segment in pairs], dim=1)
