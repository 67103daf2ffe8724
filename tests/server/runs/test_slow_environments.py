"""An environment that takes 50 ms a step: progress, cancellation, and what does not wait for it."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ppo_server.client import Client, track_progress
from tests.support.server import TIMEOUT_SECONDS, wait_until
from tests.support.slow_server import SLOW_SETTINGS, SlowServer

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    server = SlowServer(tmp_path_factory.mktemp("slow")).start()
    yield server
    server.stop()
    assert "Traceback" not in server.log.read_text(), server.log.read_text()


@pytest.fixture
def server(shared_server):
    shared_server.set_slow(False)
    return shared_server


@pytest.fixture(scope="module")
def trained_run(shared_server):
    shared_server.set_slow(False)
    return shared_server.api.train_run(2, **SLOW_SETTINGS)


def wait_for_description(get_progress, text):
    return wait_until(lambda: text in (get_progress() or {}).get("description", ""), text)


def test_export_steps_no_environment(trained_run, server):
    server.set_slow(True)
    reply = server.api.get("/api/export", params={"format": "policy", "run": trained_run})
    assert reply.is_success
    assert server.find_stepping_processes() == set()


def test_slow_jobs_report_progress_delay_no_other_run_and_can_be_cancelled(trained_run, server):
    api, path = server.api, f"/api/runs/{trained_run}"
    server.set_slow(True)
    requests = {
        "inspect": ("GET", f"{path}/inspect?update=1", None, "Replaying update 1 of 1. Collecting"),
        "evaluate": ("POST", f"{path}/evaluate", {"episodes": 2}, "Evaluating: episode 1 of 2"),
        "queued": ("POST", f"{path}/evaluate", {}, "Waiting"),
    }
    requests = {"second": requests["inspect"], "third": requests["evaluate"]} | requests
    with ThreadPoolExecutor(len(requests)) as executor:
        replies = []
        try:
            for name, (method, url, body, text) in requests.items():
                options = {"json": body, "headers": {"X-PPOScope-Request": name}}
                replies.append(executor.submit(api.request, method, url, **options))
                wait_for_description(lambda: api.get(f"/api/requests/{name}").json(), text)  # noqa: B023

            other_run = api.train_run(2)
            assert api.send_command(other_run, "evaluate", episodes=1)["update"] == 2
            assert not any(reply.done() for reply in replies)
        finally:
            for name in reversed(requests):
                api.delete(f"/api/requests/{name}")
    assert {reply.result().json()["code"] for reply in replies} == {"cancelled"}
    assert api.get("/api/requests/inspect").json() is None
    wait_until(lambda: is_idle(server), "the cancelled jobs to end")


def is_idle(server):
    """Whether no slow step is taken for the duration of ten."""
    server.set_slow(True)
    time.sleep(0.5)
    return not server.find_stepping_processes()


def test_the_client_reports_progress_and_cancels_when_its_listener_raises(trained_run, server):
    run = Client(server.data_directory).run(trained_run)
    server.set_slow(True)

    def cancel_evaluation(progress):
        if progress.phase == "evaluating":
            raise InterruptedError(progress.description)

    with pytest.raises(InterruptedError, match="episode 1 of 3"), track_progress(cancel_evaluation):
        run.evaluate(3)

    phases = []

    def speed_up_replay(progress):
        phases.append(progress and progress.phase)
        if phases[-1] == "replaying":
            server.set_slow(False)

    with track_progress(speed_up_replay):
        run._request("GET", "/inspect", update=1)
    assert "replaying" in phases
    assert phases[-1] is None


def test_stop_names_the_update_that_it_discards_and_resuming_repeats_it(server):
    api = server.api
    server.set_slow(True)
    run = api.start_run(1, **SLOW_SETTINGS | {"n_steps": 2000, "n_envs": 2, "n_workers": 2})
    wait_for_description(lambda: api.get_run(run)["progress"], "of 4,000 steps")
    stopped = api.send_command(run, "stop")
    assert stopped["notice"].startswith("Stop discarded the unfinished update 1 (collecting: ")
    assert (stopped["update"], stopped["progress"]) == (0, None)

    server.set_slow(False)
    api.send_command(run, "resume")
    finished = api.wait_for_run(run, "finished")
    assert (finished["notice"], finished["progress"]) == (None, None)


def test_the_command_line_logs_progress_and_what_ctrl_c_discards(tmp_path):
    server = SlowServer(tmp_path)
    server.set_slow(True)
    options = ["--import", server.source, "--data", server.data_directory]
    with server.log.open("w") as log:
        command = subprocess.Popen(
            [sys.executable, "-m", "ppo_server.cli", "train", *options], stderr=log
        )
    try:
        wait_until(lambda: "of 2,048 steps" in server.log.read_text(), "a line of progress")
        command.send_signal(signal.SIGINT)
        command.wait(TIMEOUT_SECONDS)
    finally:
        command.kill()
    assert "Shutdown discarded the unfinished update 1 (collecting: " in server.log.read_text()
