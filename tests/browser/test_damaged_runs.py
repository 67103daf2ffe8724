"""Damaged runs and long journals in the page."""

import pytest
from playwright.sync_api import expect

from ppo_core.spec.journal import JournalEntry
from tests.support.damage import execute_sql
from tests.support.synthetic import add_synthetic_run, open_store


@pytest.mark.slow
def test_damaged_runs_are_marked_and_a_long_journal_is_copied_whole(
    private_server, open_page, tmp_path
):
    journal = [JournalEntry(from_update=n, changes={"gamma": n / 1000}) for n in range(1, 501)]
    with open_store(tmp_path / "data") as store:
        bad_row, bad_record = (add_synthetic_run(store, range(20)) for _ in range(2))
        retuned = add_synthetic_run(store, range(500), {"journal": journal})
    path = tmp_path / "data" / "runs.sqlite"
    execute_sql(path, "UPDATE runs SET json = substr(json, 1, 300) WHERE number = 1")
    execute_sql(path, "UPDATE records SET scalars = '{' WHERE source = 2 AND n = 20")
    page = open_page(private_server(data_directory=path.parent, imports=[]))
    for run_id, text in ((bad_row, "settings or journal"), (bad_record, "record of update 20")):
        page.goto(f"/?run={run_id}")
        expect(page.locator(".run-notices")).to_contain_text(text)
        expect(page.locator(".js-plotly-plot").first).to_be_visible()
    expect(page.locator(".run-row-damaged")).to_have_count(2)

    page.goto(f"/?run={retuned}")
    expect(page.get_by_text("400 other retunes")).to_be_visible()
    page.get_by_role("button", name="More commands").click()
    page.get_by_role("menuitem", name="Copy").click()
    expect(page.get_by_text("Also replay its 500 retunes")).to_be_visible()
