import re

import pytest
from playwright.sync_api import expect

from tests.support.server import TINY_SETTINGS, Server
from tests.support.synthetic import add_synthetic_run, open_store

RUN_COUNT = 600
MARKUP = "<b>x</b>, 'y'"


@pytest.fixture(scope="module")
def table_server(tmp_path_factory):
    """Run N has a return of N, and a group is three consecutive runs."""
    data_directory = tmp_path_factory.mktemp("table") / "data"
    with open_store(data_directory) as store, store.transaction():
        for index in range(RUN_COUNT):
            fields = {"name": f"run {index}", "project": MARKUP if index < 6 else "large"}
            scalars = {"success_rate": [index / RUN_COUNT], MARKUP: [-index]}
            add_synthetic_run(
                store, [index], fields, scalars, seed=index % 3, n_envs=1, vf_coef=index // 3 / 1000
            )
    server = Server(data_directory, imports=()).start()
    yield server
    server.stop()


def get_names(page):
    return page.locator(".run-grid tbody .truncate")


def click_header(page, label):
    page.locator(".run-grid thead").get_by_role("button", name=label).click()


@pytest.mark.slow
def test_the_table_sorts_filters_and_groups_and_a_reload_keeps_that(
    table_server, open_page, page_errors, assert_accessible
):
    page = open_page(table_server)
    page.goto("/?view=runs")
    expect(get_names(page).first).to_have_text("run 599")
    assert get_names(page).count() < 100
    assert page.locator(".run-row").count() < 100
    click_header(page, "Name")
    expect(get_names(page).nth(10)).to_have_text("run 10")
    page.locator(".run-grid tbody tr").first.press("End")
    expect(page.locator(".run-grid tr:focus")).to_contain_text("run 599")

    page_errors.allow("422")
    page.get_by_label("Filter the table").fill("sucess_rate > 0.99")
    expect(page.get_by_text("Did you mean success_rate?")).to_be_visible()
    page.get_by_label("Filter the table").fill("success_rate > 0.99")
    expect(get_names(page)).to_have_text([f"run {index}" for index in range(595, 600)])
    page.get_by_role("button", name="Columns").click()
    page.get_by_role("dialog", name="Columns").get_by_label(MARKUP).check()
    page.get_by_role("dialog", name="Columns").get_by_label("Created").uncheck()
    page.keyboard.press("Escape")
    page.get_by_label("Group seeds").check()
    expect(get_names(page)).to_have_text(["vf_coef 0.198", "vf_coef 0.199"])
    click_header(page, "episode_return")
    page.wait_for_url(re.compile("sort=-episode_return"))

    page.reload()
    expect(get_names(page)).to_have_text(["vf_coef 0.199", "vf_coef 0.198"])
    expect(page.locator(".run-grid thead")).to_contain_text(MARKUP)
    expect(page.locator(".run-grid thead")).not_to_contain_text("Created")
    expect(page.locator(".run-grid tbody tr").first).to_contain_text("596 to 600598")
    get_names(page).first.click()
    expect(get_names(page).nth(1)).to_have_text("run 599")
    page.locator(".run-grid tbody tr").nth(1).press("Enter")
    expect(page.get_by_role("region", name="Reproduce")).to_contain_text("--set vf_coef=0.199")
    assert_accessible(page)
    page.context.grant_permissions(["clipboard-read"])
    page.get_by_role("button", name="Copy command").click()
    run_id = page.locator(".run-panel dd").first.inner_text()
    reproduction = table_server.api.request_json("GET", f"/api/runs/{run_id}/reproduction")
    assert [page.evaluate("navigator.clipboard.readText()")] == reproduction["commands"]


@pytest.mark.slow
def test_a_selection_is_tagged_and_moved_between_projects(table_server, open_page):
    page = open_page(table_server)
    page.goto("/?view=runs")
    footer = page.locator(".run-table-footer")
    expect(footer).to_contain_text(f"{RUN_COUNT} runs")
    page.get_by_label("Select all runs in the table").check()
    page.wait_for_function(f"() => history.state?.length === {RUN_COUNT}")
    page.reload()
    expect(footer).to_contain_text(f"{RUN_COUNT} selected")

    page.get_by_label("Current project").select_option(MARKUP)
    expect(footer).to_contain_text("6 selected")
    expect(page.locator(".run-row")).to_have_count(6)
    grid = page.get_by_role("treegrid")
    grid.get_by_label("Select run 5").uncheck()
    grid.get_by_label("Select run 2").click(modifiers=["Shift"])
    for action, field, text in (
        ("Tag…", "Tags to add", "a b"),
        ("Move to project…", "Project", "new"),
    ):
        footer.get_by_role("button", name="Act on the selected runs").click()
        page.get_by_role("menuitem", name=action).click()
        page.get_by_role("dialog").get_by_label(field).fill(text)
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_have_count(0)
    expect(get_names(page)).to_have_count(4)
    page.get_by_label("Current project").select_option("")
    click_header(page, "Tags")
    grid.get_by_text("a b").first.click()
    expect(get_names(page)).to_have_text(["run 1", "run 0"])
    moved = table_server.api.request_json("GET", "/api/runs?project=new")
    assert [run["name"] for run in moved] == ["run 0", "run 1"]


@pytest.mark.slow
def test_an_ended_sweep_is_found_in_its_project(page, api):
    config = TINY_SETTINGS | {"total_timesteps": 32}
    for project in ("listed", "unlisted"):
        body = {"config": config, "vary": {"gamma": [0.5, 0.9]}, "seeds": 1, "project": project}
        api.request_json("POST", "/api/sweeps", body)
    page.goto("/?view=runs&project=listed&tab=sweeps")
    rows = page.get_by_role("table", name="Sweeps and searches").locator("tbody tr")
    expect(rows).to_contain_text(["2 of 2 finished"])
    expect(rows).to_have_count(1)
    rows.get_by_role("button", name="Show runs").click()
    expect(get_names(page)).to_have_text(["gamma 0.9 · seed 0", "gamma 0.5 · seed 0"])
    page.get_by_role("button", name="New run").click()
    expect(page.get_by_role("dialog").get_by_label("Project")).to_have_value("listed")
