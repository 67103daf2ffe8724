"""The runs table with thousands of runs: python -m benchmarks.table [--runs 5000]."""

import argparse
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.compare import Row, format_memory, start_server
from ppo_core.spec.metrics import METRICS
from ppo_server.runs.sparkline import compute_sparkline
from tests.support.server import Server
from tests.support.synthetic import add_synthetic_run, open_store

SEEDS = 5
UPDATES = 40
REPEATS = 5
SELECT_ALL = "[aria-label='Select all runs in the table']"

# Returns the seconds from the navigation until the table and the sidebar have been painted.
PAINTED = """async () => {
    while (!document.querySelector("body:has(.run-row) .run-grid tbody tr"))
        await new Promise(requestAnimationFrame);
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    return performance.now() / 1000;
}"""
# Returns the seconds from the navigation until the click.
CLICK_TAB = """(label) => {
    [...document.querySelectorAll("nav a")].find((tab) => tab.text.startsWith(label)).click();
    return performance.now() / 1000;
}"""
# Clicks an element, and returns the milliseconds until the result has been painted.
TIME_CLICK = """async (element) => {
    const start = performance.now();
    element.click();
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    return performance.now() - start;
}"""


def create_runs(data_directory: Path, run_count: int) -> None:
    """Finished runs with every declared metric, in groups of seeds with random settings."""
    rng = np.random.default_rng(0)
    with open_store(data_directory) as store, store.transaction():
        for _ in range(run_count // SEEDS):
            settings = {
                "learning_rate": float(f"{10 ** rng.uniform(-5, -2):.3g}"),
                "clip_range": round(rng.uniform(0.1, 0.4), 2),
                "n_epochs": int(rng.choice([4, 10])),
                "gamma": float(rng.choice([0.9, 0.99])),
            }
            speed = rng.uniform(0.3, 5)
            for seed in range(SEEDS):
                curve = 1 - np.exp(-np.linspace(0, speed * rng.uniform(0.8, 1.2), UPDATES))
                scalars = {key: rng.random(UPDATES) for key in METRICS} | {"success_rate": curve}
                del scalars["episode_return"]
                fields = {"name": f"learning_rate {settings['learning_rate']} · seed {seed}"}
                add_synthetic_run(store, 500 * curve, fields, scalars, seed=seed, **settings)
        for run in store.runs.load_all():
            run.sparkline = compute_sparkline(store, run.id)
            store.runs.save(run)


def open_table(browser: Browser, server: Server) -> tuple[Page, float]:
    """Returns a new page with an empty cache, and the seconds until it showed the table."""
    size = {"width": 1440, "height": 900}
    page = browser.new_page(viewport=size, storage_state=server.create_browser_state())  # type: ignore[arg-type]
    page.goto(f"{server.url}/?view=runs", wait_until="commit")
    return page, page.evaluate(PAINTED)


def time_query(server: Server, **query: str) -> str:
    replies = [server.api.get("/api/run-table", params=query) for _ in range(REPEATS)]
    seconds = median(reply.raise_for_status().elapsed.total_seconds() for reply in replies)
    return f"{1000 * seconds:.0f} ms"


def measure_table(browser: Browser, data_directory: Path) -> Iterator[Row]:
    with start_server(data_directory) as server:
        start = time.perf_counter()
        while server.api.request_json("GET", "/api/run-table")["pending_count"]:
            time.sleep(0.5)
        seconds = time.perf_counter() - start
        yield "computing every final value, once, after the warm-up", f"{seconds:.1f} s", ""
    with start_server(data_directory) as server:
        durations = []
        for _ in range(REPEATS):
            page, seconds = open_table(browser, server)
            durations.append(seconds)
            page.close()
        figure = f"{median(durations):.2f} s (first {durations[0]:.2f} s)"
        yield "opening the page on the table", figure, "1 s"
        page, _ = open_table(browser, server)
        page.evaluate(CLICK_TAB, "Compare")
        page.wait_for_selector(".view-compare .empty-state")
        start = page.evaluate(CLICK_TAB, "Table")
        yield "opening it from another view", f"{page.evaluate(PAINTED) - start:.2f} s", "1 s"
        for label in ("episode_return", "Name"):
            header = page.locator(".run-grid th").get_by_role("button", name=label)
            milliseconds = median(header.evaluate(TIME_CLICK) for _ in range(REPEATS))
            yield f"sorting by {label}", f"{milliseconds:.0f} ms", "100 ms"
        milliseconds = page.locator(SELECT_ALL).evaluate(TIME_CLICK)
        yield "selecting every run", f"{milliseconds:.0f} ms", ""
        page.close()
        yield "the table's request", time_query(server), ""
        yield "with a filter", time_query(server, filter="success_rate > 0.8"), ""
        yield "grouped over seeds", time_query(server, group="true"), ""
        yield "the server's memory", format_memory(server), ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5000)
    run_count = parser.parse_args().runs
    with (
        tempfile.TemporaryDirectory() as work_directory,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        data_directory = Path(work_directory, "data")
        create_runs(data_directory, run_count)
        print(f"| {run_count:,} runs | measured | target |\n|---|---|---|")
        for row in measure_table(browser, data_directory):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
