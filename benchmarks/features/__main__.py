"""Each feature through each interface, at the usual size and ten times it.

python -m benchmarks.features
"""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser, sync_playwright

from benchmarks.features import client as client_features
from benchmarks.features import fixtures, task
from benchmarks.features import page as page_features
from benchmarks.features import workload as sizes
from benchmarks.features.library import time_library
from benchmarks.features.workload import Timing, Workload, wait_until_idle
from ppo_server.client import Client
from tests.support.server import Server


def time_with_server(workload: Workload, server: Server, browser: Browser) -> Iterator[Timing]:
    options = {"base_url": server.url, "storage_state": server.create_browser_state()}
    with (
        Client(url=server.url, token=server.token) as client,
        browser.new_context(viewport={"width": 1440, "height": 900}, **options) as context,
    ):
        client.start(name="source", **workload.get_source_settings()).wait().evaluate(1)
        page = context.new_page()
        for timings in (
            client_features.time_client(workload, server, client),
            client_features.time_commands(workload),
            client_features.time_attached_runs(workload, server, client),
            page_features.time_training(workload, page, server),
            page_features.time_task_metrics(page, client),
            page_features.time_policy(workload, page, client),
            page_features.time_retunes(workload, page, client),
            page_features.time_health(workload, page, client),
            page_features.time_embedding(workload, page, client),
            page_features.time_code_diff(workload, page, server),
        ):
            wait_until_idle(server)
            yield from timings


def time_features(scale: int, browser: Browser) -> Iterator[Timing]:
    with TemporaryDirectory() as directory:
        workload = Workload(scale, Path(directory))
        for index in range(sizes.COMPARED_RUNS):
            name, key_count = f"keys {index}", sizes.KEY_COUNT * scale
            fixtures.write_history(workload, name, sizes.HISTORY_UPDATES, key_count)
        long_run_id = fixtures.write_history(workload, "long", sizes.HISTORY_UPDATES * scale, 0)
        yield from time_library(workload, long_run_id)
        imports = [task.__file__, fixtures.write_source_file(workload, version=1)]
        server = Server(workload.data_directory, imports=imports).start()
        try:
            yield from time_with_server(workload, server, browser)
        finally:
            server.stop()
        yield from client_features.time_backups(workload)


def main() -> None:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        usual_timings, large_timings = (list(time_features(scale, browser)) for scale in (1, 10))
    features = [timing.feature for timing in usual_timings]
    pairs = zip(usual_timings, large_timings, strict=True)
    print("| feature (usual size) | interface | usual | ten times |\n|---|---|---|---|")
    for usual, large in sorted(pairs, key=lambda pair: features.index(pair[0].feature)):
        print(
            f"| {usual.feature} | {usual.interface} | {usual.seconds:.3f} | {large.seconds:.3f} |"
        )


if __name__ == "__main__":
    main()
