import csv

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.charts import find_by_name, wait_for_chart
from tests.support.synthetic import STEPS_PER_UPDATE, add_synthetic_run, open_store

RETURN = "Episode return"
MARKUP = "<a href='/x'>b</a> & %{y}"


def open_compare(page, runs, query=""):
    page.goto(f"/?view=compare&runs={','.join(runs)}{query}")


def get_cells(page, table, column):
    rows = page.get_by_role("table", name=table).locator("tbody tr")
    return rows.locator(f"td:nth-child({column})")


@pytest.mark.slow
def test_two_training_runs_overlay_with_histograms_on_shared_axes(page, api, assert_accessible):
    runs = [
        api.start_run(name="wide", pace=20),
        api.start_run(name=MARKUP, pace=20, clip_range=0.02, n_steps=64),
    ]
    open_compare(page, runs, "&smoothing=0")
    first = wait_for_chart(page, "Clip fraction", "data.length === 2")["data"]
    wait_for_chart(page, "Clip fraction", f"data[0].x.at(-1) > {first[0]['x'][-1]}")
    expect(page.get_by_role("list", name="Curves")).to_contain_text(MARKUP)
    expect(get_cells(page, "Settings of each group", 2)).to_have_text(["32", "64"])
    expect(get_cells(page, "Settings of each group", 3)).to_have_text(["0.2", "0.02"])
    expect(get_cells(page, "Results of each group", 3)).to_have_text(["\N{EN DASH}"] * 2)

    retuned = api.send_command(runs[0], "retune", gamma=0.9)["from_update"]
    marked = wait_for_chart(page, RETURN, "data.some(({ name }) => name === 'retunes')")
    assert find_by_name(marked["data"], "retunes")["x"] == [32 * (retuned - 1)]
    expect(get_cells(page, "Settings of each group", 4).first).to_contain_text(
        f"0.99 → 0.9 from update {retuned}"
    )

    api.wait_for_run(runs[0], update=6)
    api.wait_for_run(runs[1], update=3)
    api.request_json("PATCH", f"/api/runs/{runs[1]}", {"name": "tight"})
    expect(page.get_by_role("region", name="Ratios: tight")).to_be_visible()
    for run in runs:
        api.send_command(run, "stop")
    page.get_by_label("Step of the histograms").fill("130")
    expect(page.get_by_role("region", name="Ratios: wide")).to_contain_text("update 4")
    expect(page.get_by_role("region", name="Ratios: tight")).to_contain_text("update 2")
    histograms = [
        api.get_records(run)[at - 1]["histograms"]["advantages"]
        for run, at in zip(runs, (4, 2), strict=True)
    ]
    shared = [min(each["low"] for each in histograms), max(each["high"] for each in histograms)]
    wide, tight = (
        wait_for_chart(
            page, f"Advantages: {name}", f"`${{layout.xaxis.range}}` === `${{{shared}}}`"
        )
        for name in ("wide", "tight")
    )
    assert wide["layout"]["yaxis"]["range"] == tight["layout"]["yaxis"]["range"]
    assert_accessible(page)


@pytest.mark.slow
def test_a_prefix_shared_by_forks_is_drawn_once(page, api):
    parent = api.train_run(12, name="parent")
    fork = api.send_command(parent, "fork", at=4, changes={"gamma": 0.5}, name="fork")["id"]
    api.wait_for_run(fork, "finished")
    nested = api.send_command(fork, "fork", at=8, changes={"gamma": 0.1}, name="nested")["id"]
    api.wait_for_run(nested, "finished")

    def get_curve_starts(runs):
        open_compare(page, runs, "&x=update&smoothing=0")
        data = wait_for_chart(page, "Clip fraction", "data.length > 1")["data"]
        starts = {t["name"]: t["x"][0] for t in data if t["name"] in ("parent", "fork", "nested")}
        return starts, find_by_name(data, "branch points")["x"]

    assert get_curve_starts([parent, fork, nested]) == (
        {"parent": 1, "fork": 4, "nested": 8},
        [4, 8],
    )
    assert get_curve_starts([nested, parent]) == ({"parent": 1, "nested": 4}, [4])
    assert get_curve_starts([nested]) == ({"nested": 1}, [8])


@pytest.mark.slow
def test_grouped_runs_show_statistics_and_preserve_spikes(
    private_server, open_page, tmp_path, assert_accessible
):
    rng, length = np.random.default_rng(0), 1000
    with open_store(tmp_path / "seeds") as store:
        runs = []
        for index in range(10):
            returns = np.linspace(0, [100, 200][index % 2], length) + rng.normal(size=length)
            returns[50 + 80 * index] = 900
            runs.append(
                add_synthetic_run(store, returns, seed=index // 2, clip_range=[0.1, 0.3][index % 2])
            )
        failure = {"status": "failed", "error": "It raised."}
        settings = {"seed": 9, "clip_range": 0.1, "total_timesteps": length * STEPS_PER_UPDATE}
        runs.append(add_synthetic_run(store, np.zeros(100), failure, **settings))
    page = open_page(private_server(data_directory=tmp_path / "seeds", imports=()))
    open_compare(page, runs)

    data = wait_for_chart(page, RETURN, "data.length")["data"]
    assert [trace["name"] for trace in data].count("95% band") == 2
    assert [trace["name"] for trace in data[:2]] == ["95% band"] * 2
    assert {seeds for _, _, seeds in find_by_name(data, "clip_range 0.1")["customdata"]} == {5, 6}
    expect(get_cells(page, "Results of each group", 2)).to_have_text(["5 of 5", "5 of 61 failed"])
    verdict = page.get_by_role("region", name="Pairwise comparison")
    expect(verdict).to_contain_text("“clip_range 0.3” beats “clip_range 0.1”")
    expect(verdict).to_contain_text("“clip_range 0.3” beats a run of the other: 100%")
    assert_accessible(page)

    page.get_by_label("Members").check()
    data = wait_for_chart(page, RETURN, "data.length > 11")["data"]
    spikes = [x for t in data for x, y in zip(t["x"], t["y"], strict=True) if y == 900]
    assert sorted(spikes) == [(51 + 80 * index) * STEPS_PER_UPDATE for index in range(10)]

    page.get_by_label("Median").check()
    page.get_by_label("First group").select_option(label="clip_range 0.3")
    page.get_by_label("Threshold", exact=True).fill("150")
    page.keyboard.press("Enter")
    box = page.get_by_role("img", name=RETURN).bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 80)
    page.mouse.down()
    page.mouse.move(box["x"] + 340, box["y"] + 80, steps=4)
    page.mouse.up()
    page.wait_for_url("**zoom=*")

    page.reload()
    expect(page.get_by_label("Median")).to_be_checked()
    expect(page.get_by_label("First group")).to_have_value(runs[1])
    expect(get_cells(page, "Results of each group", 5).last).to_have_text(
        "not reached (0 of 5 reach 150)"
    )
    member = wait_for_chart(page, RETURN, "data.length > 11")["data"][2]
    assert set(np.diff(member["x"])) == {STEPS_PER_UPDATE}
    page.get_by_role("button", name="Reset zoom").click()
    wait_for_chart(
        page,
        RETURN,
        f"data[2].x[0] === {STEPS_PER_UPDATE} && layout.xaxis.range[0] <= {STEPS_PER_UPDATE}",
    )

    page.get_by_role("button", name="Final return", exact=True).click()
    expect(get_cells(page, "Results of each group", 1)).to_have_text(
        ["clip_range 0.3", "clip_range 0.1"]
    )
    page.get_by_role("img", name="Final return by clip_range").scroll_into_view_if_needed()
    by_setting = wait_for_chart(page, "Final return by clip_range")
    assert by_setting["layout"]["xaxis"]["ticktext"] == ["0.1", "0.3"]
    assert find_by_name(by_setting["data"], "groups")["y"] == pytest.approx([95, 190], abs=0.5)

    page.get_by_role("main").get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("menuitem", name="CSV A row").click()
    with download.value.path().open(newline="") as exported:
        assert len(list(csv.DictReader(exported))) == 10 * length + 100
