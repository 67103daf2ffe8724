"""The features of the page in Chromium, from a click or a navigation to the shown result."""

import re
import statistics
from collections.abc import Iterator
from functools import partial
from itertools import count

from playwright.sync_api import Page

from benchmarks.features import fixtures
from benchmarks.features import workload as sizes
from benchmarks.features.workload import Settings, Timing, Workload
from benchmarks.timing import REPEAT_COUNT, time_median
from ppo_core import Config
from ppo_server.client import Client
from tests.browser.controls import get_slider_input
from tests.support.charts import wait_for_chart
from tests.support.server import TIMEOUT_SECONDS, Server, wait_until

UNSTABLE_SETTINGS: Settings = {"n_envs": 8, "n_steps": 64, "batch_size": 128, "learning_rate": 0.3}


def wait_for_text(page: Page, selector: str, text: str = "") -> None:
    """Checks at every frame, while Playwright's `expect` backs off to a second."""
    condition = """([selector, text]) =>
        [...document.querySelectorAll(selector)].some((e) => e.textContent.includes(text))"""
    page.wait_for_function(condition, arg=[selector, text])


def time_chart(page: Page, url: str, label: str) -> float:
    def load_chart() -> None:
        page.goto(url, wait_until="commit")
        wait_for_text(page, f".plot[aria-label='{label}']")
        page.locator(f".plot[aria-label='{label}']").evaluate("e => e.scrollIntoView()")
        wait_for_chart(page, label, "data.length")

    return time_median(load_chart)


def time_text(page: Page, url: str, selector: str, text: str = "") -> float:
    def load_text() -> None:
        page.goto(url, wait_until="commit")
        wait_for_text(page, selector, text)

    return time_median(load_text)


def time_export(page: Page, label: str) -> float:
    def download_export() -> None:
        page.get_by_role("button", name="Export").click()
        with page.expect_download() as download:
            page.get_by_role("menuitem", name=re.compile(f"^{label}")).click()
        download.value.path()

    return time_median(download_export)


def time_training(workload: Workload, page: Page, server: Server) -> Iterator[Timing]:
    """Times updates while Live shows them, so a run's start is left out."""
    api, update_count = server.api, sizes.TRAINING_STEPS // Config().n_steps

    def wait_for_updates(run_id: str, added_count: int) -> None:
        api.wait_for_run(run_id, update=api.get_run(run_id)["update"] + added_count)

    for feature, settings in workload.list_training_settings().items():
        body = {"config": settings | {"total_timesteps": 10**9}}
        run_id = api.request_json("POST", "/api/runs", body)["id"]
        page.goto(f"/?run={run_id}")
        wait_for_chart(page, "Probability ratios")
        page.wait_for_function("() => Boolean(window.Plotly)")
        wait_for_updates(run_id, 1)
        seconds = time_median(partial(wait_for_updates, run_id, update_count), 1)
        yield Timing(feature, "page", seconds)
        api.send_command(run_id, "stop")


def time_task_metrics(page: Page, client: Client) -> Iterator[Timing]:
    ids = [client.run(f"keys {index}").id for index in range(sizes.COMPARED_RUNS)]
    seconds = time_chart(page, f"/?run={ids[0]}", "info/key0")
    yield Timing("Opening that run in Live, to a key's chart", "page", seconds)
    yield Timing(sizes.METRIC_EXPORT, "page", time_export(page, "CSV"))
    url = f"/?view=compare&runs={','.join(ids)}&metric=info/key0"
    seconds = time_chart(page, url, "info/key0")
    yield Timing(f"Opening Compare on a key of {len(ids)} such runs", "page", seconds)


def time_policy(workload: Workload, page: Page, client: Client) -> Iterator[Timing]:
    def evaluate_policy() -> None:
        page.get_by_role("button", name="Evaluate").click()
        wait_for_text(page, ".playback-evaluation", "Mean return")

    source = client.run("source")
    page.goto(f"/?run={source.id}")
    page.get_by_label("Episodes", exact=True).fill(str(sizes.EPISODE_COUNT * workload.scale))
    yield Timing(sizes.EVALUATION, "page", time_median(evaluate_policy))
    yield Timing(sizes.BEST_POLICY, "page", time_export(page, "Best policy"))

    def start_run() -> None:
        start_button.click()
        page.wait_for_function("id => !location.search.includes(id)", arg=source.id)
        wait_for_chart(page, "Probability ratios")

    start_button, durations = page.get_by_role("button", name="Start", exact=True), []
    for _ in range(REPEAT_COUNT):
        page.goto(f"/?run={source.id}")
        page.get_by_role("button", name="More commands").click()
        page.get_by_role("menuitem", name=re.compile("Warm start")).click()
        start_button.wait_for()
        durations.append(time_median(start_run, 1))
    yield Timing(sizes.WARM_START, "page", statistics.median(durations))

    masked = client.start(**workload.list_training_settings()[sizes.MASKS]).wait()
    page.goto(f"/?run={masked.id}")

    def play_episode() -> None:
        play_button.click()
        wait_for_text(page, "[class*=action]", "masked")

    play_button = page.get_by_role("button", name="Play", exact=True)
    play_button.wait_for()
    yield Timing(
        f"Playback with {sizes.ACTION_COUNT} masked actions, to its first step",
        "page",
        time_median(play_episode, 1),
    )
    seconds = time_text(page, f"/?view=inspect&run={masked.id}", ".sample-details", "minibatch")
    yield Timing("Opening Inspect on that run", "page", seconds)


def time_retunes(workload: Workload, page: Page, client: Client) -> Iterator[Timing]:
    def enter_value(name: str, value: str) -> None:
        get_slider_input(page, name).fill(value)
        get_slider_input(page, name).press("Enter")

    def retune_environment() -> None:
        enter_value("'env_kwargs.gain'", gain := str(next(gains)))
        wait_for_text(page, ".retune-log", f"gain {gain}")

    def retune_script() -> None:
        enter_value("clip_range", f"0.{next(gains)}")
        clip_ranges.get(timeout=TIMEOUT_SECONDS)

    run, gains = client.start(pace=2, **workload.get_retune_settings()), count(3)
    page.goto(f"/?run={run.id}")
    wait_for_text(page, "[data-setting='env_kwargs.gain']")
    yield Timing(sizes.ENV_RETUNE, "page", time_median(retune_environment))
    run.stop()
    with fixtures.start_script(workload) as (run_id, clip_ranges):
        wait_until(lambda: any(each.id == run_id for each in client.runs()))
        wait_until(lambda: client.run(run_id).state.update > sizes.RECORD_COUNT * workload.scale)
        page.goto(f"/?run={run_id}")
        wait_for_chart(page, "Probability ratios")
        yield Timing(sizes.ATTACHED_RETUNE, "page", time_median(retune_script))


def time_health(workload: Workload, page: Page, client: Client) -> Iterator[Timing]:
    def try_remedy() -> None:
        try_button.click()
        wait_for_text(page, ".trial:not([data-outcome=unfinished])")

    url = f"/?run={client.run('long').id}"
    seconds = time_text(page, url, "[aria-label=Health] :is(li, p:not(:empty))")
    yield Timing(sizes.HEALTH, "page", seconds)
    budget = 512 * sizes.TRIAL_UPDATES * workload.scale
    run = client.start("CartPole-v1", total_timesteps=budget, **UNSTABLE_SETTINGS).wait()
    page.goto(f"/?run={run.id}")
    try_button = page.get_by_role("button", name="Try it").first
    try_button.wait_for()
    feature = f"**Try it** on {sizes.TRIAL_UPDATES} updates, to its result"
    yield Timing(feature, "page", time_median(try_remedy, 1))


def time_embedding(workload: Workload, page: Page, client: Client) -> Iterator[Timing]:
    def load_embedded_page() -> None:
        page.goto(client.show(*runs).url, wait_until="commit")
        wait_for_chart(page, "Episode return", "data.length")

    runs = client.runs()[: 2 * workload.scale]
    yield Timing(sizes.SHOW, "page", time_median(load_embedded_page))
    [run] = client.import_logs(fixtures.write_event_files(workload))
    seconds = time_chart(page, f"/?run={run.id}", "Episode return")
    yield Timing("Opening a run imported from those points", "page", seconds)


def time_code_diff(workload: Workload, page: Page, server: Server) -> Iterator[Timing]:
    """Edits an imported file, so the server replaces its workers."""
    train = partial(server.api.train_run, 1, env="Edited-v0")
    original = train()
    fixtures.write_source_file(workload, version=2)
    seconds = time_text(page, f"/?view=compare&runs={original},{train()}", ".code-diff .added")
    yield Timing(f"Opening Compare on a diff of {sizes.SOURCE_LINES:,} lines", "page", seconds)
