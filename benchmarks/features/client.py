"""The features of the Python client and of the command line, with a server running."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import pposcope
from benchmarks.commands import RUNS, write_runs
from benchmarks.features import fixtures
from benchmarks.features import workload as sizes
from benchmarks.features.workload import Settings, Timing, Workload, wait_until_idle
from benchmarks.timing import REPEAT_COUNT, time_median
from ppo_server.client import Client
from pposcope.discovery import DirectoryLayout
from pposcope.spool import list_spool_paths
from tests.support.command import run_pposcope
from tests.support.server import TIMEOUT_SECONDS, Server, wait_until

BACKUP = f"Backup of {RUNS} runs"


def time_client(workload: Workload, server: Server, client: Client) -> Iterator[Timing]:
    source, keyed_run = client.run("source"), client.run("keys 0")
    model_path, gains = fixtures.write_sb3_model(workload), count(2.0)
    logdirs = [fixtures.write_event_files(workload) for _ in range(REPEAT_COUNT)]
    retuned = client.start(pace=2, **workload.get_retune_settings())

    def train(settings: Settings, **options: Any) -> None:
        client.start(**settings | options).wait()

    warm_start = partial(train, workload.get_policy_settings())
    wait_until(lambda: retuned.refresh().update)
    wait_until_idle(server)
    seconds = time_median(lambda: retuned.retune(env_kwargs={"gain": next(gains)}), 9)
    yield Timing(sizes.ENV_RETUNE, "client", seconds)
    retuned.stop()
    calls: dict[str, Callable[[], object]] = {
        feature: partial(train, settings)
        for feature, settings in workload.list_training_settings().items()
    }
    calls |= {
        sizes.METRIC_EXPORT: lambda: client.export("csv", keyed_run, to=workload.create_path()),
        sizes.EVALUATION: partial(source.evaluate, sizes.EPISODE_COUNT * workload.scale),
        sizes.BEST_POLICY: lambda: client.export(
            "policy", source, to=workload.create_path(".onnx"), update="best"
        ),
        sizes.WARM_START: partial(warm_start, init_from=source),
        sizes.MODEL_WARM_START: partial(warm_start, init_from=model_path),
        sizes.IMPORT: lambda: client.import_logs(logdirs.pop()),
        sizes.SHOW: partial(client.show, *client.runs()[: 2 * workload.scale]),
    }
    for feature, call in calls.items():
        wait_until_idle(server)
        yield Timing(feature, "client", time_median(call))


def time_commands(workload: Workload) -> Iterator[Timing]:
    def format_settings(settings: Settings) -> list[str]:
        return [f"--set={name}={value}" for name, value in settings.items()]

    warm_start = ["train", *format_settings(workload.get_policy_settings()), "--init-from"]
    commands: dict[str, list[object]] = {
        feature: ["train", *format_settings(settings)]
        for feature, settings in workload.list_training_settings().items()
    }
    policy_options = ["--format=policy", "--update=best", "--out", workload.create_path(".onnx")]
    commands |= {
        sizes.METRIC_EXPORT: ["export", "keys 0", "--out", workload.create_path(".csv")],
        sizes.BEST_POLICY: ["export", "source", *policy_options],
        sizes.WARM_START: [*warm_start, "source"],
        sizes.MODEL_WARM_START: [*warm_start, fixtures.write_sb3_model(workload)],
        sizes.IMPORT: ["import", fixtures.write_event_files(workload)],
    }
    for feature, arguments in commands.items():
        call = partial(run_pposcope, workload.data_directory, *arguments)
        yield Timing(feature, "command", time_median(call, 1))


def time_backups(workload: Workload) -> Iterator[Timing]:
    def write_backup() -> None:
        run_pposcope(data_directory, "backup", workload.create_path())

    data_directory = workload.create_path()
    write_runs(data_directory, workload.scale)
    yield Timing(BACKUP, "command, no server", time_median(write_backup))
    server = Server(data_directory, imports=()).start()
    try:
        server.api.train_run(1)
        wait_until_idle(server)
        yield Timing(BACKUP, "command", time_median(write_backup))
    finally:
        server.stop()


def time_attached_runs(workload: Workload, server: Server, client: Client) -> Iterator[Timing]:
    record_count = sizes.RECORD_COUNT * workload.scale

    def run_script(data_directory: Path) -> str:
        with pposcope.attach(data=data_directory) as run:
            fixtures.report_updates(run, record_count)
        return run.id

    def wait_for_records(run_id: str) -> None:
        wait_until(lambda: server.api.get(f"/api/runs/{run_id}").is_success)
        server.api.wait_for_run(run_id, "finished", record_count)

    seconds = time_median(lambda: wait_for_records(run_script(workload.data_directory)), 1)
    yield Timing(f"Reporting and storing {record_count:,} records", "`attach`", seconds)

    serverless_directory = workload.create_path()
    run_id = run_script(serverless_directory)
    [path] = list_spool_paths(DirectoryLayout(serverless_directory).get_spool_directory(None))
    shutil.move(path, DirectoryLayout(workload.data_directory).get_spool_directory(None))
    seconds = time_median(partial(wait_for_records, run_id), 1)
    yield Timing("Adopting them from a spool, scanned once a second", "server", seconds)

    with fixtures.start_script(workload) as (run_id, clip_ranges):
        wait_until(lambda: server.api.get(f"/api/runs/{run_id}").is_success)
        server.api.wait_for_run(run_id, update=record_count + 1)
        handle, values = client.run(run_id), count(0.3, 0.01)

        def retune_script() -> None:
            handle.retune(clip_range=next(values))
            clip_ranges.get(timeout=TIMEOUT_SECONDS)

        yield Timing(sizes.ATTACHED_RETUNE, "client", time_median(retune_script, 9))
