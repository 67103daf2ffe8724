"""Every form that can add steps shows the value that a schedule then holds."""

from playwright.sync_api import expect

from tests.browser.controls import get_setting_input

FINAL_RATE_TEXT = "After 3,200 steps, the schedule of learning_rate holds at 4e-5."


def open_command(page, name):
    page.get_by_role("button", name="More commands").click()
    page.get_by_role("menuitem", name=name).click()


def test_more_steps_on_an_unfinished_run_shows_the_final_value_and_keeps_the_schedule(page, api):
    run_id = api.start_run(100, pace=0.01, learning_rate="lin_0.004")
    page.goto(f"/?run={run_id}")
    open_command(page, "More steps")
    expect(page.get_by_role("dialog")).to_contain_text(FINAL_RATE_TEXT)
    expect(get_setting_input(page, "learning_rate")).to_have_value("")
    page.get_by_role("button", name="Continue training").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    (entry,) = api.get_run(run_id)["journal"]
    assert entry["changes"] == {"total_timesteps": 6400}


def test_forks_and_sweeps_show_the_final_value(page, api):
    run_id = api.start_run(100, pace=0.01, learning_rate="lin_0.004")
    api.wait_for_run(run_id, update=1)
    page.goto(f"/?run={run_id}")
    open_command(page, "Sweep from here")
    expect(page.get_by_role("dialog")).to_contain_text(FINAL_RATE_TEXT)
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Fork", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text(FINAL_RATE_TEXT)

    update_input = page.get_by_label("After update")
    update_input.fill("")
    page.get_by_role("button", name="Fork and compare").click()
    expect(update_input).to_have_js_property(
        "validationMessage", "Enter a whole number from 0 to 1."
    )
