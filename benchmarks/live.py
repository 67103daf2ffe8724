"""Page latency and throughput in real Chromium: python -m benchmarks.live [--soak-minutes 20]."""

import argparse
import compileall
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks.launch import read_result, start_measurement

RATIOS = "Probability ratios"
TOKEN = "live-benchmark"
UNLIMITED_STEPS = {"total_timesteps": 10**11}
SHAPES: dict[str, dict[str, Any]] = {
    "1 x 2048": UNLIMITED_STEPS,
    "4 x 128": UNLIMITED_STEPS | {"n_envs": 4, "n_steps": 128, "batch_size": 128, "n_epochs": 4},
}
WARMUP_SECONDS = 2.0
TURN_SECONDS = 2.0
SETTLE_SECONDS = 0.5
ROUND_COUNT = 9
LAUNCH_COUNT = 5

Row = tuple[str, str, str]


@dataclass(frozen=True)
class Dashboard:
    process: psutil.Process
    api: httpx.Client
    page: Page
    launched_at: float

    def post(self, path: str, body: object = None) -> Any:
        return self.api.post(path, json=body).raise_for_status().json()

    def get_page_seconds(self) -> float:
        """Returns the processor time of the browser's renderers so far."""
        browser = self.page.context.browser
        assert browser
        processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")
        return float(sum(p["cpuTime"] for p in processes["processInfo"] if p["type"] == "renderer"))

    def wait_for_update(self, run_id: str) -> tuple[int, float]:
        """Returns the timesteps and the time just after the run's next update."""
        path = f"/api/runs/{run_id}"
        initial = self.api.get(path).json()["timesteps"]
        while (timesteps := self.api.get(path).json()["timesteps"]) == initial:
            time.sleep(0.01)
        return timesteps, time.perf_counter()

    def measure_speed(self, run_id: str, seconds: float) -> float:
        """Returns the steps a second over whole updates."""
        initial_timesteps, start_time = self.wait_for_update(run_id)
        self.wait_seconds(seconds)
        timesteps, end_time = self.wait_for_update(run_id)
        return (timesteps - initial_timesteps) / (end_time - start_time)

    def wait_for_histogram(self) -> float:
        found = f"() => probe.rendered.find(([chart]) => chart === '{RATIOS}')?.[2]"
        return float(self.page.wait_for_function(found, polling=50).json_value())

    def wait_seconds(self, seconds: float) -> None:
        self.page.wait_for_timeout(1000 * seconds)

    @contextmanager
    def start_training(self, config: dict[str, Any]) -> Iterator[str]:
        """A run that trains unthrottled, shown in Live."""
        run_id = self.post("/api/runs", {"config": config})["id"]
        self.page.goto(f"{self.api.base_url}/?run={run_id}")
        self.wait_for_histogram()
        self.wait_seconds(WARMUP_SECONDS)
        yield run_id
        self.post(f"/api/runs/{run_id}/stop")


@contextmanager
def launch_dashboard(browser: Browser) -> Iterator[Dashboard]:
    """`pposcope` on an empty data directory, opened in a browser that is already running."""
    no_browser = f"{shlex.quote(sys.executable)} -S -c pass %s"
    environment = os.environ | {"PPOSCOPE_TOKEN": TOKEN, "BROWSER": no_browser}
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.set_default_timeout(120_000)
    page.add_init_script(path=Path(__file__).with_name("live_probe.js"))
    with tempfile.TemporaryDirectory() as data_directory:
        command = [
            sys.executable,
            "-u",
            "-m",
            "ppo_server.cli",
            "--data",
            data_directory,
            "--port",
            "0",
        ]
        api = httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)
        launched_at = time.time()
        with (
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server,
            api,
        ):
            try:
                assert server.stdout
                [url] = re.findall(r"http://[^/]+", server.stdout.readline())
                page.goto(f"{url}/?token={TOKEN}", wait_until="commit")
                api.base_url = url
                yield Dashboard(psutil.Process(server.pid), api, page, launched_at)
            finally:
                page.close()
                server.terminate()


def measure_launch(browser: Browser) -> Iterator[Row]:
    """The first launch also fills the browser's and the operating system's caches."""
    usable, first_histogram = [], []
    for _ in range(LAUNCH_COUNT):
        with launch_dashboard(browser) as dashboard:
            time.sleep(WARMUP_SECONDS)  # Playwright's first query runs a large script in the page.
            shown_at = dashboard.page.wait_for_function("probe.usableAt").json_value()
            usable.append(shown_at - dashboard.launched_at)
            first_histogram.append(dashboard.wait_for_histogram() - dashboard.launched_at)
    for label, seconds, target in (
        ("a usable page", usable, "1 s"),
        ("the demo's first histogram", first_histogram, "4 s"),
    ):
        yield f"launch to {label}", f"{np.median(seconds):.2f} s (first {seconds[0]:.2f} s)", target


def measure_start(dashboard: Dashboard) -> Iterator[Row]:
    page = dashboard.page
    dashboard.wait_for_histogram()
    page.get_by_role("button", name="Stop").click()
    page.get_by_role("button", name="New run").click()
    dashboard.wait_seconds(3 * WARMUP_SECONDS)  # The time that it takes to read the form.
    page.evaluate("""() => addEventListener("submit", () => {
        Object.assign(probe, { created: [], rendered: [], startedAt: Date.now() / 1000 });
    })""")
    page.get_by_role("button", name="Start", exact=True).click()
    first = dashboard.wait_for_histogram() - page.evaluate("probe.startedAt")
    yield "Start to the first histogram (CartPole preset)", f"{first:.2f} s", "1 s"
    for run in dashboard.api.get("/api/runs").json():
        dashboard.api.delete(f"/api/runs/{run['id']}")


def compute_latencies(probe: dict[str, Any], chart: str) -> list[float]:
    """For every record, the milliseconds until the chart showed it or a later one."""
    rendered = [(update, at) for name, update, at in probe["rendered"] if name == chart]
    found = ((bisect_left(rendered, (update, 0)), created) for update, created in probe["created"])
    return [
        1000 * (rendered[index][1] - created) for index, created in found if index < len(rendered)
    ]


def format_percentiles(milliseconds: list[float]) -> str:
    median, high = np.percentile(milliseconds, [50, 95])
    return f"median {median:.0f} ms, 95% within {high:.0f} ms"


def measure_latency(dashboard: Dashboard, shape: str, seconds: float) -> Iterator[Row]:
    with dashboard.start_training(SHAPES[shape]):
        dashboard.page.evaluate("() => { probe.created = []; probe.rendered = []; }")
        page_seconds = dashboard.get_page_seconds()
        dashboard.wait_seconds(seconds)
        page_load = (dashboard.get_page_seconds() - page_seconds) / seconds
        probe = dashboard.page.evaluate("probe")
    label = f"{shape}, {len(probe['created']) / seconds:.0f} records/s"
    yield (
        f"record to ratio histogram ({label})",
        format_percentiles(compute_latencies(probe, RATIOS)),
        "50 ms, 150 ms",
    )
    yield f"processor time of the page ({label})", f"{page_load:.0%} of a core", ""
    others = {
        chart: compute_latencies(probe, chart)
        for chart, _, _ in probe["rendered"]
        if chart != RATIOS
    }
    slowest = max(others, key=lambda chart: np.median(others[chart]))
    label = f"record to the slowest of {len(others)} other charts ({shape}: {slowest})"
    yield label, format_percentiles(others[slowest]), "250 ms"


def measure_throughput(dashboard: Dashboard, shape: str, round_count: int) -> Iterator[Row]:
    """The run and the bare library take short turns, so that the host's speed affects both."""
    ratios = []
    with start_measurement("ours", SHAPES[shape], core_count=os.cpu_count()) as library:
        read_result(library)
        with dashboard.start_training(SHAPES[shape]) as run_id:
            for _ in range(round_count):
                speed = dashboard.measure_speed(run_id, TURN_SECONDS)
                dashboard.post(f"/api/runs/{run_id}/pause")
                dashboard.wait_seconds(SETTLE_SECONDS)
                ratios.append(speed / read_result(library, TURN_SECONDS))
                dashboard.post(f"/api/runs/{run_id}/resume")
                dashboard.wait_seconds(SETTLE_SECONDS)
    low, middle, high = np.percentile(ratios, [25, 50, 75])
    figure = f"{middle:.0%} ({low:.0%} to {high:.0%})"
    yield f"training with a page open against the bare library ({shape})", figure, "90%"


def measure_commands(dashboard: Dashboard, repeats: int) -> Iterator[Row]:
    """Timed in the page, from sending to having the reply."""
    timing_script = """async ([path, body, token]) => {
        const { postJson, setCredential } = await import("/core/api.js");
        setCredential(token);
        const start = performance.now();
        await postJson(path, body);
        return performance.now() - start;
    }"""
    durations: dict[str, list[float]] = {"retune": [], "pause": [], "step": [], "resume": []}
    with dashboard.start_training(UNLIMITED_STEPS) as run_id:
        for repeat in range(repeats):
            for command, times in durations.items():
                body = {"clip_range": 0.1 + 0.01 * repeat} if command == "retune" else {}
                times.append(
                    dashboard.page.evaluate(
                        timing_script, [f"/api/runs/{run_id}/{command}", body, TOKEN]
                    )
                )
                dashboard.wait_seconds(0.3)
    for command in ("retune", "pause", "step"):
        yield f"a {command} acknowledged", format_percentiles(durations[command]), "50 ms"


def measure_memory(dashboard: Dashboard, minutes: float) -> Iterator[Row]:
    devtools = dashboard.page.context.new_cdp_session(dashboard.page)

    def measure_megabytes() -> tuple[float, float]:
        devtools.send("HeapProfiler.collectGarbage")
        heap = devtools.send("Runtime.getHeapUsage")
        tab = heap["usedSize"] + heap["embedderHeapUsedSize"]
        return dashboard.process.memory_info().rss / 1e6, tab / 1e6

    with dashboard.start_training(UNLIMITED_STEPS):
        samples = []
        for _ in range(4 if minutes else 1):
            dashboard.wait_seconds(15 * minutes)
            dashboard.page.evaluate("() => { probe.created = []; probe.rendered = []; }")
            samples.append(measure_megabytes())
        workers = [
            child for child in dashboard.process.children(True) if "training" in child.cmdline()
        ]
        worker = max(child.memory_info().rss for child in workers) / 1e6
    yield "memory of the server", f"{samples[-1][0]:.0f} MB", "150 MB"
    yield "memory of a CartPole worker", f"{worker:.0f} MB", "400 MB"
    for name, sizes in zip(("server", "tab's heap"), zip(*samples, strict=True), strict=True):
        if minutes:
            figures = ", ".join(f"{size:.0f}" for size in sizes)
            yield f"{name} at each quarter of {minutes:g} minutes", f"{figures} MB", "flat"


def run_benchmarks(browser: Browser, options: argparse.Namespace) -> Iterator[Row]:
    yield from measure_launch(browser)
    with launch_dashboard(browser) as dashboard:
        yield from measure_start(dashboard)
        for shape in SHAPES:
            yield from measure_latency(dashboard, shape, options.seconds)
            yield from measure_throughput(dashboard, shape, ROUND_COUNT)
        yield from measure_commands(dashboard, round(options.seconds))
        yield from measure_memory(dashboard, options.soak_minutes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="duration of each measurement")
    parser.add_argument("--soak-minutes", type=float, default=0, help="duration of the memory test")
    options = parser.parse_args()
    # As an installation does. Under PYTHONDONTWRITEBYTECODE, each launch would compile them.
    for package in ("client", "ppo_core", "server"):
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)
    print("| what | measured | target |\n|---|---|---|")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        for row in run_benchmarks(browser, options):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
