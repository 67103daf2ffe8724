"""Code changes and unreachable fork points, as the page shows them."""

import re

import pytest
from playwright.sync_api import expect

from tests.server.runs.test_exactness import PAID_SOURCE, resume_to_end, start_paused_run
from tests.support.server import TINY_SETTINGS
from tests.support.synthetic import open_store


def test_a_fork_moves_only_after_the_user_agrees(page, page_errors, api):
    page_errors.allow("409")
    run = api.train_run(4, env="NoisyWalk-v0")
    run_count = len(api.request_json("GET", "/api/runs"))
    page.goto(f"/?run={run}&at=3")
    page.get_by_role("button", name="Fork", exact=True).click()
    question = page.get_by_role("dialog", name="Start from an earlier update?")
    page.get_by_role("button", name="Fork and compare").click()
    expect(question).to_contain_text("Update 3 cannot be replayed")
    question.get_by_role("button", name="Cancel").click()
    assert len(api.request_json("GET", "/api/runs")) == run_count

    page.get_by_role("button", name="Fork and compare").click()
    accept = question.get_by_role("button", name="Start from update")
    offered_update = int(accept.inner_text().split()[-1])
    accept.click()
    expect(page).to_have_url(re.compile("view=compare"))
    assert api.request_json("GET", "/api/runs")[run_count]["forked_at"] == offered_update < 3


@pytest.mark.slow
def test_a_resumed_sweep_asks_to_fork_its_inexact_runs_and_then_runs(private_server, open_page):
    server = private_server()
    body = {"config": TINY_SETTINGS | {"env": "NoisyWalk-v0"}, "seeds": 1, "pace": 20}
    [run_id] = server.api.request_json("POST", "/api/sweeps", body)["run_ids"]
    server.api.wait_for_run(run_id, update=3)
    server.kill()
    with open_store(server.data_directory) as store, store.transaction():
        store.database.execute("DELETE FROM checkpoints")  # So that resuming has to replay.
    page = open_page(server.start())
    page.goto("/?view=runs")
    sweep = page.get_by_role("list", name="Sweeps")
    sweep.get_by_role("button", name="Resume sweep").click()
    expect(sweep.get_by_text("1 run cannot resume exactly.")).to_be_visible()
    sweep.get_by_role("button", name="Continue as forks").click()
    server.api.wait_for_run(run_id, "stopped")
    expect(sweep.get_by_role("button", name="Pause sweep")).to_be_visible()
    expect(sweep.get_by_role("button", name="Continue as forks")).to_be_hidden()


@pytest.mark.slow
def test_a_code_change_shows_in_the_log_and_in_compare_as_text(
    private_server, open_page, tmp_path, assert_accessible
):
    source, markup = tmp_path / "paid.py", "<img src=x onerror=alert(1)>"
    source.write_text(PAID_SOURCE.format(reward=1))
    server = private_server(imports=[source])
    original = server.api.train_run(3, env="Paid-v0", seed=1)
    edited = start_paused_run(server.api, 3, env="Paid-v0")
    source.write_text(PAID_SOURCE.format(reward=f"len('{markup}')"))
    resume_to_end(server.api, edited)

    page = open_page(server)
    page.goto(f"/?run={edited}")
    expect(page.get_by_role("status").filter(has_text="code has changed")).to_be_visible()
    page.get_by_role("button", name="code changed to").click()
    expect(page.get_by_role("dialog").locator(".added")).to_contain_text(markup)

    page.goto(f"/?view=compare&runs={original},{edited}")
    card = page.get_by_role("region", name="Code that differs")
    expect(card.locator(".added")).to_contain_text(markup)
    expect(card.locator(".removed")).to_contain_text("lambda _: 1)")
    assert_accessible(page)
