import pytest
from playwright.sync_api import expect


@pytest.mark.slow
def test_a_past_policy_is_played_and_evaluated_only_on_request(page, api, assert_accessible):
    run_id = api.train_run(3)
    requested_routes = []
    page.on("request", lambda request: requested_routes.append(request.url.rpartition("/")[2]))
    page.goto(f"/?run={run_id}&at=2")
    panel = page.get_by_role("region", name="Policy playback")
    panel.get_by_label("Stochastic").check()
    assert not {"playback", "evaluate"} & set(requested_routes)

    expected = api.send_command(run_id, "evaluate", update=2, greedy=False)
    panel.get_by_role("button", name="Play", exact=True).click()
    expect(panel).to_contain_text("Update 2, stochastic, seed 0")
    expect(panel).to_contain_text(f"Step {expected['lengths'][0]}: terminated")
    expect(panel.locator("img")).to_have_js_property("naturalWidth", 400)
    expect(panel.locator(".action-track")).to_have_count(2)
    expect(panel.get_by_text("Value estimate")).to_be_visible()
    panel.get_by_label("Step of the episode").press("Home")
    expect(panel).to_contain_text("Step 0: action")

    panel.get_by_role("button", name="Evaluate").click()
    expect(panel).to_contain_text(f"Mean return {expected['mean']:.4g}95% interval")
    assert_accessible(page)


def test_an_environment_that_cannot_render_still_shows_its_traces(page, api):
    page.goto(f"/?run={api.train_run(1, env='Walk-v0')}")
    panel = page.get_by_role("region", name="Policy playback")
    panel.get_by_role("button", name="Play", exact=True).click()
    expect(panel).to_contain_text("Walk-v0 renders no")
    expect(panel).to_contain_text("Step 10: terminated")
    expect(panel.get_by_text("Value estimate")).to_be_visible()
    expect(panel.locator("img")).to_be_hidden()


def test_an_invalid_episode_count_shows_its_range(page, api):
    page.goto(f"/?run={api.train_run(1)}")
    episodes = page.get_by_label("Episodes", exact=True)
    episodes.fill("2.5")
    page.get_by_role("button", name="Evaluate").click()
    expect(episodes).to_have_js_property(
        "validationMessage", "Enter a whole number from 1 to 1,000."
    )
    episodes.fill("2")
    page.get_by_role("button", name="Evaluate").click()
    expect(page.get_by_text("over 2 deterministic episodes")).to_be_visible()
