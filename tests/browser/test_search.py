import re

import pytest
from playwright.sync_api import expect

from tests.browser.controls import get_setting_input


@pytest.mark.slow
def test_a_search_is_validated_started_and_shows_its_confirmed_result(
    page, api, page_errors, assert_accessible
):
    page_errors.allow("422")
    page.goto("/")
    page.get_by_role("button", name="Search", exact=True).click()
    page.get_by_label("Range or choices").fill("log:0:1e-2")
    page.get_by_role("button", name="Search another setting").click()
    page.get_by_label("Range or choices").last.fill("0.1, 0.3")
    page.get_by_role("spinbutton", name="Trials").fill("10")
    page.get_by_label("Confirmation seeds").fill("2")
    page.get_by_label("Search name").fill("<b>mine</b>")
    get_setting_input(page, "total_timesteps").fill("1024")
    page.get_by_role("button", name="Start search").click()
    expect(page.get_by_label("Range or choices").first).to_have_accessible_description(
        re.compile("learning_rate needs a positive LOW")
    )
    assert_accessible(page)
    page.get_by_label("Range or choices").first.fill("log:1e-4:1e-2")
    page.get_by_role("button", name="Start search").click()

    expect(page.get_by_role("heading", name="<b>mine</b>")).to_be_visible()
    result = page.get_by_role("region", name="Result on fresh seeds")
    expect(result).to_contain_text("Too few seeds")
    page.reload()
    expect(result.get_by_role("cell", name="2 of 2")).to_have_count(3)
    expect(page.get_by_role("table", name="Trials").get_by_role("link")).to_have_count(10)
    expect(page.get_by_label("Importance of learning_rate")).to_be_visible()
    parallel = page.get_by_role("img", name="Parallel coordinates")
    parallel.scroll_into_view_if_needed()
    expect(parallel.locator(".scatterlayer .trace")).to_have_count(10)
    assert_accessible(page)
    result.get_by_role("button", name="Compare these runs").click()
    expect(page.get_by_role("list", name="Curves").get_by_role("listitem")).to_have_count(3)
