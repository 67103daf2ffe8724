import math
import re

import pytest
from playwright.sync_api import expect

from tests.browser.controls import get_slider, get_slider_input
from tests.support.charts import (
    find_by_name,
    get_bars,
    get_ratio_at,
    wait_for_chart,
    wait_for_chart_at,
)
from tests.support.server import wait_until

RATIOS = "Probability ratios"


def compute_ratio_rms(figure):
    """The root mean square distance of the drawn ratios from 1."""
    total = 0
    for left, right, height in (
        get_bars(find_by_name(figure["data"], n)) for n in ("inside", "clipped")
    ):
        total += ((right - left) * height) @ (get_ratio_at(figure, (left + right) / 2) - 1) ** 2
    return math.sqrt(total)


def get_clip_bounds(figure):
    shape = find_by_name(figure["layout"]["shapes"], "clip band")
    return pytest.approx(tuple(get_ratio_at(figure, [shape["x0"], shape["x1"]])))


def measure_ratio_rms(page, updates):
    found = []
    for update in updates:
        page.get_by_role("slider", name="Timeline").fill(str(update))
        found.append(compute_ratio_rms(wait_for_chart_at(page, RATIOS, update)))
    return found


def drag_slider(page, slider, to):
    """Drags the thumb leftwards with the mouse until it shows a value."""
    box = slider.bounding_box()
    filled = int(slider.input_value()) / int(slider.get_attribute("max"))
    x, y = box["x"] + 7 + filled * (box["width"] - 14), box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    while slider.get_attribute("aria-valuetext") != to:
        x -= 4
        assert x > box["x"], f"The slider has no stop at {to}"
        page.mouse.move(x, y)
    page.mouse.up()


@pytest.mark.slow
def test_dragging_the_clip_slider_narrows_the_ratios(page, api):
    declarations = api.request_json("GET", "/api/declarations")
    demo = declarations["defaults"] | declarations["presets"]["demo"]["settings"]
    # At this pace the run is training, yet the retune meets the same update on any machine.
    tuned = api.start_run(**demo, name="Retuned", pace=0.01)
    control = api.start_run(**demo | {"total_timesteps": 10 * 1024}, name="Control")
    page.goto(f"/?run={tuned}")
    assert get_clip_bounds(wait_for_chart(page, RATIOS)) == (0.8, 1.2)

    slider = get_slider(page, "clip_range")
    expect(slider).to_have_attribute("aria-valuetext", "0.2")
    drag_slider(page, slider, to="0.02")
    wait_until(lambda: api.get_run(tuned)["current"]["clip_range"] == 0.02, "the retune")
    first = api.get_run(tuned)["journal"][-1]["from_update"]
    expect(page.get_by_role("region", name="Tune", exact=True)).to_contain_text("pending")

    page.get_by_label("Pace").select_option("5")
    clipped_figure = wait_for_chart(page, RATIOS, f"layout.meta.update >= {first + 5}")
    assert get_clip_bounds(clipped_figure) == (0.98, 1.02)
    expect(page.get_by_role("region", name="Tune", exact=True)).not_to_contain_text("pending")
    expect(page.get_by_role("region", name="Retunes")).to_contain_text(
        f"from {first}clip_range 0.02"
    )
    for label in ("Episode return", "Clip fraction", "Ratios over time", "Approximate KL"):
        shapes = wait_for_chart(page, label, f"layout.meta.update >= {first}")["layout"]["shapes"]
        assert f"M{(first - 1) * 1024},0" in find_by_name(shapes, "retunes")["path"]

    page.get_by_role("button", name="Pause").click()
    paused = api.wait_for_run(tuned, "paused")["update"]
    wait_for_chart_at(page, RATIOS, paused)
    page.get_by_role("button", name="Step", exact=True).click()
    wait_for_chart_at(page, RATIOS, paused + 1)
    assert api.wait_for_run(tuned, "paused")["update"] == paused + 1
    after = measure_ratio_rms(page, range(first, first + 5))
    page.get_by_role("button", name="Live").click()
    page.get_by_role("button", name="Resume").click()
    wait_for_chart(page, RATIOS, f"layout.meta.update > {paused + 2}")

    page.reload()
    expect(slider).to_have_attribute("aria-valuetext", "0.02")
    history = wait_for_chart(page, "Clip fraction", f"layout.meta.update > {paused + 2}")
    assert history["data"][0]["customdata"][: paused + 2] == list(range(1, paused + 3))

    api.wait_for_run(control, "finished")
    page.get_by_role("link", name=re.compile("^Control")).click()
    wait_for_chart_at(page, RATIOS, 10)
    assert sum(after) <= 0.5 * sum(measure_ratio_rms(page, range(first, first + 5)))

    page.get_by_label("Select Retuned", exact=True).check()
    page.get_by_label("Select Control", exact=True).check()
    page.get_by_role("button", name="Compare", exact=True).click()
    both = "['Retuned', 'Control'].every(name => data.some(trace => trace.name?.includes(name)))"
    wait_for_chart(page, "Episode return", both)


def test_typed_values_retune_and_invalid_ones_show_the_range(page, api, page_errors):
    page_errors.allow("422")
    run = api.start_run(pace=0.01, learning_rate="lin_0.001")
    page.goto(f"/?run={run}")
    tune = page.get_by_role("region", name="Tune", exact=True)
    expect(tune).to_contain_text("on a schedule")
    rate = get_slider_input(page, "learning_rate")
    rate.fill("0,5")
    rate.press("Enter")
    expect(tune).to_contain_text("from 0 to 1")
    assert api.get_run(run)["journal"] == []

    rate.fill("2.5e-4")
    rate.press("Enter")
    tune.get_by_text("More settings").click()
    get_slider(page, "target_kl").press("ArrowRight")
    wait_until(lambda: api.get_run(run)["current"]["target_kl"] == 0.001, "target_kl to be set")
    assert api.get_run(run)["current"]["learning_rate"] == pytest.approx(2.5e-4)
    expect(tune).not_to_contain_text("on a schedule")
    get_slider(page, "target_kl").press("Home")
    wait_until(lambda: api.get_run(run)["current"]["target_kl"] is None, "target_kl to be off")


def test_the_sliders_show_effective_values_and_not_future_journal_entries(page, api):
    later = [{"from_update": 300, "changes": {"learning_rate": 0.5}}]
    method = {"objective": "kl_penalty", "kl_target": 0.5, "learning_rate": "lin_0.001"}
    run = api.start_run(pace=10, journal=later, **method)
    api.wait_for_run(run, update=3)
    api.send_command(run, "pause")
    adapted = api.get_records(api.wait_for_run(run, "paused")["id"])[-1]["scalars"]["kl_coef"]
    page.goto(f"/?run={run}")
    penalty = page.locator(".slider", has_text="adapting").get_by_role("textbox")
    assert float(penalty.input_value()) == pytest.approx(adapted, rel=0.01)
    assert adapted < api.get_run(run)["current"]["kl_coef"]
    expect(page.locator("[data-setting=learning_rate]")).to_contain_text("on a schedule")
    expect(page.locator(".slider.pending")).to_have_count(0)
