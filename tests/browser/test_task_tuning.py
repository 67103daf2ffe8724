"""Environment arguments, the best update and warm starts, from the page."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.controls import get_setting_input
from tests.support.server import wait_until

pytestmark = pytest.mark.slow


def wait_for_child(api, parent_id):
    def find_child():
        runs = api.request_json("GET", "/api/runs")
        return next((run for run in runs if run["parent_id"] == parent_id), None)

    return wait_until(find_child, "a child run")


def test_sliders_retune_the_environment_and_keep_each_type(
    page, api, page_errors, assert_accessible
):
    page_errors.allow("422")
    run_id = api.start_run(env="Lever-v0", pace=5)
    page.goto(f"/?run={run_id}")
    page.get_by_role("slider", name="gain").press("End")
    count_input = page.get_by_label("repeat_count value")
    count_input.fill("3")
    count_input.press("Enter")
    wait_until(lambda: len(api.get_run(run_id)["current"]["env_kwargs"]) == 2)
    values = api.get_run(run_id)["current"]["env_kwargs"]
    assert (repr(values["gain"]), repr(values["repeat_count"])) == ("2.0", "3")
    expect(page.locator(".retune-log")).to_contain_text("gain 2")

    count_input.fill("1.5")
    count_input.press("Enter")
    expect(page.get_by_role("alert").filter(has_text="TypeError")).to_be_visible()
    assert api.get_run(run_id)["current"]["env_kwargs"] == values
    assert_accessible(page)

    page.get_by_role("button", name="Fork").first.click()
    page.get_by_label("After update").fill("0")
    expect(get_setting_input(page, "env_kwargs.gain")).to_have_value("1")
    get_setting_input(page, "env_kwargs.gain").fill("0.5")
    page.get_by_role("button", name="Fork and compare").click()
    assert wait_for_child(api, run_id)["journal"][0]["changes"] == {"env_kwargs": {"gain": 0.5}}


def test_the_form_lists_arguments_and_drops_a_presets_values(page, api, assert_accessible):
    page.goto("/")
    page.get_by_role("button", name="New run").click()
    expect(get_setting_input(page, "gae_lambda")).to_have_value("0.8")
    get_setting_input(page, "n_epochs").fill("3")
    get_setting_input(page, "env_kwargs.sutton_barto_reward").fill("True")
    expect(get_setting_input(page, "env_kwargs")).to_have_value('{"sutton_barto_reward":true}')

    get_setting_input(page, "env").fill("Pendulum-v1")
    expect(get_setting_input(page, "env_kwargs.g")).to_have_attribute("placeholder", "10")
    expected = {"gae_lambda": "0.95", "n_epochs": "3", "eval_freq": "10000", "env_kwargs": ""}
    assert {name: get_setting_input(page, name).input_value() for name in expected} == expected
    assert_accessible(page)


def test_the_best_update_is_shown_evaluated_and_warm_started_from(page, api):
    # Long episodes, so that the evaluation cannot end before it is cancelled.
    task = {"env": "Pendulum-v1", "env_kwargs": {"max_episode_steps": 2000}}
    run = api.get_run(api.train_run(12, eval_freq=32, n_eval_episodes=1, **task))
    best_update = run["best_update"]
    page.goto(f"/?run={run['id']}")
    page.get_by_role("radio", name="Best update").check()
    page.get_by_label("Episodes").fill("1000")
    page.get_by_role("button", name="Evaluate").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Evaluation cancelled.")).to_be_visible()
    page.get_by_label("Episodes").fill("2")
    page.get_by_role("button", name="Evaluate").click()
    expect(page.locator(".playback-evaluation")).to_contain_text(f"of update {best_update}.")

    page.get_by_role("button", name=f"Best {best_update}").click()
    page.get_by_role("button", name="More commands").click()
    page.get_by_role("menuitem", name=re.compile("Warm start")).click()
    page.get_by_role("button", name="Start", exact=True).click()
    expect(page.locator(".run-details")).to_contain_text(f"{run['name']}@{best_update}")
    assert wait_for_child(api, run["id"])["init_from"]["update"] == best_update
