"""Compare on many long runs, and the routes behind charts: python -m benchmarks.compare."""

import argparse
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from playwright.sync_api import Browser, sync_playwright

from tests.support.server import Server
from tests.support.synthetic import add_synthetic_run, open_store

Row = tuple[str, str, str]

SPIKE = 2000
SEEDS = 10
OTHER_KEYS = ["clip_fraction", "approx_kl", "entropy", "value_loss", "grad_norm"]
LIVE_KEYS = ["episode_return", *OTHER_KEYS]
WARMUP_SECONDS = 8
"""For the spare workers to load, so that training is idle and so are the cores."""

# Once both charts in view are on the screen: the time, and the number of curves with their spike.
SPIKES_DRAWN = f"""() => {{
    const figures = [...document.querySelectorAll(".compare-primary .plot")].map(
        (plot) => plot.paintedFigure ?? plot.querySelector(".js-plotly-plot"));
    if (!figures.length || !figures.every((figure) => figure?.data.length)) return false;
    const [{{ data, layout }}] = figures;
    const top = layout.yaxis.range[1];
    const spikes = data.filter(({{ y }}) => y.includes({SPIKE}) && top >= {SPIKE});
    return new Promise((painted) => setTimeout(painted)).then(
        () => [performance.now() / 1000, spikes.length]);
}}"""


def create_synthetic_runs(data_directory: Path, runs: int, updates: int) -> list[str]:
    """Noisy learning curves in groups of ten seeds, each with one spike of one update."""
    rng, ids = np.random.default_rng(0), []
    with open_store(data_directory) as store:
        for index in range(runs):
            trend = 500 * (1 - np.exp(-np.linspace(0, rng.uniform(2, 6), updates)))
            returns = trend + rng.normal(0, 25, updates)
            returns[(2 * index + 1) * updates // (2 * runs)] = SPIKE
            scalars = {key: rng.gamma(9, 0.01, updates) for key in OTHER_KEYS}
            settings = {"seed": index % SEEDS, "clip_range": round(0.1 + index // SEEDS / 50, 2)}
            ids.append(add_synthetic_run(store, returns, scalars=scalars, **settings))
    return ids


@contextmanager
def start_server(data_directory: Path) -> Iterator[Server]:
    server = Server(data_directory, imports=()).start()
    try:
        time.sleep(WARMUP_SECONDS)
        yield server
    finally:
        server.stop()


def format_memory(server: Server) -> str:
    return f"{psutil.Process(server.process.pid).memory_info().rss / 1e6:.0f} MB"


def measure_compare_load(
    browser: Browser, data_directory: Path, ids: list[str], description: str, query: str
) -> Iterator[Row]:
    """From the request for the page to its painted charts, with a new server and an empty cache."""
    with start_server(data_directory) as server:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(f"{server.url}/?token={server.token}&view=compare&runs={','.join(ids)}{query}")
        seconds, spikes = page.wait_for_function(SPIKES_DRAWN, timeout=1e5).json_value()
        shown = f", {spikes} of {len(ids)} spikes" if query else ""
        yield (
            f"open Compare, {description}",
            f"{seconds:.2f} s{shown}",
            f"2 s{shown and ', all spikes'}",
        )
        for chart in page.locator("[data-chart]:visible").all():
            chart.scroll_into_view_if_needed()
            page.wait_for_timeout(1000)
        yield f"server's memory after every chart, {description}", format_memory(server), "150 MB"
        page.close()


def measure_request(server: Server, label: str, path: str, body: object = None) -> Row:
    durations = []
    for _ in range(21):
        start = time.perf_counter()
        server.api.request("POST" if body else "GET", path, json=body).raise_for_status()
        durations.append(1000 * (time.perf_counter() - start))
    return (
        label,
        f"first {durations[0]:.0f} ms, then {median(durations[1:]):.1f} ms",
        "grows no faster than its job",
    )


def measure_routes(data_directory: Path, runs: int, updates: int) -> Iterator[Row]:
    """One long run among many short ones."""
    [long], ids = (
        create_synthetic_runs(data_directory, 1, updates),
        create_synthetic_runs(data_directory, runs, 100),
    )
    with start_server(data_directory) as server:
        series = {"runs": [long], "keys": LIVE_KEYS, "smoothing": 0.6}
        size = f"{updates:,} updates"
        yield measure_request(server, f"{len(LIVE_KEYS)} series, {size}", "/api/series", series)
        zoomed = series | {"range": [40 * updates, 60 * updates]}
        yield measure_request(server, f"the same zoomed, {size}", "/api/series", zoomed)
        yield measure_request(server, f"ratio map, {size}", f"/api/runs/{long}/ratio-map")
        yield measure_request(server, f"run list, {runs:,} runs", "/api/runs")
        yield measure_request(
            server, f"table and verdict, {runs:,} runs", "/api/compare", {"runs": ids}
        )
        yield f"server's memory, {runs:,} runs", format_memory(server), "150 MB"


def run_benchmarks(browser: Browser, root: Path, runs: int, updates: int) -> Iterator[Row]:
    ids = create_synthetic_runs(root / "long", runs, updates)
    size = f"{runs} runs of {updates:,} updates"
    yield from measure_compare_load(
        browser, root / "long", ids, f"{size}, each drawn", "&grouped=no"
    )
    yield from measure_compare_load(
        browser, root / "long", ids, "in groups with members", "&members=yes"
    )
    yield from measure_compare_load(browser, root / "long", ids, "in groups", "")
    for scale in (1, 10):
        yield from measure_routes(root / f"times{scale}", scale * runs, scale * updates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--updates", type=int, default=10_000)
    options = parser.parse_args()
    print("| what | measured | target |\n|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as root,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        for row in run_benchmarks(browser, Path(root), options.runs, options.updates):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
