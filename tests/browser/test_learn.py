import pytest
from playwright.sync_api import expect


def get_chart(page, title):
    return page.get_by_role("img", name=title).locator(".js-plotly-plot")


def test_the_worked_example(page, page_errors):
    page_errors.allow("422")
    page.goto("/?view=learn&section=example")
    results = page.locator(".step-result")
    start = ["0.695", "2.050", "0.992", "1.200", "1.190", "0.134"]
    expect(results).to_have_text(start)

    expect(page.get_by_label("Custom std")).to_be_hidden()
    page.get_by_label("Custom", exact=True).check()
    expect(results.last).to_have_text("0.115")
    expect(page.get_by_text("does not follow from")).to_be_visible()
    page.get_by_label("Divide by n", exact=True).check()
    expect(results.last).to_have_text("0.164")

    page.get_by_label("Divide by n − 1").check()  # noqa: RUF001
    page.get_by_label("Reward R at t = 0").fill("3")
    # The ratio, step 4, does not depend on rewards.
    expect(results).to_have_text(["2.695", "4.050", "1.135", "1.200", "1.361", "0.100"])

    page.get_by_label("Value V at t = 1").fill("0,5")
    expect(page.get_by_text("Value V at t = 1 must be a number")).to_be_visible()
    page.get_by_role("button", name="Reset").click()
    page.get_by_role("button", name="Add a step").click()
    expect(page.locator(".sample-table tbody tr")).to_have_count(4)
    page.get_by_role("button", name="Remove t = 3").click()
    expect(results).to_have_text(start)


@pytest.mark.slow
def test_the_lesson_and_its_figures(page, assert_accessible):
    page.goto("/?view=learn&section=clip")
    expect(page.locator(".lesson > section")).to_have_count(6)
    assert page.locator(".lesson math").count() > 50
    assert not {"$", "\\"} & set(page.locator(".lesson").inner_text()), "all LaTeX is typeset"

    arithmetic = page.locator(".clip-arithmetic")
    expect(arithmetic).to_contain_text("= 3.00")
    expect(arithmetic.locator("strong")).to_have_text("2.40")
    for handle, x, y, objective in (
        ("ratio", 0.5, 0, "1.00"),
        ("advantage", 1, -2, "−1.60"),  # noqa: RUF001
        ("clip_range", 1.4, 0, "−1.20"),  # noqa: RUF001
    ):
        page.locator(f".clip-handle.{handle}").hover()
        area = page.locator(".clip-handles").bounding_box()
        page.mouse.down()
        page.mouse.move(
            area["x"] + area["width"] * x / 2, area["y"] + area["height"] * (0.5 - y / 9)
        )
        page.mouse.up()
        expect(arithmetic.locator("strong")).to_have_text(objective)
    expect(
        page.get_by_role("table", name="The four cases").get_by_text("zero", exact=True)
    ).to_have_count(2)

    variances = get_chart(page, "Gradient variance")
    page.get_by_role("region", name="Gradient variance").scroll_into_view_if_needed()
    expect(variances.locator(".textpoint")).to_have_count(4)
    before = variances.evaluate("plot => plot.data[1].x")
    first_label = variances.locator(".textpoint").first
    text_before = first_label.text_content()
    page.get_by_label("Constant added to every return", exact=True).press("End")
    expect(first_label).not_to_have_text(text_before)
    after = variances.evaluate("plot => plot.data[1].x")
    assert after[0] > 50 * before[0]
    assert after[2:] == pytest.approx(before[2:], rel=1e-3)
    assert_accessible(page)


@pytest.mark.parametrize(
    ("button", "names"),
    [("Run both", ["Unclipped surrogate", "PPO"]), ("Run the ladder", ["REINFORCE", "GAE", "PPO"])],
)
@pytest.mark.slow
def test_a_button_opens_its_runs_in_compare(page, api, button, names):
    page.goto("/?view=learn")
    with page.expect_response("**/api/learn/ladder") as reply:
        page.get_by_role("button", name=button).click()
    runs = reply.value.json()
    api.stop_all_runs()
    assert set(names) <= {run["name"] for run in runs}
    assert len({run["config"]["seed"] for run in runs}) == 1
    page.wait_for_url(f"**/?view=compare*runs={','.join(run['id'] for run in runs)}*")
