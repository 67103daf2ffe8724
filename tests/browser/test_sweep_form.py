import re

import pytest
from playwright.sync_api import expect

from tests.browser.controls import get_setting_input
from tests.support.server import TINY_SETTINGS


@pytest.mark.slow
def test_a_sweep_is_counted_validated_started_and_controlled(
    page, api, page_errors, assert_accessible
):
    page_errors.allow("422")
    page.goto("/?view=compare")
    page.get_by_role("button", name="Start a sweep").click()
    page.get_by_label("Values").fill("10,240 20,480")
    expect(page.get_by_role("dialog").get_by_text("comma within a number")).to_be_visible()
    expect(page.get_by_role("dialog")).not_to_contain_text("combinations")
    page.get_by_label("Values").fill("0.1, 20")
    page.get_by_role("button", name="Vary another setting").click()
    page.get_by_label("Setting", exact=True).last.select_option("net_arch")
    page.get_by_label("Values").last.fill("[8, 8], [4]")
    page.get_by_label("Seeds", exact=True).fill("2")
    page.get_by_label("Sweep name").fill("<b>mine</b>")
    get_setting_input(page, "total_timesteps").fill("1e9")
    before = len(api.request_json("GET", "/api/runs"))
    page.get_by_role("button", name="Start 8 runs").click()
    expect(page.get_by_label("Values").first).to_have_accessible_description(
        re.compile(r"clip_range .*from 0.0001 to 10.*20")
    )
    assert len(api.request_json("GET", "/api/runs")) == before
    assert_accessible(page)

    for typed in ("0,01", "0,5"):
        page.get_by_label("Values").first.fill(typed)
        with page.expect_response("**/api/sweeps") as response:
            page.get_by_role("dialog").get_by_role("button", name="Start").click()
        assert response.value.json()["problems"][0]["code"] == "ambiguous_comma"
        expect(page.get_by_role("dialog")).to_contain_text("Write decimals with a point")

    page.get_by_label("Values").first.fill("0.1")
    page.get_by_role("button", name="Start 4 runs").click()
    expect(page.get_by_role("list", name="Curves").get_by_role("listitem")).to_have_count(2)
    expect(page.get_by_role("list", name="Curves")).to_contain_text("net_arch [8, 8]")
    sweep = page.get_by_role("list", name="Sweeps").get_by_role("listitem").first
    expect(sweep).to_contain_text("<b>mine</b>")
    expect(sweep).to_contain_text("left")
    sweep.get_by_role("button", name="Pause sweep").click()
    expect(sweep).to_contain_text("0 of 4 finished · paused")
    sweep.get_by_role("button", name="Resume sweep").click()
    expect(sweep).to_contain_text("left")
    sweep.get_by_role("button", name="Stop sweep").click()
    page.get_by_role("button", name="Stop the sweep").click()
    expect(sweep).to_contain_text("4 stopped")


@pytest.mark.slow
def test_a_sweep_from_a_past_update_is_compared_once_seeds_are_added(page, api):
    parent = api.train_run(6)
    page.goto(f"/?run={parent}&at=3")
    page.get_by_role("button", name="More commands").click()
    page.get_by_role("menuitem", name="Sweep from").click()
    expect(get_setting_input(page, "total_timesteps")).to_have_value(
        str(6 * TINY_SETTINGS["n_steps"])
    )
    page.get_by_label("Values").fill("0.1 0.3")
    page.get_by_label("Seeds", exact=True).fill("2")
    page.get_by_role("button", name="Start 4 runs").click()

    verdict = page.get_by_role("region", name="Pairwise comparison")
    expect(verdict).to_contain_text("Too few seeds: 2 against 2")
    verdict.get_by_role("button", name="Add 6 seeds").click()
    expect(verdict).to_contain_text("This holds from update 4 of their shared past.")
    expect(page.get_by_role("list", name="Curves").get_by_text("5 seeds")).to_have_count(2)
