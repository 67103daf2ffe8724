import re

import pytest
from playwright.sync_api import expect

from tests.browser.controls import get_slider
from tests.support.charts import wait_for_chart, wait_for_chart_at

RATIOS = "Probability ratios"
MARKUP = '<img src=x onerror=alert(1)><a href="/x">&amp;</a>'


@pytest.mark.slow
def test_the_empty_page_starts_the_demo_and_recovers_from_a_restart(
    private_server, open_page, page_errors, assert_accessible
):
    page_errors.allow("ERR_CONNECTION", "ERR_EMPTY_RESPONSE", "WebSocket connection")
    server = private_server()
    page = open_page(server)
    page.goto("/")
    demo = page.get_by_role("button", name="Start the demo")
    expect(demo).to_be_visible()
    assert_accessible(page)
    demo.click()
    wait_for_chart(page, RATIOS, "layout.meta.update >= 2")
    for label in (RATIOS, "Episode return", "Clip fraction", "Advantages"):
        expect(page.get_by_role("region", name=label)).to_be_in_viewport(ratio=1)
    expect(get_slider(page, "clip_range")).to_be_in_viewport()

    server.kill()
    banner = page.get_by_text("The server is not responding")
    expect(banner).to_be_visible()
    pace = page.get_by_label("Pace")
    initial_pace = pace.input_value()
    pace.select_option(label="Unthrottled")
    get_slider(page, "clip_range").press("ArrowLeft")
    error = page.get_by_text("The server cannot be reached")
    expect(error).to_be_visible()
    server.start()
    expect(banner).to_be_hidden()
    expect(error).to_be_hidden()
    expect(pace).to_have_value(initial_pace)
    [run] = server.api.request_json("GET", "/api/runs")
    page.get_by_role("button", name="Resume all").click()
    later = f"layout.meta.update > {run['update'] + 1}"
    wait_for_chart(page, RATIOS, later)
    updates = wait_for_chart(page, "Clip fraction", later)["data"][0]["customdata"]
    assert updates == list(range(1, len(updates) + 1))


@pytest.mark.slow
def test_names_tags_notes_and_errors_stay_text(page, api):
    run = api.start_run(env="Walk-v0", env_kwargs={"fault": "raise"})
    api.wait_for_run(run, "failed")
    page.goto(f"/?run={run}")
    page.get_by_role("button", name="Edit name, tags and notes").click()
    for label in ("Name", "Tags", "Notes"):
        page.get_by_label(label, exact=True).fill(MARKUP)
    page.get_by_role("button", name="Save", exact=True).click()

    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.locator(".run-header").get_by_text(MARKUP, exact=True)).to_have_count(3)
    expect(page.locator(".run-list").get_by_text(MARKUP, exact=True)).to_be_visible()
    page.get_by_text("Traceback", exact=True).click()
    expect(page.locator(".run-notices pre")).to_contain_text("the walker <b>tripped</b>")
    expect(page.locator("img[src=x], a[href='/x'], .run-notices b")).to_have_count(0)


def test_the_list_searches_filters_and_deletes_only_after_confirmation(page, api):
    first, second, kept = (api.train_run(1, name=f"Bulk {name}") for name in ("a", "b", "kept"))
    page.goto(f"/?run={kept}")
    rows = page.locator(".run-row")
    page.get_by_label("Search runs").fill("bulk")
    expect(rows).to_contain_text(["Bulk kept", "Bulk b", "Bulk a"])
    page.get_by_label("Select all listed runs").check()
    page.get_by_label("Select Bulk kept").uncheck()

    def run_bulk_action(name):
        page.get_by_role("button", name="Act on the selected runs").click()
        page.get_by_role("menuitem", name=name).click()

    run_bulk_action("Tag…")
    page.get_by_label("Tags to add").fill("obsolete, old")
    page.keyboard.press("Enter")
    page.get_by_label("Filter runs").select_option("Tag:obsolete")
    expect(rows).to_have_count(2)

    run_bulk_action("Delete")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert api.get_run(first)["tags"] == ["obsolete", "old"]
    run_bulk_action("Delete")
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.get_by_text("No run matches")).to_be_visible()
    assert {run["id"] for run in api.request_json("GET", "/api/runs")} & {first, second, kept} == {
        kept
    }


def test_the_back_button_returns_to_the_last_run(page, api):
    one, other = api.train_run(2, name="Here"), api.train_run(3, name="There")
    page.goto(f"/?run={one}&at=1")
    page.get_by_role("link", name=re.compile("^There")).click()
    expect(page).to_have_url(re.compile(f"run={other}$"))
    wait_for_chart_at(page, RATIOS, 3)
    page.go_back()
    wait_for_chart_at(page, RATIOS, 1)
    expect(page.get_by_role("heading", level=1)).to_have_text("Here")


@pytest.mark.slow
def test_live_is_accessible_in_both_themes_and_fits_half_the_width(page, api, assert_accessible):
    run = api.start_run(pace=0.01, journal=[{"from_update": 1, "changes": {"clip_range": 0.1}}])
    page.goto(f"/?run={run}&runs={run}")
    light = wait_for_chart_at(page, "Approximate KL", 1)["layout"]["template"]["layout"][
        "paper_bgcolor"
    ]
    assert_accessible(page)
    page.get_by_role("button", name="Switch between light and dark").click()
    wait_for_chart(page, RATIOS, f"layout.template.layout.paper_bgcolor !== '{light}'")
    assert_accessible(page)

    page.set_viewport_size({"width": 720, "height": 900})
    expect(page.get_by_role("region", name=RATIOS)).to_be_in_viewport(ratio=1)
    expect(get_slider(page, "clip_range")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="More commands")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Runs", exact=True).click()
    expect(page.get_by_role("button", name="New run")).to_be_focused()
