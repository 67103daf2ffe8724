"""Arranging charts, their colors, and painting them on a canvas."""

import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from pposcope.histograms import compute_histogram
from pposcope.records import RATIO_EDGES, Episodes, Histograms, Record
from tests.support.charts import get_area, get_bars, wait_for_chart
from tests.support.server import Server, wait_until
from tests.support.synthetic import add_synthetic_run, open_store

pytestmark = pytest.mark.slow

RETURN, RATIOS = "Episode return", "Probability ratios"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A server, and its run ids by project."""
    directory = tmp_path_factory.mktemp("chart-layout") / "data"
    scalars = {"value_loss": [0, 1, 10, 100], "entropy": [1] * 4, "info/height": [1, 2, 3, 4]}
    with open_store(directory) as store:
        runs = {
            project: [
                add_synthetic_run(store, [-500] * 4, {"project": project}, scalars, seed=seed)
                for seed in range(2)
            ]
            for project in ("live", "compare", "untouched")
        }
        runs["many"] = [
            add_synthetic_run(store, index + np.sin(np.arange(300)), seed=index)
            for index in range(40)
        ]
        runs["outlier"] = [add_synthetic_run(store, [1])]
        advantages = compute_histogram(np.append(np.random.default_rng(0).normal(size=999), 5000))
        histograms = Histograms([[1] * (len(RATIO_EDGES) - 1)], advantages, None)
        store.records.append(
            *runs["outlier"], [Record(2, 200, "", {}, Episodes([], []), histograms)]
        )
    server = Server(directory, imports=()).start()
    yield server, runs
    server.stop()


def select_menu_item(page, chart, item):
    card = page.get_by_role("region", name=chart, exact=True)
    card.get_by_role("button", name="Arrange").click()
    with page.expect_response("**/api/chart-layouts/*"):
        page.get_by_role("menuitem", name=item, exact=True).click()


def test_live_keeps_a_projects_layout(served, open_page, assert_accessible):
    server, runs = served
    page = open_page(server)
    page.goto(f"/?run={runs['live'][0]}")
    pinned = page.locator(".live-primary h2")
    expect(pinned).to_have_text([RATIOS, RETURN])
    select_menu_item(page, "Value loss", "Pin")
    select_menu_item(page, "Value loss", "Log axis")
    page.keyboard.press("Alt+ArrowLeft")
    page.keyboard.press("Alt+ArrowLeft")
    expect(pinned).to_have_text(["Value loss", RATIOS, RETURN])
    select_menu_item(page, RATIOS, "Hide")
    expect(page.get_by_role("region", name=RETURN).get_by_role("button").last).to_be_focused()
    page.get_by_role("heading", name="info/height").drag_to(page.get_by_role("region", name=RETURN))

    page.get_by_role("button", name="Add or arrange charts").click()
    page.get_by_label("Filter charts").fill("clip_r")
    assert_accessible(page)
    page.get_by_label("Pin: Clip range").check()
    expected = ["Value loss", "info/height", RETURN, "Clip range"]
    expect(pinned).to_have_text(expected)
    path = "/api/chart-layouts/live?project=live"
    wait_until(lambda: "metric:clip_range" in server.api.request_json("GET", path)["sections"])

    page = open_page(server)
    page.goto(f"/?run={runs['live'][1]}")
    expect(page.locator(".live-primary h2")).to_have_text(expected)
    expect(page.get_by_role("region", name=RATIOS)).to_have_count(0)
    figure = wait_for_chart(page, "Value loss")
    assert figure["layout"]["yaxis"]["type"] == "log"
    assert figure["data"][0]["y"] == [None, 1, 10, 100]
    expect(page.get_by_role("region", name="Value loss")).to_contain_text("≤ 0 are omitted")
    assert wait_for_chart(page, "Clip range")["data"][0]["y"] == [0.2] * 4

    page.goto(f"/?run={runs['untouched'][0]}")
    expect(page.locator(".live-primary h2")).to_have_text([RATIOS, RETURN])


def test_compare_keeps_its_layout_until_it_is_reset(served, open_page):
    server, runs = served
    page = open_page(server)
    page.goto(f"/?view=compare&runs={','.join(runs['compare'])}")
    pinned = page.locator(".compare-primary h2")
    select_menu_item(page, "info/height", "Pin")
    select_menu_item(page, "info/height", "Log axis")
    select_menu_item(page, "info/height", "Move earlier")
    select_menu_item(page, "Clip fraction", "Unpin")
    page.reload()
    expect(pinned).to_have_text([RETURN, "info/height"])
    low, high = wait_for_chart(page, "info/height", "data.length")["layout"]["yaxis"]["range"]
    assert 0.5 < 10**low < 1 < 3 < 10**high < 5

    page.get_by_role("button", name="Add or arrange charts").click()
    page.get_by_role("button", name="Reset layout").click()
    expect(pinned).to_have_text([RETURN, "Clip fraction"])


def test_many_runs_have_distinct_colors_and_are_painted_as_plotly_draws_them(served, open_page):
    server, runs = served
    page = open_page(server)
    page.goto(f"/?view=compare&grouped=no&runs={','.join(runs['many'])}")
    painted = wait_for_chart(page, RETURN, "data.length")
    assert len({trace["line"]["color"] for trace in painted["data"] if trace["showlegend"]}) == 40
    chart = page.get_by_role("img", name=RETURN)
    expect(chart.locator("canvas")).to_be_visible()

    def capture_pixels():
        # Averaging blocks of pixels removes the differences in antialiasing.
        return np.array(Image.open(io.BytesIO(chart.screenshot())).convert("RGB").reduce(4), float)

    painted_pixels = capture_pixels()
    chart.hover(position={"x": 2, "y": 2})
    expect(chart.locator("canvas")).to_be_hidden()
    drawn = wait_for_chart(page, RETURN)
    for axis in ("xaxis", "yaxis"):
        assert painted["layout"][axis]["range"] == pytest.approx(drawn["layout"][axis]["range"])
    drawn_pixels = capture_pixels()
    assert np.abs(painted_pixels - drawn_pixels).mean() < 0.1 * (255 - drawn_pixels).mean()
    chart.hover()
    expect(chart.locator(".hovertext")).to_be_visible()


def test_an_outlier_leaves_a_readable_histogram_in_both_views(served, open_page):
    server, runs = served
    page = open_page(server)
    [run_id] = runs["outlier"]
    name = server.api.get_run(run_id)["name"]
    for query, label in (("run", "Advantages"), ("view=compare&runs", f"Advantages: {name}")):
        page.goto(f"/?{query}={run_id}")
        chart = page.get_by_role("img", name=label)
        chart.scroll_into_view_if_needed()
        [bars] = wait_for_chart(page, label)["data"]
        assert np.count_nonzero(get_bars(bars)[2]) > 35
        assert get_area(bars) == pytest.approx(0.999)
        chart.hover()
        expect(chart).to_contain_text("1 outlier, at 5,000")


def test_a_constant_return_is_flat_in_compare(served, open_page):
    server, runs = served
    page = open_page(server)
    for grouped in ("yes", "no"):
        page.goto(f"/?view=compare&grouped={grouped}&runs={','.join(runs['untouched'])}")
        low, high = wait_for_chart(page, RETURN, "data.length")["layout"]["yaxis"]["range"]
        assert low <= -501 < -499 <= high
