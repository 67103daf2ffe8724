"""What leaves the dashboard: the HTML report, saved images and the read-only link."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.charts import find_by_name, wait_for_chart
from tests.support.reports import MARKUP, add_report_runs
from tests.support.server import Server
from tests.support.synthetic import add_synthetic_run, open_store

RETURN = "Episode return"
TEXT_BOXES = """() => [...document.querySelectorAll('.gtitle, .legendtext, .xtitle, .ytitle')]
    .map((text) => ({ text: text.textContent, ...text.getBoundingClientRect().toJSON() }))"""


@pytest.fixture(scope="module")
def report_server(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("report") / "data"
    run_ids = add_report_runs(data_directory)
    server = Server(data_directory, imports=()).start()
    yield server, run_ids
    server.stop()


@pytest.fixture
def visitor_page(browser):
    """A page of a browser that has never signed in."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        yield context.new_page()


def save_download(page, locator, directory):
    with page.expect_download() as download:
        locator.click()
    path = directory / download.value.suggested_filename
    download.value.save_as(path)
    return path


@pytest.mark.slow
def test_the_report_opens_offline_and_shows_what_compare_shows(
    report_server, open_page, visitor_page, page_errors, assert_accessible, tmp_path
):
    server, run_ids = report_server
    page = open_page(server)
    page.goto(f"/?view=compare&runs={','.join(run_ids)}&statistic=median&threshold=150")
    expected_band = find_by_name(wait_for_chart(page, RETURN, "data.length")["data"], "95% band")
    tables = ["Results of each group", "Settings of each group"]
    expected_tables = [page.get_by_role("table", name=name).inner_text() for name in tables]
    path = save_download(page, page.get_by_role("button", name="Report"), tmp_path)

    report = visitor_page
    report.context.set_offline(True)
    page_errors.watch(report, "")
    report.goto(path.as_uri())
    figure = wait_for_chart(report, RETURN, "data.length")
    assert find_by_name(figure["data"], "95% band") == expected_band
    assert [
        report.get_by_role("table", name=name).inner_text() for name in tables
    ] == expected_tables
    verdict = report.get_by_role("region", name="Verdict")
    expect(verdict).to_contain_text("“clip_range 0.3” beats “clip_range 0.1”")
    notes = report.get_by_role("region", name="Notes").get_by_role("definition")
    expect(notes.first).to_have_text(f"{MARKUP}\nWeights from <path 1>")
    expect(report.locator("img")).to_have_count(0)

    report.get_by_role("img", name=RETURN).press("ArrowUp")
    wait_for_chart(report, RETURN, "layout.xaxis.range[0] > 500")
    report.get_by_role("list", name="Curves").get_by_text("clip_range 0.3").hover()
    wait_for_chart(report, RETURN, "data[0].opacity < 1")
    report.get_by_text("clip 0.3 seed 2", exact=True).click()
    recipe = save_download(report, report.get_by_role("button", name="Save recipe"), tmp_path)
    export = server.api.get("/api/export", params={"format": "recipe", "run": run_ids[7]})
    assert recipe.read_text() == export.text
    assert_accessible(report)
    report.set_viewport_size({"width": 390, "height": 800})
    report.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.slow
def test_a_saved_image_is_light_and_holds_long_labels_whole(
    report_server, open_page, visitor_page, tmp_path
):
    server, run_ids = report_server
    names = [f"<b>{index}</b> & " + "learning_rate 0.0003, " * 8 + "end" for index in range(4)]
    names.append("W" * 200)
    for run_id, name in zip(run_ids, names, strict=False):
        server.api.request_json("PATCH", f"/api/runs/{run_id}", {"name": name})
    page = open_page(server)
    page.emulate_media(color_scheme="dark")
    page.goto(f"/?view=compare&runs={','.join(run_ids[:10])}&grouped=no")
    wait_for_chart(page, RETURN, "data.length")
    page.get_by_role("button", name=f"Save {RETURN}").click()
    path = save_download(page, page.get_by_role("menuitem", name="Save as SVG"), tmp_path)
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")

    visitor_page.goto(path.as_uri())
    image = visitor_page.locator("svg").first
    expect(image.locator("rect").first).to_have_css("fill", "rgb(255, 255, 255)")
    bounds = image.bounding_box()
    boxes = visitor_page.evaluate(TEXT_BOXES)
    texts = ["".join(box["text"].split()) for box in boxes]
    assert {"".join(name.split()) for name in (*names, RETURN)} <= set(texts)
    for index, box in enumerate(boxes):
        assert 0 <= box["left"] < box["right"] <= bounds["width"], box
        assert 0 <= box["top"] < box["bottom"] <= bounds["height"], box
        for other in boxes[:index]:
            overlaps_in_x = box["left"] < other["right"] and other["left"] < box["right"]
            assert not (overlaps_in_x and other["top"] + 1 < box["bottom"] - 1 < other["bottom"])


@pytest.mark.slow
def test_a_saved_stack_lists_each_reward_term_once(tmp_path, private_server, open_page):
    terms = {"info/reward_forward": [1, -1, 2], "info/reward_control": [-1, -2, -1]}
    with open_store(tmp_path / "terms") as store:
        run_id = add_synthetic_run(store, [1, 2, 3], scalars=terms)
    page = open_page(private_server(data_directory=tmp_path / "terms", imports=()))
    page.goto(f"/?run={run_id}&smoothing=0")
    page.get_by_role("img", name="Reward terms").scroll_into_view_if_needed()
    wait_for_chart(page, "Reward terms", "data.length > 3")
    page.get_by_role("button", name="Save Reward terms").click()
    path = save_download(page, page.get_by_role("menuitem", name="Save as SVG"), tmp_path)
    legend = re.findall(r'class="legendtext"[^>]*>([^<]+)', path.read_text("utf-8"))
    assert sorted(legend) == ["reward_control", "reward_forward", "sum"]


@pytest.mark.slow
def test_a_read_only_link_watches_without_controls_until_it_is_revoked(
    server, api, page, visitor_page, page_errors, assert_accessible
):
    run_id = api.start_run(pace=5, name="watched")
    page.goto(f"/?run={run_id}")
    page.get_by_role("button", name="Share a read-only link").click()
    page.get_by_role("button", name="Create link").click()
    link = page.get_by_role("textbox", name="Link").input_value()
    assert_accessible(page)

    viewer = visitor_page
    page_errors.watch(viewer, f"127.0.0.1:{server.port}")
    viewer.goto(link)
    wait_for_chart(
        viewer, "Approximate KL", f"layout.meta.update > {api.get_run(run_id)['update']}"
    )
    expect(viewer.locator("[data-setting=clip_range] [type=range]")).to_be_disabled()
    viewer.get_by_role("checkbox", name="Select all listed runs").check()
    controls = (
        "New run|Sweep|Pause|Stop|Fork|Export|Edit|Play|Evaluate|Share|Report|Add .* seed|Act"
    )
    for tab in viewer.get_by_role("navigation", name="Views").get_by_role("link").all():
        assert not tab.inner_text().startswith(("Inspect", "Learn"))
        tab.click()
        viewer.reload()
        expect(viewer.locator(".view .mounted > *").first).to_be_visible()
        expect(viewer.get_by_role("button", name=re.compile(f"^({controls})"))).to_have_count(0)
    assert page_errors.get_unexpected() == []

    page_errors.allow("401")
    page.get_by_role("button", name="Revoke link").click()
    expect(viewer.get_by_role("alert").first).to_contain_text("has been revoked")
    expect(page.get_by_role("button", name="Create link")).to_be_visible()
