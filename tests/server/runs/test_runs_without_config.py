"""Runs with free-form settings and undeclared metrics, beside a managed run."""

import json
import math

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ppo_server.client import Client
from ppo_server.storage.stored_run import StoredRun
from pposcope.records import Episodes, Histogram, Histograms, Record
from tests.support.command import run_pposcope
from tests.support.server import Server
from tests.support.synthetic import add_synthetic_run, open_store

NO_HISTOGRAMS = Histograms([], Histogram(0, 0, []), None)


def add_imported_run(store, **settings):
    run = store.runs.add(
        StoredRun(driver="imported", status="finished", external_settings=settings)
    )
    scalars = [
        {"episode_return": 10.0 * n, "info/height": n / 2, "=sum": 1, "seed": 9} for n in (1, 2)
    ]
    episodes = Episodes(returns=[20.0], lengths=[])  # A script need not report lengths.
    store.records.append(
        run.id,
        [Record(n, 100 * n, "", scalars[n - 1], episodes, NO_HISTOGRAMS) for n in (1, 2)],
    )
    return run.id


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A server, and the ids of two seeds of a script, a run with no settings, and a managed run."""
    directory = tmp_path_factory.mktemp("imported") / "data"
    with open_store(directory) as store:
        run_ids = [
            add_imported_run(
                store, env="CartPole-v1", seed=seed, gamma=0.5, optimizer={"name": "sgd"}
            )
            for seed in (1, 2)
        ]
        run_ids += [add_imported_run(store), add_synthetic_run(store, [1, 2])]
    assert f"{run_ids[2]}  Run #3" in run_pposcope(directory, "list")[0]
    server = Server(directory, imports=()).start()
    yield server, run_ids
    server.stop()
    assert "Traceback" not in server.log.read_text()


def test_it_is_listed_and_allows_only_editing(served):
    server, (run_id, *_) = served
    run = server.api.request_json("PATCH", f"/api/runs/{run_id}", {"name": "mine"})
    assert (run["config"], run["env"], run["allowed_commands"]) == (None, "CartPole-v1", [])
    assert run["metric_keys"] == ["=sum", "episode_return", "info/height", "seed"]
    assert run["external_settings"]["optimizer"] == {"name": "sgd"}
    for command, body in [("resume", None), ("fork", {"at": 1}), ("evaluate", {})]:
        reply = server.api.post(f"/api/runs/{run_id}/{command}", json=body)
        assert (reply.status_code, reply.json()["code"]) == (409, "command_not_allowed")
    assert server.api.get(f"/api/export?format=recipe&run={run_id}").status_code == 409
    assert server.api.get(f"/api/runs/{run_id}/fork-defaults?at=1").status_code == 409


def test_it_is_charted_and_compared(served):
    server, run_ids = served
    body = {"runs": run_ids, "keys": ["info/height"]}
    series = server.api.request_json("POST", "/api/series", body)["runs"]
    assert [run["series"]["info/height"]["y"] for run in series] == [[0.5, 1]] * 3 + [[]]
    [group] = server.api.request_json("POST", "/api/compare/bands", body)["groups"]
    assert group["bands"]["info/height"]["centre"] == [0.5, 1]
    ratio_map = server.api.request_json("GET", f"/api/runs/{run_ids[0]}/ratio-map")
    assert (ratio_map["clip_range"], max(ratio_map["density"][0])) == ([None, None], 0)
    comparison = server.api.request_json("POST", "/api/compare", {"runs": run_ids})
    assert [(g["label"], g["seeds"], g["final_return"]["value"]) for g in comparison["groups"]] == [
        ("gamma 0.5 (imported)", 2, 20),
        ("Run #3 (imported)", 1, 20),
        ("gamma 0.99", 1, 2),
    ]


def test_its_undeclared_metrics_are_exported(served, tmp_path):
    server, run_ids = served
    with Client(server.data_directory) as client:
        runs = client.find_runs(run_ids[2:])
        table = client.table(*runs)
        assert b'"\'=sum"' in b"".join(client.download("csv", *runs))
        exported = json.loads(b"".join(client.download("json", *runs)))
        [events_path] = client.export("tensorboard", runs[0], to=tmp_path)
    np.testing.assert_array_equal(table["info/height"], [0.5, 1, math.nan, math.nan])
    np.testing.assert_array_equal(table["seed"], [math.nan, math.nan, 0, 0])
    assert (table["=sum"][0], table["scalars/seed"][0]) == (1, 9)
    assert exported[0]["records"][1]["scalars"]["info/height"] == 1
    events = EventAccumulator(str(events_path.parent)).Reload().Scalars("info/height")
    assert [(event.step, event.value) for event in events] == [(100, 0.5), (200, 1)]
