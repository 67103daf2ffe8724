import re

import pytest
from playwright.sync_api import expect

from tests.browser.controls import get_slider_input


def get_title(page):
    return page.locator(".inspect-toolbar h2")


@pytest.mark.slow
def test_a_past_update_is_explored_and_forked(page, api, assert_accessible):
    run_id = api.train_run(5, n_steps=64, n_epochs=4, learning_rate=0.03)
    page.goto(f"/?view=inspect&run={run_id}&at=3")
    expect(get_title(page)).to_have_text("Update 3")
    view = api.request_json(
        "GET", f"/api/runs/{run_id}/inspect?update=3&sort=ratio&descending=true"
    )
    values, steps, top = page.locator(".inspect-values dd"), view["steps"], view["sample"]["row"]
    expect(values.first).to_have_text(f"{steps['objective']:.5f}".replace("-", "\N{MINUS SIGN}"))
    assert steps["objective"] == pytest.approx(view["optimizer_objective"], abs=1e-5)
    expect(values.nth(2)).to_have_text(
        f"{api.get_records(run_id)[2]['scalars']['clip_fraction']:.1%}"
    )
    plot = page.get_by_role("img", name="Ratio against advantage")
    counts = [steps["zero_gradient_above"], steps["zero_gradient_below"]]
    expect(plot.locator(".annotation")).to_have_text([f"{n} with zero gradient" for n in counts])

    # The highest point of the plot is the sample with the largest ratio.
    points = plot.locator(".scatterlayer .point").evaluate_all(
        "points => points.map(point => point.getBoundingClientRect().toJSON())"
    )
    dot = min(points, key=lambda box: box["y"])
    page.mouse.click(dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2, delay=50)
    expect(page.locator(".step-result").nth(3)).to_have_text(f"{top['ratio']:.3f}")
    expect(page.locator(".sample-details")).to_contain_text(f"step {view['sample']['step']} in")

    page.get_by_role("button", name="Ratio r").click()
    rows = page.locator(".sample-table tbody button")
    expect(rows).to_have_text([f"#{row['index']}" for row in steps["rows"][:25]])
    rows.first.press("ArrowDown")
    expect(rows.nth(1)).to_have_attribute("aria-pressed", "true")
    expect(rows.nth(1)).to_be_focused()
    page.get_by_role("button", name="Next page").click()
    expect(rows.first).to_have_text(f"#{steps['rows'][25]['index']}")
    page.get_by_role("button", name="Next minibatch").click()
    expect(page.locator(".step").last).to_contain_text("32 samples")

    get_slider_input(page, "clip_range").fill("5")
    page.keyboard.press("Enter")
    expect(values.nth(2)).to_have_text("0.0%")
    assert_accessible(page)

    page.get_by_role("button", name="Fork with these").click()
    page.get_by_role("dialog").get_by_role("button", name="Fork and compare").click()
    page.wait_for_url("**/?view=compare*")
    (fork,) = (run for run in api.request_json("GET", "/api/runs") if run["parent_id"] == run_id)
    assert fork["forked_at"] == 2
    assert fork["journal"] == [{"from_update": 3, "changes": {"clip_range": 5}}]


@pytest.mark.slow
def test_the_update_is_pinned_while_the_run_trains_and_follows_steps(page, api):
    run_id = api.start_run(pace=10, estimator="trajectory", objective="log_prob")
    page.goto(f"/?view=inspect&run={run_id}")
    expect(page.get_by_text(re.compile(r"\d+ newer updates"))).to_be_visible()
    pinned_update = int(get_title(page).inner_text().split()[1])
    expect(page.locator(".step.skipped")).to_have_count(2)
    expect(get_slider_input(page, "clip_range")).to_be_disabled()
    api.wait_for_run(run_id, update=api.get_run(run_id)["update"] + 5)
    api.send_command(run_id, "pause")
    last = api.wait_for_run(run_id, "paused")["update"]
    expect(page.get_by_text(f"{last - pinned_update} newer updates")).to_be_visible()
    expect(get_title(page)).to_have_text(f"Update {pinned_update}")

    page.get_by_role("button", name="Open the latest").click()
    expect(get_title(page)).to_have_text(f"Update {last}")
    api.send_command(run_id, "step")
    expect(get_title(page)).to_have_text(f"Update {last + 1}")


def test_an_inexact_run_offers_its_latest_update(page, page_errors, api):
    page_errors.allow("409")
    page.goto(f"/?view=inspect&run={api.train_run(3, env='NoisyWalk-v0')}&at=1")
    page.get_by_role("button", name="Open the latest update").click()
    expect(get_title(page)).to_have_text("Update 3")


@pytest.mark.slow
def test_a_fork_from_what_if_keeps_the_retune_that_began_with_its_update(page, api):
    run_id = api.train_run(3, journal=[{"from_update": 3, "changes": {"clip_range": 0.02}}])
    page.goto(f"/?view=inspect&run={run_id}&at=3&gamma=0.5")
    expect(get_title(page)).to_have_text("Update 3")
    page.get_by_role("button", name="Fork with these").click()
    page.get_by_role("button", name="Fork and compare").click()
    page.wait_for_url("**/?view=compare*")
    fork = next(run for run in api.request_json("GET", "/api/runs") if run["parent_id"] == run_id)
    assert fork["journal"] == [{"from_update": 3, "changes": {"clip_range": 0.02, "gamma": 0.5}}]


def test_a_link_to_update_zero_offers_the_latest_update(page, api):
    page.goto(f"/?view=inspect&run={api.train_run(2)}&at=0")
    expect(page.get_by_text("Update 0 is the initial policy")).to_be_visible()
    page.get_by_role("button", name="Open the latest update").click()
    expect(page.get_by_role("heading", name="Update 2")).to_be_visible()


def test_a_ratio_near_one_is_not_rounded_to_one(page, api):
    run_id = api.train_run(1, learning_rate=1e-4)
    page.goto(f"/?view=inspect&run={run_id}")
    ratio = api.request_json("GET", f"/api/runs/{run_id}/inspect")["sample"]["row"]["ratio"]
    assert 0 < abs(ratio - 1) < 5e-4
    expect(page.locator(".step-result").nth(3)).to_have_text(f"{ratio:.6f}")
