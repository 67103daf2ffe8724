"""Searches on a real server, through the client and the command line."""

import subprocess
import sys

import pytest

from ppo_core.errors import SettingsError
from ppo_server.client import Client, SearchFailedError
from tests.support.command import TINY_OPTIONS, run_pposcope
from tests.support.reference import compute_reference_fingerprints
from tests.support.server import TIMEOUT_SECONDS, TINY_SETTINGS, wait_until

PARABOLA = TINY_SETTINGS | {"env": "Parabola-v0", "total_timesteps": 8 * TINY_SETTINGS["n_steps"]}
SLOW_UPDATES = {"n_steps": 1024, "batch_size": 1024, "total_timesteps": 8 * 1024}
X_SPACE = {"env_kwargs.x": "0.0:0.7"}


@pytest.fixture
def scope(server, api):
    return Client(server.data_directory)


def start_search(scope, **options):
    defaults = {"space": X_SPACE, "metric": "info/error", "trials": 3, "confirm_seeds": 1}
    return scope.search(**PARABOLA | defaults | options)


@pytest.mark.slow
def test_a_search_prunes_confirms_on_fresh_seeds_and_leaves_trials_resumable(scope, api):
    search = start_search(scope, trials=9, confirm_seeds=5, seed=7, project="study", **SLOW_UPDATES)
    assert search.best is None
    state = search.wait(TIMEOUT_SECONDS).state
    trials, confirmation = search.runs[:9], search.runs[9:]
    assert [run.id for run in trials] == [trial.run_id for trial in state.trials]
    assert [run.state.config.seed for run in trials] == [7] * 9
    assert sorted(run.state.config.seed for run in confirmation) == sorted([*range(16, 21)] * 3)
    assert {run.state.project for run in search.runs} == {"study"}

    closest = min(state.trials, key=lambda trial: abs(trial.values["env_kwargs.x"] - 0.3))
    assert search.best == closest.values
    assert [item.trial for item in state.candidates][::2] == [closest.number, None]
    assert state.candidates[-1].final_value.value == pytest.approx(0.7**2)
    assert state.verdict.outcome == "first"
    assert f"“Trial {closest.number}” beats “Starting settings” on info/error" in state.verdict.text
    assert state.importances == {"env_kwargs.x": 1}
    [listed] = (item for item in api.request_json("GET", "/api/sweeps") if item["id"] == search.id)
    assert (listed["kind"], listed["status"], listed["progress"]) == ("search", "ended", 1)
    assert listed["pruned_count"] == sum(trial.status == "pruned" for trial in state.trials)

    pruned = scope.run(next(trial.run_id for trial in state.trials if trial.status == "pruned"))
    assert pruned.state.status == "stopped"
    assert pruned.state.update < 8
    assert "Pruned by its search: its info/error at" in pruned.state.notice
    assert pruned.resume().wait(TIMEOUT_SECONDS).state.update == 8
    assert pruned.state.notice is None
    assert api.get_fingerprints(pruned.id) == compute_reference_fingerprints(api.get_run(pruned.id))
    assert search.best == closest.values


@pytest.mark.slow
def test_the_starting_settings_win_if_they_are_better(scope):
    space = {"env_kwargs.x": [0.8, 0.9]}
    search = start_search(scope, space=space, env_kwargs={"x": 0.3}, metric="episode_return")
    assert search.wait(TIMEOUT_SECONDS).best == {"env_kwargs.x": 0.3}
    trials = [run.state.config for run in search.runs[:3]]  # Two of them have equal values.
    assert len({(config.seed, config.env_kwargs["x"]) for config in trials}) == 3
    assert search.state.verdict.outcome == "not_comparable"
    assert "may change the scale of episode_return" in search.state.notice


@pytest.mark.slow
def test_the_starting_settings_win_a_tie(scope):
    search = start_search(scope, space={"gamma": "0.5:0.9"}, trials=1, confirm_seeds=5)
    assert search.wait(TIMEOUT_SECONDS).best == {"gamma": 0.99}
    assert "all 10 runs have the same result" in search.state.verdict.text


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"space": {}}, "space"),
        ({"space": {"n_workers": "1:3"}}, "n_workers"),
        ({"space": {"env_kwargs.x": [0.1, "../file"]}}, "env_kwargs"),
        ({"metric": "episode_retrun"}, "metric"),
        ({"metric": "eval_return"}, "metric"),
        ({"confirm_seeds": 0}, "confirm_seeds"),
        ({"trials": 10**6}, "trials"),
    ],
)
def test_an_invalid_search_starts_nothing(scope, options, field):
    run_count = len(scope.runs())
    with pytest.raises(SettingsError) as error:
        start_search(scope, **options)
    assert error.value.problems[0].field == field
    assert len(scope.runs()) == run_count


@pytest.mark.slow
def test_rejected_values_fail_only_their_trial(scope):
    search = start_search(scope, trials=8, env_kwargs={"is_gap_invalid": True})
    trials = search.wait(TIMEOUT_SECONDS).state.trials
    rejected = [trial for trial in trials if 0.1 < trial.values["env_kwargs.x"] < 0.6]
    assert rejected
    assert rejected == [trial for trial in trials if trial.status == "failed"]
    assert all("x is in the gap" in trial.error and not trial.run_id for trial in rejected)
    assert search.best in [trial.values for trial in trials if trial.run_id]


@pytest.mark.slow
def test_every_run_starts_from_one_update_of_a_source_that_trains_on(scope, api):
    source = scope.start(**PARABOLA | {"total_timesteps": 10**9}, pace=20)
    api.wait_for_run(source.id, update=1)
    runs = start_search(scope, init_from=source).wait(TIMEOUT_SECONDS).runs
    [update] = {run.state.init_from.update for run in runs}
    assert update < source.refresh().update


@pytest.mark.slow
def test_a_metric_that_is_never_recorded_pauses_the_search_early(scope):
    search = start_search(scope, trials=100, metric="info/eror")
    with pytest.raises(SearchFailedError, match=r"info/eror was not recorded.*info/error"):
        search.wait(TIMEOUT_SECONDS)
    wait_until(lambda: search.refresh().status == "paused")
    assert len(search.state.trials) < 100


@pytest.mark.slow
def test_a_search_is_paused_and_stopped_and_ignores_a_retuned_trial(scope, api):
    search = start_search(scope, trials=100, total_timesteps=10**9).pause()
    wait_until(lambda: search.refresh().status == "paused")
    started_count = len(search.state.trials)
    search.runs[0].retune(gamma=0.5)
    wait_until(lambda: search.refresh().trials[0].status == "discarded")
    assert (search.state.status, len(search.state.trials)) == ("paused", started_count)
    search.resume()
    wait_until(lambda: len(search.refresh().trials) > started_count)
    search.stop()
    assert (search.refresh().status, search.best) == ("ended", None)
    assert {run.state.status for run in search.runs} == {"stopped"}


@pytest.mark.slow
def test_deleting_its_runs_deletes_a_running_search(scope, api):
    search = start_search(scope, trials=100, total_timesteps=10**9)
    search.runs[0].delete()  # This pauses the search, so no trial starts after the next listing.
    for run in scope.runs():
        if run.state.sweep_id == search.id:
            run.delete()
    assert api.get(f"/api/searches/{search.id}").status_code == 404


@pytest.mark.slow
def test_a_search_survives_a_kill_in_each_phase(private_server):
    server = private_server("--cores", "1")
    search = start_search(Client(server.data_directory), trials=4, **SLOW_UPDATES)

    def restart_server():
        server.kill()
        return Client(server.start().data_directory).find_search(search.id)

    wait_until(lambda: len(search.refresh().trials) > 1 and search.state.counts.get("running"))
    earlier_trials = search.state.trials
    search = restart_server()
    assert (search.state.status, search.state.interrupted) == ("paused", True)
    assert search.state.trials[0] == earlier_trials[0]
    search.resume()
    wait_until(lambda: search.refresh().phase == "confirming")
    search = restart_server()
    server.api.request_json("POST", "/api/runs/resume-interrupted")
    assert search.wait(TIMEOUT_SECONDS).best
    assert len(server.api.request_json("GET", "/api/runs")) == len(search.runs) == 4 + 3


@pytest.mark.slow
def test_the_command_reports_only_the_confirmed_result(server, api):
    options = ["--space", "learning_rate=log:1e-4:1e-2", "--space", "n_epochs=1,3", "--trials", 3]
    options += [*TINY_OPTIONS, "--set", "total_timesteps=256", "--confirm-seeds", 2]
    output, _ = run_pposcope(server.data_directory, "search", *options)
    assert output.count("2 of 2") == 3
    assert "Too few seeds" in output
    search_id = output.splitlines()[0].split()[-1]
    resumed, _ = run_pposcope(server.data_directory, "search", "--resume", search_id)
    assert resumed == output
    assert "--space: is needed" in run_pposcope(server.data_directory, "search", code=2)[1]


def test_the_server_does_not_import_optuna():
    code = "import sys, ppo_server.api.app as a; a.create_app(); sys.exit('optuna' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
