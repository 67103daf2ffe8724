"""Retunes that change nothing or come too late, and those that come with more steps."""

import pytest

from ppo_core import Config
from ppo_core.spec.journal import Journal, JournalEntry
from ppo_server.runs.managed.retunes import add_retune
from tests.support.reference import compute_reference_fingerprints
from tests.support.server import wait_until

WIND = {"env_kwargs": {"wind": 1, "mass": 2}}


@pytest.mark.parametrize(
    ("settings", "retunes", "expected"),
    [
        ({}, [(3, {"clip_range": 0.2})], {}),
        ({}, [(3, {"clip_range": 0.2, "gamma": 0.5})], {3: {"gamma": 0.5}}),
        ({}, [(3, {"gamma": 0.5}), (3, {"gamma": 0.99})], {}),
        ({}, [(3, {"gamma": 0.5}), (4, {"gamma": 0.5})], {3: {"gamma": 0.5}}),
        ({}, [(3, {"gamma": 0.5}), (4, {"gamma": 0.99})], {3: {"gamma": 0.5}, 4: {"gamma": 0.99}}),
        ({}, [(9, {"gamma": 0.5}), (3, {"gamma": 0.99})], {9: {"gamma": 0.5}}),
        ({}, [(3, {"gamma": 0.5}), (3, {"target_kl": None})], {3: {"gamma": 0.5}}),
        ({"clip_range": "lin_0.2"}, [(1, {"clip_range": 0.2})], {1: {"clip_range": 0.2}}),
        ({"kl_target": 0.01}, [(3, {"kl_coef": 1.0})], {3: {"kl_coef": 1.0}}),
        (WIND, [(3, WIND)], {}),
        (WIND, [(3, {"env_kwargs": {"wind": 1, "size": 4}})], {3: {"env_kwargs": {"size": 4}}}),
    ],
)
def test_only_what_changes_is_journaled(settings, retunes, expected):
    config, journal = Config.parse(settings), Journal()
    for update, changes in retunes:
        journal = add_retune(config, journal, JournalEntry(from_update=update, changes=changes))
    assert {entry.from_update: entry.changes for entry in journal} == expected


def test_a_cancelled_retune_leaves_no_entry_and_no_effect(api):
    run_id = api.start_run(4, pace=0.1)
    api.wait_for_run(run_id, update=1)
    api.send_command(run_id, "pause")
    assert api.send_command(run_id, "retune", gamma=0.5)["run"]["journal"]
    assert api.send_command(run_id, "retune", gamma=0.99)["run"]["journal"] == []
    api.request_json("PATCH", f"/api/runs/{run_id}", {"pace": None})
    api.send_command(run_id, "resume")
    run = api.wait_for_run(run_id, "finished")
    assert api.get_fingerprints(run_id) == compute_reference_fingerprints(run)


def test_an_environment_argument_that_is_set_back_to_its_default_leaves_no_entry(api):
    run_id = api.start_run(pace=0.01, env="Pendulum-v1")
    api.wait_for_run(run_id, update=1)
    api.send_command(run_id, "pause")
    assert api.send_command(run_id, "retune", env_kwargs={"g": 10.0})["run"]["journal"] == []
    assert api.send_command(run_id, "retune", env_kwargs={"g": 3.7})["run"]["journal"]
    assert api.send_command(run_id, "retune", env_kwargs={"g": 10.0})["run"]["journal"] == []


def test_a_retune_is_refused_once_the_last_update_has_started(api):
    run_id = api.start_run(1, env="Walk-v0", env_kwargs={"fault": "hang", "after": 20})
    api.wait_for_run(run_id, "running")
    path = f"/api/runs/{run_id}/retune"
    # Until its worker is ready the update is not granted, and this changes nothing.
    wait_until(lambda: api.post(path, json={"gamma": 0.99}).status_code == 409)
    assert "last update has started" in api.post(path, json={"gamma": 0.5}).json()["detail"]
    assert api.get_run(run_id)["journal"] == []
    api.send_command(run_id, "extend", steps=32)
    assert api.send_command(run_id, "retune", gamma=0.5)["from_update"] == 2


def test_more_steps_take_their_changes_from_their_first_update(api):
    run_id = api.train_run(2, learning_rate="lin_0.004")
    for changes in ({"learning_rate": "fast"}, {"env_kwargs.wind": 1}):
        reply = api.post(f"/api/runs/{run_id}/extend", json={"steps": 64, "changes": changes})
        assert reply.status_code == 422
    assert api.post(f"/api/runs/{run_id}/retune", json={"gamma": 0.5}).status_code == 409
    assert api.get_run(run_id).items() >= {"status": "finished", "journal": []}.items()

    api.send_command(run_id, "extend", steps=64, changes={"learning_rate": "3e-3"})
    api.wait_for_run(run_id, "finished", update=4)
    rates = [record["scalars"]["learning_rate"] for record in api.get_records(run_id)]
    assert rates == [0.004, 0.002, 0.003, 0.003]


def test_a_fork_that_had_no_steps_for_its_change_is_no_result(api):
    parent_id = api.train_run(2)
    fork = api.send_command(parent_id, "fork", at=2, changes={"gamma": 0.5})
    assert (fork["status"], fork["update"]) == ("stopped", 2)
    assert "more steps" in fork["notice"]
    groups = api.request_json("POST", "/api/compare", {"runs": [parent_id, fork["id"]]})["groups"]
    assert [group["finished"] for group in groups] == [1, 0]

    api.send_command(fork["id"], "extend", steps=32)
    api.wait_for_run(fork["id"], "finished", update=3)
    assert api.get_records(fork["id"])[-1]["scalars"]["gamma"] == 0.5
