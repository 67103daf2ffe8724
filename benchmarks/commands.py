"""Each command, export and client call, at the usual size and ten times it.

python -m benchmarks.commands [--scale 0.1]
"""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.timing import time_median
from ppo_core import Config, Trainer
from ppo_server.client import Client
from ppo_server.importers.settings_file import read_settings
from ppo_server.storage.stored_run import StoredRun
from tests.support.command import run_pposcope
from tests.support.server import Server
from tests.support.synthetic import open_store

RUNS, UPDATES, LONG_UPDATES, STEPS, EPISODES, RETUNES = 10, 200, 1000, 20_000, 10, 500
QUICK = "0.5 s"
LINEAR = "at most 10 x"


@dataclass(frozen=True)
class Row:
    what: str
    figure: str
    target: str = LINEAR


def time_call(what: str, work: Callable[[], object], target: str = LINEAR, repeats: int = 1) -> Row:
    return Row(what, f"{time_median(work, repeats):.3f} s", target)


def write_runs(data_directory: Path, size: float) -> None:
    """Finished runs whose updates all repeat one real record. The first is the long one."""
    record = Trainer(Config()).update()
    lengths = [round(LONG_UPDATES * size), *[UPDATES] * round(RUNS * size - 1)]
    with open_store(data_directory) as store:
        for number, length in enumerate(lengths):
            config = Config(seed=number, total_timesteps=record.timesteps * length)
            run = store.runs.add(StoredRun(config=config, name=f"run {number}", status="finished"))
            updates = range(1, length + 1)
            records = [replace(record, update=n, timesteps=n * record.timesteps) for n in updates]
            store.records.append(run.id, records)


def time_without_server(data_directory: Path, size: float) -> Iterator[Row]:
    command = partial(partial, run_pposcope, data_directory)
    yield time_call("`--help`", command("--help"), QUICK, 5)
    yield time_call(f"`list`, no server ({RUNS} runs)", command("list"), QUICK, 5)
    yield time_call(
        "`export` of a recipe, no server", command("export", "run 0", "--format", "recipe")
    )
    entry = "- {from_update: 9, changes: {learning_rate: 0.000123456789}}\n"
    recipe = "journal:\n" + entry * round(RETUNES * size)
    yield time_call(f"reading a recipe ({RETUNES} retunes)", partial(read_settings, recipe))


def time_with_server(server: Server, client: Client, size: float) -> Iterator[Row]:
    command = partial(partial, run_pposcope, server.data_directory)
    runs = client.runs()
    long, budget = runs[0], f"total_timesteps={round(STEPS * size)}"
    client.start(total_timesteps=1).wait().evaluate(1)  # Waits for the workers to warm up.
    yield time_call(f"`list` ({RUNS} runs)", command("list"), QUICK, 5)
    yield time_call(f"`client.runs` ({RUNS} runs)", client.runs, repeats=5)
    yield time_call(f"`client.compare` ({RUNS} runs)", partial(client.compare, *runs))
    yield time_call(f"`client.table` ({LONG_UPDATES} updates)", partial(client.table, long))
    yield time_call(f"`run.records` ({LONG_UPDATES} updates)", lambda: list(long.records()))
    yield from time_exports(server, [run.id for run in runs])
    yield time_call(f"`train` ({STEPS} steps)", command("train", "--set", budget, "--name", "real"))
    episodes = max(round(EPISODES * size), 1)
    yield time_call(
        f"`eval` ({EPISODES} episodes)", command("eval", "real", "--episodes", episodes)
    )
    out = server.data_directory.with_name("policy.onnx")
    yield time_call(
        "`export` of a policy", command("export", "real", "--format=policy", "--out", out)
    )
    seeds = max(round(2 * size), 1)
    yield time_call(
        "`sweep` (2 runs)", command("sweep", "--set=total_timesteps=1", "--seeds", seeds)
    )
    live = client.start(total_timesteps=10**9, pace=1)
    yield time_call("`run.retune`", partial(live.retune, clip_range=0.1), "0.05 s", 9)
    yield time_call("`run.fork`", partial(client.run("real").fork, 1), "5 s")


def time_exports(server: Server, run_ids: list[str]) -> Iterator[Row]:
    """Also watches what the exports cost the server, which has to go on answering."""
    process, slowest, memory = psutil.Process(server.process.pid), 0.0, 0
    for format in ("csv", "json", "tensorboard", "recipe"):
        out = server.data_directory.with_name(format)
        work = partial(
            run_pposcope,
            server.data_directory,
            "export",
            *run_ids,
            "--format",
            format,
            "--out",
            out,
        )
        with ThreadPoolExecutor() as pool:
            row = pool.submit(time_call, f"`export` as {format} (all those runs)", work)
            while wait([row], timeout=0.01).not_done:
                slowest = max(slowest, server.api.get("/api/health").elapsed.total_seconds())
                memory = max(memory, process.memory_info().rss)
        yield row.result()
    yield Row("the server's slowest answer during those", f"{slowest:.3f} s", "flat")
    yield Row("its peak memory during those", f"{memory / 1e6:.0f} MB", "150 MB")


def measure_commands(size: float) -> Iterator[Row]:
    with TemporaryDirectory() as work_directory:
        data_directory = Path(work_directory, "data")
        write_runs(data_directory, size)
        yield from time_without_server(data_directory, size)
        server = Server(data_directory, imports=()).start()
        try:
            with Client(url=server.url, token=server.token) as client:
                yield from time_with_server(server, client, size)
        finally:
            server.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="shrinks every size, for a trial")
    scale = parser.parse_args().scale
    print("| what (usual size) | usual | ten times | target |\n|---|---|---|---|")
    for usual, large in zip(
        list(measure_commands(scale)), measure_commands(10 * scale), strict=True
    ):
        print(f"| {usual.what} | {usual.figure} | {large.figure} | {usual.target} |", flush=True)


if __name__ == "__main__":
    main()
