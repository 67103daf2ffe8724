"""Records as TensorBoard events, under Stable-Baselines3's tags and with its meanings.

It is run in a job worker because tensorboardX imports torch wherever it finds it.
"""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import HistogramProto
from tensorboardX.record_writer import masked_crc32c

from ppo_core.spec.config import RETUNABLE_SETTINGS
from ppo_core.spec.metrics import METRICS
from pposcope.records import RATIO_EDGES, Episodes, Record

EPISODE_WINDOW = 100
"""SB3's episode statistics are means over this many of the latest episodes."""


def encode_events(
    records: Sequence[Record], start_time: float, recent: Episodes | None
) -> tuple[bytes, Episodes]:
    """Returns one part of an event file, and the value of `recent` for the next part.

    Args:
        records: Consecutive records.
        start_time: When the run was created, in seconds since the epoch.
        recent: The latest episodes before `records`; None for the file's first part.
    """
    events = [] if recent else [Event(wall_time=start_time, file_version="brain.Event:2")]
    recent = recent or Episodes([], [])
    for record in records:
        recent = Episodes(
            (recent.returns + record.episodes.returns)[-EPISODE_WINDOW:],
            (recent.lengths + record.episodes.lengths)[-EPISODE_WINDOW:],
        )
        wall_time = start_time + record.scalars.get("training_time", 0)
        event = Event(wall_time=wall_time, step=record.timesteps)
        for tag, value in _build_scalars(record, recent).items():
            event.summary.value.add(tag=tag, simple_value=value)
        for name, histogram in _build_histograms(record).items():
            event.summary.value.add(tag=f"train/{name}", histo=histogram)
        events.append(event)
    return b"".join(_encode_tfrecord(event.SerializeToString()) for event in events), recent


def _get_tag(key: str) -> str:
    if key in METRICS:
        return METRICS[key].tensorboard_tag
    return f"train/{key}" if key in RETUNABLE_SETTINGS else key


def _build_scalars(record: Record, recent: Episodes) -> dict[str, float]:
    scalars = {_get_tag(key): value for key, value in record.scalars.items()}
    if "entropy" in record.scalars:
        scalars["train/entropy_loss"] = -record.scalars["entropy"]
    if record.scalars.get("training_time"):
        scalars["time/fps"] = record.timesteps / record.scalars["training_time"]
    if recent.returns:
        scalars["rollout/ep_rew_mean"] = sum(recent.returns) / len(recent.returns)
    if recent.lengths:
        scalars["rollout/ep_len_mean"] = sum(recent.lengths) / len(recent.lengths)
    return scalars


def _build_histograms(record: Record) -> dict[str, HistogramProto]:
    stored = record.histograms
    histograms = {}
    if np.any(stored.ratios):
        histograms["ratios"] = _build_histogram(RATIO_EDGES, np.sum(stored.ratios, axis=0))
    for name, bins in (("advantages", stored.advantages), ("value_targets", stored.value_targets)):
        if bins and any(bins.counts):
            edges = np.linspace(bins.low, bins.high, len(bins.counts) + 1)
            histograms[name] = _build_histogram(edges, bins.counts)
    return histograms


def _build_histogram(all_edges: ArrayLike, all_counts: ArrayLike) -> HistogramProto:
    """TensorBoard takes each bin's right edge, and `min` as the first bin's left one."""
    first, last = np.flatnonzero(all_counts)[[0, -1]]
    edges, counts = (
        np.asarray(all_edges)[first : last + 2],
        np.asarray(all_counts)[first : last + 1],
    )
    centers = (edges[:-1] + edges[1:]) / 2
    return HistogramProto(
        min=edges[0],
        max=edges[-1],
        num=counts.sum(),
        sum=counts @ centers,
        sum_squares=counts @ centers**2,
        bucket_limit=edges[1:].tolist(),
        bucket=counts.tolist(),
    )


def _encode_tfrecord(data: bytes) -> bytes:
    """A TFRecord. tensorboardX's own writer only writes whole files to a path."""
    length = struct.pack("<Q", len(data))
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (length, data))
