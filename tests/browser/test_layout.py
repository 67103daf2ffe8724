"""Nothing overlaps or is cut off, on a small laptop or a phone."""

import pytest
from playwright.sync_api import expect

from tests.browser.layout import find_layout_faults
from tests.support.charts import wait_for_chart

SIZES = ({"width": 390, "height": 844}, {"width": 1280, "height": 720})


def assert_no_layout_faults(page):
    for size in SIZES:
        page.set_viewport_size(size)
        assert find_layout_faults(page) == [], size


def test_the_check_finds_overlapping_and_cut_text(page):
    page.set_content(
        """<p>first</p><p style="margin-top: -34px">second</p>
        <p style="width: 20px; overflow: hidden">truncated</p><input size=1 value=123456789>"""
    )
    assert find_layout_faults(page) == [
        "overlap: first | second",
        "cut: truncated",
        "cut: the value 123456789",
    ]


@pytest.mark.slow
def test_every_view_and_form_fits(page, api):
    run_id = api.train_run(1, n_steps=512, batch_size=2, n_epochs=1, learning_rate=0.00025)
    page.goto(f"/?run={run_id}")
    wait_for_chart(page, "Probability ratios")
    assert_no_layout_faults(page)
    for name in ("New run", "Sweep", "Fork"):
        page.get_by_role("button", name=name, exact=True).click()
        expect(page.locator("dialog .setting:visible").first).to_be_visible()
        assert_no_layout_faults(page)
        page.get_by_role("button", name="Cancel").click()
    for query in (f"inspect&run={run_id}&minibatch=255", f"compare&runs={run_id}", "learn"):
        page.goto(f"/?view={query}")
        expect(page.get_by_role("table").first).to_be_visible()
        assert_no_layout_faults(page)


@pytest.mark.slow
def test_health_stays_in_view_below_many_sliders(page, api):
    page.set_viewport_size(SIZES[1])
    page.goto(f"/?run={api.train_run(1)}")
    page.get_by_text("More settings").click()
    expect(page.get_by_role("heading", name="Health")).to_be_in_viewport(ratio=1)


def test_the_lessons_formulas_fit_a_phone(page):
    page.set_viewport_size(SIZES[0])
    page.goto("/?view=learn")
    formulas = page.locator(".lesson-formulas")
    expect(formulas.first).to_be_visible()
    for formula in formulas.all():
        column = formula.locator("xpath=..").bounding_box()
        for part in formula.locator("math").all():
            assert part.bounding_box()["width"] <= column["width"], part.text_content()


def test_chart_labels_fit_with_a_wide_clip_range_and_long_tick_labels(page, api):
    run_id = api.train_run(3, clip_range=1, learning_rate=0.00125)
    page.goto(f"/?run={run_id}")
    chart = page.get_by_role("img", name="Probability ratios")
    label = chart.locator(".annotation-text", has_text="1 + 1").bounding_box()
    chart_box = chart.bounding_box()
    assert label["x"] + label["width"] <= chart_box["x"] + chart_box["width"]

    chart = page.get_by_role("img", name="Learning rate")
    chart.scroll_into_view_if_needed()
    title = chart.locator(".ytitle").bounding_box()
    assert wait_for_chart(page, "Learning rate")["layout"]["yaxis"]["range"][0] > 0
    for tick in chart.locator(".ytick text").all():
        assert tick.bounding_box()["x"] >= title["x"] + title["width"]


def test_a_constant_zero_rate_has_no_negative_axis_and_no_log_ticks(page, api):
    page.goto(f"/?view=compare&runs={api.train_run(3, learning_rate=1e-6)}")
    assert wait_for_chart(page, "Clip fraction")["layout"]["yaxis"]["range"] == [0, 1]
    card = page.get_by_role("region", name="Clip fraction")
    for item, axis_type in (("Log axis", "log"), ("Linear axis", "linear")):
        card.get_by_role("button", name="Arrange").click()
        page.get_by_role("menuitem", name=item).click()
        wait_for_chart(page, "Clip fraction", f"layout.yaxis.type === '{axis_type}'")
        assert bool(card.locator(".ytick").count()) == (axis_type == "linear")


def test_retune_labels_that_would_overlap_show_only_the_latest(page, api):
    journal = [{"from_update": n, "changes": {"n_epochs": n}} for n in (5, 11)]
    page.goto(f"/?run={api.train_run(20, journal=journal)}")
    figure = wait_for_chart(page, "Episode return", "layout.meta.update === 20")
    assert [label["text"] for label in figure["layout"]["annotations"]] == ["n_epochs 11"]
