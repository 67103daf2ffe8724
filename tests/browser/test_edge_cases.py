"""Races, stale state and degenerate data."""

import re
import signal

import pytest
from playwright.sync_api import expect

from tests.browser.controls import get_setting_input, get_slider, get_slider_input
from tests.support.charts import wait_for_chart, wait_for_chart_at
from tests.support.server import wait_until

RATIOS = "Probability ratios"


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def start_paused_run(api, **settings):
    run_id = api.start_run(pace=10, **settings)
    api.wait_for_run(run_id, update=1)
    api.send_command(run_id, "pause")
    return api.wait_for_run(run_id, "paused")


@pytest.mark.slow
def test_a_focused_input_is_not_rewritten_by_its_schedule(page, api):
    run_id = api.start_run(2000, pace=5, clip_range="lin_0.2")
    page.goto(f"/?run={run_id}")
    text_input = get_slider_input(page, "clip_range")
    text_input.select_text()
    update = api.get_run(run_id)["update"]
    wait_for_chart(page, RATIOS, f"layout.meta.update > {update + 14}")
    page.keyboard.type("1\n")
    assert wait_until(lambda: api.get_run(run_id)["journal"])[0]["changes"] == {"clip_range": 1}


def test_a_double_click_resets_the_zoom_and_only_a_single_click_seeks(page, api):
    run_id = api.train_run(8)
    page.goto(f"/?run={run_id}&x=update&zoom=2,6")
    wait_for_chart_at(page, "Clip fraction", 8)
    chart = page.get_by_role("img", name="Clip fraction")
    chart.hover()
    expect(chart.locator(".hovertext").first).to_be_visible()
    chart.dblclick(delay=20)
    expect(page).not_to_have_url(re.compile("zoom="))
    page.wait_for_timeout(1000)  # A click takes effect after the double-click interval.
    assert "at=" not in page.url
    chart.click(position={"x": 120, "y": 40}, delay=200)
    expect(page).to_have_url(re.compile("at="))


def test_a_step_uses_a_slider_value_that_is_still_debounced(page, api):
    run = start_paused_run(api)
    page.goto(f"/?run={run['id']}")
    slider = get_slider(page, "clip_range")
    slider.evaluate("""slider => {
        slider.valueAsNumber -= 1;
        slider.dispatchEvent(new Event("input"));
        document.querySelector(".run-commands .icon-step").parentElement.click();
    }""")
    api.wait_for_run(run["id"], "paused", update=run["update"] + 1)
    assert api.get_records(run["id"])[-1]["scalars"]["clip_range"] == 0.18


def test_more_steps_resumes_a_paused_run(page, api):
    run = start_paused_run(api)
    page.goto(f"/?run={run['id']}")
    click_button(page, "More commands")
    page.get_by_role("menuitem", name="More steps").click()
    click_button(page, "Continue training")
    api.wait_for_run(run["id"], "running", update=run["update"] + 1)


def test_more_steps_shows_and_changes_the_final_value_of_a_schedule(page, api):
    run_id = api.train_run(4, learning_rate="lin_0.004")
    page.goto(f"/?run={run_id}")
    click_button(page, "More steps")
    expect(get_setting_input(page, "learning_rate")).to_have_value("0.001")
    get_setting_input(page, "learning_rate").fill("0.002")
    page.get_by_label("Steps to add").fill("64")
    click_button(page, "Continue training")
    api.wait_for_run(run_id, "finished", update=6)
    rates = [record["scalars"]["learning_rate"] for record in api.get_records(run_id)]
    assert rates[3:] == [0.001, 0.002, 0.002]


@pytest.mark.slow
def test_more_steps_resumes_a_failed_run(page, api):
    run_id = api.start_run(env="Walk-v0", env_kwargs={"fault": "raise", "after": 40})
    api.wait_for_run(run_id, "failed")
    page.goto(f"/?run={run_id}")
    click_button(page, "More commands")
    page.get_by_role("menuitem", name="More steps").click()
    with page.expect_response("**/resume*") as response:
        click_button(page, "Continue training")
    assert response.value.json()["status"] in ("queued", "running")


@pytest.mark.slow
def test_a_fork_at_the_last_update_of_a_finished_run_gets_more_steps(page, api):
    parent_id = api.train_run(2)
    page.goto(f"/?run={parent_id}")
    click_button(page, "Fork")
    expect(get_setting_input(page, "total_timesteps")).to_have_value("128")
    expect(page.get_by_role("dialog")).to_contain_text("The parent used up its 64 steps")
    get_setting_input(page, "gamma").fill("0.5")
    get_setting_input(page, "total_timesteps").fill("64")
    click_button(page, "Fork and compare")
    expect(page.get_by_role("dialog")).to_contain_text("Must be more than the 64 steps")
    get_setting_input(page, "total_timesteps").fill("128")
    click_button(page, "Fork and compare")
    expect(
        page.get_by_role("table", name="Results").get_by_text("1 of 1", exact=True)
    ).to_have_count(2)
    forks = [run for run in api.request_json("GET", "/api/runs") if run["parent_id"] == parent_id]
    assert [(run["update"], run["current"]["gamma"]) for run in forks] == [(4, 0.5), (4, 0.99)]


def test_cancel_discards_a_pending_run_and_a_file_can_be_chosen_twice(page, api):
    page.goto("/")
    click_button(page, "New run")
    file = {"name": "settings.yaml", "mimeType": "text/yaml", "buffer": b"gamma: 0.5"}
    for _ in range(2):
        get_setting_input(page, "gamma").fill("0.9")
        page.locator("[type=file]").set_input_files(file)
        expect(get_setting_input(page, "gamma")).to_have_value("0.5")
        expect(page.locator("[type=file]")).to_have_value("")

    run_count, pending_routes = len(api.request_json("GET", "/api/runs")), []
    page.route("**/api/runs", lambda route: pending_routes.append(route))
    click_button(page, "Start")
    click_button(page, "Cancel")
    expect(page.locator("dialog")).to_have_count(0)
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        pending_routes[0].continue_()
    assert len(api.request_json("GET", "/api/runs")) == run_count


@pytest.mark.slow
def test_a_suspended_server_is_reported_until_it_continues(page, server):
    page.goto("/?view=compare")
    expect(page.get_by_role("button", name="New run")).to_be_visible()
    banner = page.get_by_text("The server is not responding")
    server.process.send_signal(signal.SIGSTOP)
    try:
        expect(banner).to_be_visible()
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(banner).to_be_hidden()


def test_links_to_a_deleted_run_and_to_update_zero(page, api):
    run_id, deleted_id = api.train_run(2), api.train_run(1)
    api.request_json("DELETE", f"/api/runs/{deleted_id}")
    page.goto(f"/?run={deleted_id}")
    expect(page.get_by_text(f"Run '{deleted_id}' does not exist")).to_be_visible()
    page.goto(f"/?run={run_id}&at=0")
    expect(page.get_by_role("region", name=RATIOS)).to_contain_text("initial policy")


def test_bulk_delete_skips_hidden_runs_and_tolerates_deleted_ones(page, api, page_errors):
    page_errors.allow("404")
    run_ids = [api.train_run(1, name=name) for name in ("Listed a", "Listed b", "Hidden")]
    page.goto(f"/?view=learn&runs={','.join(run_ids)}")
    page.get_by_label("Search runs").fill("listed")
    click_button(page, "Act on the selected runs")
    page.get_by_role("menuitem", name="Delete").click()
    api.request_json("DELETE", f"/api/runs/{run_ids[0]}")
    click_button(page, "Delete")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert {run["id"] for run in api.request_json("GET", "/api/runs")} & {*run_ids} == {run_ids[2]}


def test_a_rename_keeps_concurrent_edits_and_a_past_policy_is_exported(page, api):
    run_id = api.train_run(3)
    page.goto(f"/?run={run_id}&at=1")
    click_button(page, "Edit name, tags and notes")
    api.request_json("PATCH", f"/api/runs/{run_id}", {"tags": ["new"], "notes": "Edited"})
    page.get_by_label("Name", exact=True).fill("Renamed")
    click_button(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("Renamed")
    assert api.get_run(run_id).items() >= {"tags": ["new"], "notes": "Edited"}.items()

    click_button(page, "Export")
    with page.expect_download() as download:
        page.get_by_role("menuitem", name="Policy at update 1").click()
    past, latest = (api.get(f"/api/export?format=policy&run={run_id}&update={n}") for n in (1, 3))
    assert download.value.path().read_bytes() == past.content != latest.content


def test_threshold_and_zoom_reset_when_another_task_is_selected(page, api):
    run_id = api.train_run(2)
    api.train_run(2, env="Walk-v0", name="Other task")
    page.goto(f"/?view=compare&runs={run_id}&threshold=150&zoom=1,50")
    threshold = page.get_by_label("Threshold", exact=True)
    expect(threshold).to_have_value("150")
    page.get_by_label("Select Other task").check()
    expect(threshold).to_have_value("")
    expect(page).not_to_have_url(re.compile("zoom|threshold"))


def test_a_rejected_fork_keeps_its_edits(page, api, page_errors):
    page_errors.allow("422")
    parent = api.train_run(3)
    page.goto(f"/?run={parent}")
    click_button(page, "Fork")
    get_setting_input(page, "gamma").fill("0.5")
    page.get_by_label("After update").fill("99")
    click_button(page, "Fork and compare")
    expect(page.locator(".dialog-error")).to_contain_text("from 0 to 3")
    page.get_by_label("After update").fill("1")
    click_button(page, "Fork and compare")
    page.wait_for_url("**/?view=compare*")
    (fork,) = (run for run in api.request_json("GET", "/api/runs") if run["parent_id"] == parent)
    assert fork["journal"] == [{"from_update": 2, "changes": {"gamma": 0.5}}]


def test_a_constant_return_is_a_flat_line(page, api):
    run_id = api.train_run(12, env="MountainCar-v0", n_steps=200, batch_size=200, n_epochs=1)
    page.goto(f"/?run={run_id}")
    low, high = wait_for_chart_at(page, "Episode return", 12)["layout"]["yaxis"]["range"]
    assert low <= -201 < -199 <= high


def test_a_scheduled_value_is_shown_without_rounding_noise(page, api):
    run_id = api.train_run(5, clip_range="lin_0.0016")
    page.goto(f"/?view=inspect&run={run_id}&at=5")
    expect(get_slider_input(page, "clip_range")).to_have_value("3.2e-4")

    text = page.get_by_text(re.compile(r"^= \(.+\) / \d")).first.inner_text().replace("\u2212", "-")
    advantage, mean, std = map(float, re.findall(r"-?[\d.]+(?:e-?\d+)?", text))
    assert (
        f"= {(advantage - mean) / std:.3f}".replace("-", "\u2212")
        in page.locator(".view").inner_text()
    )


def test_the_worked_example_handles_one_sample_and_survives_navigation(page):
    page.goto("/?view=learn&section=example")
    expect(page.get_by_role("row", name="Unclipped surrogate")).to_contain_text("learning_rate")
    click_button(page, "Remove t = 2")
    click_button(page, "Remove t = 1")
    page.get_by_label("Custom", exact=True).check()
    page.get_by_label("Reward R at t = 0").fill("7")
    expect(page.locator(".step.skipped")).to_contain_text("one sample is not normalized")
    page.get_by_role("link", name="Compare").click()
    page.wait_for_url("**/?view=compare*")
    page.go_back()
    expect(page.get_by_label("Reward R at t = 0")).to_have_value("7")
