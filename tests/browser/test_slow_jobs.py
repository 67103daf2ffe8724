"""Progress and cancellation in the page, and the questions that precede a surprise."""

import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from ppo_server.runtime.data_directory import DataDirectory
from tests.server.cli.test_imports import ENV_CLASS
from tests.support.server import Server, wait_until
from tests.support.slow_server import SLOW_SETTINGS, SlowServer

pytestmark = pytest.mark.slow


@pytest.fixture
def slow_server(tmp_path):
    server = SlowServer(tmp_path).start()
    yield server
    server.stop()


def delete_checkpoints(server, condition):
    server.stop()
    path = DataDirectory(server.data_directory).database_path
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"DELETE FROM checkpoints WHERE {condition}")
    return server.start().api


def test_slow_work_shows_progress_and_can_be_cancelled(slow_server, open_page, page_errors):
    page_errors.allow("409")
    run = slow_server.api.train_run(2, **SLOW_SETTINGS)
    api = delete_checkpoints(slow_server, "n = 1")
    slow_server.set_slow(True)
    page = open_page(slow_server)
    page.goto(f"/?run={run}&at=1")
    replay_text = "Replaying update 1 of 1. Collecting: "

    page.get_by_role("button", name="Export").first.click()
    page.get_by_role("menuitem", name="Policy at update 1").click()
    toast = page.locator(".progress-toast")
    expect(toast).to_contain_text(replay_text)
    toast.get_by_role("button", name="Cancel").click()
    expect(toast).to_have_count(0)

    page.get_by_role("button", name="Fork", exact=True).click()
    page.get_by_role("button", name="Fork and compare").click()
    expect(page.get_by_role("dialog")).to_contain_text(replay_text)
    with page.expect_response("**/fork") as reply:
        page.get_by_role("dialog").get_by_role("button", name="Cancel").click()
    assert reply.value.json()["code"] == "cancelled"
    assert len(api.request_json("GET", "/api/runs")) == 1

    page.goto(f"/?run={run}&at=1&view=inspect")
    expect(page.locator(".inspect-status")).to_contain_text(replay_text)
    page.locator(".inspect-status").get_by_role("button", name="Cancel").click()
    slow_server.set_slow(False)
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("region", name="Samples")).to_be_visible()

    slow_server.set_slow(True)
    page.goto(f"/?run={api.start_run(**SLOW_SETTINGS)}")
    expect(page.locator(".run-progress")).to_contain_text("Update 1. Collecting: ")
    page.get_by_role("button", name="Stop", exact=True).click()
    expect(page.locator(".run-notices")).to_contain_text("Stop discarded the unfinished update 1")


def test_a_resume_becomes_a_fork_only_after_the_user_agrees(private_server, open_page):
    server = private_server()
    run = server.api.start_run(env="NoisyWalk-v0", pace=20)
    server.api.wait_for_run(run, update=3)
    server.api.send_command(run, "stop")
    api = delete_checkpoints(server, "n > 0")
    page = open_page(server)
    page.goto(f"/?run={run}")
    page.get_by_role("button", name="Resume", exact=True).click()
    expect(page.locator(".run-notices")).to_contain_text("Continue as a fork from update 0?")
    assert [run["status"] for run in api.request_json("GET", "/api/runs")] == ["paused"]

    page.get_by_role("button", name="Continue as a fork").click()
    fork = wait_until(lambda: api.get_run(run)["continued_as"], "the fork")
    assert api.get_run(fork)["forked_at"] == 0


class DemoServer(Server):
    def build_command(self):
        return [part for part in super().build_command() if part != "--no-browser"]


def test_an_import_that_registers_nothing_starts_no_demo(tmp_path, open_page, monkeypatch):
    monkeypatch.setenv("BROWSER", "true")  # A command that opens nothing.
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "maze.py").write_text(ENV_CLASS)
    server = DemoServer(tmp_path / "data", imports=[tmp_path / "maze.py"]).start()
    try:
        assert server.api.request_json("GET", "/api/runs") == []
        with open_page(server) as page:
            page.goto("/")
            expect(page.locator(".import-problem")).to_contain_text('register("Maze-v0"')
    finally:
        server.stop()
