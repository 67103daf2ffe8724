"""The stored runs, files and scripts that the features are timed on."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from queue import Queue
from threading import Event, Thread

import gymnasium
import numpy as np
from stable_baselines3 import PPO

import pposcope
from benchmarks.features import workload as sizes
from benchmarks.features.task import ENV_ID
from benchmarks.features.workload import Workload
from benchmarks.imports import SB3_TAGS, write_logs
from ppo_core import Config, Trainer
from ppo_server.storage.stored_run import StoredRun
from pposcope.attached_run import AttachedRun
from tests.support.synthetic import open_store

RATIOS = np.linspace(0.7, 1.3, 64)


def write_history(workload: Workload, name: str, update_count: int, key_count: int) -> str:
    """Stores a finished run whose scalars are one real record's with noise. Returns its id."""
    config = Config(env=ENV_ID, env_kwargs={"key_count": key_count}, n_steps=128)
    record, rng = Trainer(config).update(), random.Random(name)
    records = [
        replace(
            record,
            update=update,
            timesteps=update * record.timesteps,
            scalars={key: value * rng.uniform(0.9, 1.1) for key, value in record.scalars.items()},
        )
        for update in range(1, update_count + 1)
    ]
    changes = {"seed": rng.randrange(10**6), "total_timesteps": records[-1].timesteps}
    with open_store(workload.data_directory) as store:
        stored_run = StoredRun(config=config.model_copy(update=changes), name=name)
        stored_run.status = "finished"
        run_id: str = store.runs.add(stored_run).id
        store.records.append(run_id, records)
    return run_id


def write_sb3_model(workload: Workload) -> Path:
    path, net_arch = workload.create_path(".zip"), workload.get_policy_settings()["net_arch"]
    options = {"n_steps": 64, "policy_kwargs": {"net_arch": net_arch}}
    PPO("MlpPolicy", gymnasium.make(ENV_ID), **options).save(path)
    return path


def write_event_files(workload: Workload) -> Path:
    logdir = workload.create_path()
    write_logs(logdir, 1, SB3_TAGS, sizes.POINT_COUNT * workload.scale // len(SB3_TAGS))
    return logdir


def write_source_file(workload: Workload, version: int) -> Path:
    """Writes a module that registers `Edited-v0`. Every tenth line depends on `version`."""
    indices = range(sizes.SOURCE_LINES * workload.scale)
    lines = [f"WEIGHT_{index} = {0 if index % 10 else version}" for index in indices]
    entry_point = "gymnasium.envs.classic_control:CartPoleEnv"
    lines += ["import gymnasium", f"gymnasium.register('Edited-v0', '{entry_point}')"]
    path = workload.directory / "edited.py"
    path.write_text("\n".join(lines))
    return path


def report_updates(run: AttachedRun, update_count: int) -> None:
    for update in range(1, update_count + 1):
        run.begin_update()
        run.log_minibatch(RATIOS)
        run.end_update(64 * update, advantages=RATIOS, episode_returns=[update])


@contextmanager
def start_script(workload: Workload) -> Iterator[tuple[str, Queue[float]]]:
    """Yields an attached run's id, and each new `clip_range` that its loop of 10 ms receives."""
    update_count, is_ending = sizes.RECORD_COUNT * workload.scale, Event()
    clip_ranges: Queue[float] = Queue()

    def run_loop(run: AttachedRun) -> None:
        update, clip_range = update_count, 0.2
        while not is_ending.wait(0.01):
            if (latest := run.begin_update()["clip_range"]) != clip_range:
                clip_ranges.put(clip_range := latest)
            run.log_minibatch(RATIOS)
            run.end_update(64 * (update := update + 1))

    with pposcope.attach(tunable={"clip_range": 0.2}, data=workload.data_directory) as run:
        report_updates(run, update_count)
        thread = Thread(target=run_loop, args=[run])
        thread.start()
        try:
            yield run.id, clip_ranges
        finally:
            is_ending.set()
            thread.join()
