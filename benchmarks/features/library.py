"""The features of `ppo_core`, in this process."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import count

import torch

from benchmarks.features import workload as sizes
from benchmarks.features.workload import Settings, Timing, Workload
from benchmarks.timing import time_median
from ppo_core import Config, Trainer
from ppo_core.diagnostics.health import compute_report, select_columns
from tests.support.synthetic import open_store


def train_to_end(settings: Settings, source: Trainer | None = None) -> Trainer:
    with closing(Trainer(Config(**settings))) as trainer:
        if source:
            trainer.warm_start(source)
        while not trainer.finished:
            trainer.update()
    return trainer


def time_library(workload: Workload, long_run_id: str) -> Iterator[Timing]:
    """Call it before a server holds the data directory."""
    torch.set_num_threads(1)  # As in the server's workers.
    calls = {
        feature: partial(train_to_end, settings)
        for feature, settings in workload.list_training_settings().items()
    }
    source = Trainer(Config(**workload.get_source_settings()))
    source.update()
    retuned, gains = Trainer(Config(**workload.get_retune_settings())), count(2.0)
    with open_store(workload.data_directory) as store:
        keys = select_columns(store.records.read_metric_keys(long_run_id))
        columns = store.records.read_columns(long_run_id, keys)
    other_calls = {
        sizes.EVALUATION: partial(source.evaluate, sizes.EPISODE_COUNT * workload.scale),
        sizes.ENV_RETUNE: lambda: retuned.retune(env_kwargs={"gain": next(gains)}),
        sizes.BEST_POLICY: source.export_policy,
        sizes.WARM_START: partial(train_to_end, workload.get_policy_settings(), source),
        sizes.HEALTH: partial(compute_report, columns, dict(Config())),
    }
    with closing(source), closing(retuned):
        for feature, call in calls.items():
            yield Timing(feature, "library", time_median(call))
        for feature, call in other_calls.items():
            yield Timing(feature, "library", time_median(call, 5))
