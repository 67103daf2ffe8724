import numpy as np
import pandas as pd
import pytest

from pposcope.records import RATIO_EDGES
from tests.support.synthetic import STEPS_PER_UPDATE, add_synthetic_run, open_store

RETUNE = {"from_update": 21, "changes": {"clip_range": 0.05}}


def get_series(api, run, key, **options):
    reply = api.request_json("POST", "/api/series", {"runs": [run], "keys": [key]} | options)
    return reply["runs"][0]["series"][key]


@pytest.fixture(scope="module")
def retuned(server):
    return server.api.train_run(40, journal=[RETUNE])


@pytest.mark.parametrize("axis", ["timesteps", "update", "training_time"])
def test_a_short_run_is_returned_in_full_with_its_retune_and_fork_point(api, retuned, axis):
    rows = [record | record["scalars"] for record in api.get_records(retuned)]
    fork = api.send_command(retuned, "fork", at=30)["id"]
    body = {"runs": [retuned, "deleted", fork], "keys": ["episode_return"], "x": axis}
    parent, child = api.request_json("POST", "/api/series", body | {"smoothing": 0.6})["runs"]

    ended = [row for row in rows if "episode_return" in row]
    returns = parent["series"]["episode_return"]
    assert returns["x"] == [row[axis] for row in ended]
    assert returns["y"] == [row["episode_return"] for row in ended]
    assert returns["update"] == [row["update"] for row in ended]
    smoothed = pd.Series(returns["y"]).ewm(alpha=0.4).mean().tolist()
    assert returns["smoothed"]["y"] == pytest.approx(smoothed)
    assert parent["marks"] == child["marks"] == [RETUNE | {"x": rows[19][axis]}]
    assert (parent["fork_x"], child["fork_x"]) == (None, rows[29][axis])


def test_a_live_run_is_followed_to_its_newest_update_without_losing_an_extreme(api):
    run = api.start_run(300)
    for update in (1, 50, 120, 300):
        api.wait_for_run(run, update=update)
        downsampled = get_series(api, run, "grad_norm", points=32)
        assert downsampled["update"][-1] >= update
        assert len(downsampled["x"]) <= 32
        complete = [record["scalars"]["grad_norm"] for record in api.get_records(run)]
        complete = complete[: downsampled["update"][-1]]
        assert (min(downsampled["y"]), max(downsampled["y"])) == (min(complete), max(complete))


def test_a_long_run_keeps_its_spikes_and_gives_detail_on_zoom(private_server, tmp_path):
    returns = np.random.default_rng(0).normal(size=20_000)
    spikes = list(range(301, 20_000, 997))
    returns[np.array(spikes) - 1] = 99
    with open_store(tmp_path / "long") as store:
        run = add_synthetic_run(store, returns)
    api = private_server(data_directory=tmp_path / "long").api

    complete = get_series(api, run, "episode_return")
    assert len(complete["x"]) <= 300
    assert [u for u, y in zip(complete["update"], complete["y"], strict=True) if y == 99] == spikes
    zoomed = get_series(
        api, run, "episode_return", range=[16_300 * STEPS_PER_UPDATE, 16_400 * STEPS_PER_UPDATE]
    )
    assert zoomed["y"] == returns[16_298:16_401].tolist()
    columns = api.request_json("GET", f"/api/runs/{run}/ratio-map")["update"]
    assert (columns[0], columns[-1]) == (1, 20_000)
    assert 50 <= len(columns) <= 100


@pytest.mark.parametrize(("query", "epochs"), [("", [0, 1]), ("&epoch=0", [0]), ("&epoch=9", [1])])
def test_the_ratio_map_holds_the_stored_histograms_and_clip_ranges(api, retuned, query, epochs):
    records = api.get_records(retuned)
    ratio_map = api.request_json(
        "GET", f"/api/runs/{retuned}/ratio-map?x=update&low=19&high=22{query}"
    )
    assert ratio_map["update"] == ratio_map["x"] == [18, 19, 20, 21, 22, 23]
    assert ratio_map["clip_range"] == [0.2] * 3 + [0.05] * 3
    assert [mark["x"] for mark in ratio_map["run"]["marks"]] == [20]
    counts = np.array([r["histograms"]["ratios"] for r in records[17:23]])[:, epochs].sum(axis=1)
    shares = np.array(ratio_map["density"]) * np.diff(RATIO_EDGES)
    np.testing.assert_allclose(shares, counts / counts.sum(axis=1, keepdims=True), atol=1e-5)


def test_a_run_with_no_update_has_empty_series(api):
    run = api.start_run(env="Walk-v0", env_kwargs={"fault": "raise", "after": 5})
    api.wait_for_run(run, "failed")
    assert get_series(api, run, "entropy") == {"x": [], "y": [], "update": [], "smoothed": None}
    assert api.request_json("GET", f"/api/runs/{run}/ratio-map")["density"] == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"keys": ["entropi"]}, "Did you mean entropy?"),
        ({"smoothing": 1}, "smoothing"),
        ({"runs": ["a"] * 1000, "points": 2000}, "at most 1000000"),
    ],
)
def test_bad_requests_name_their_cause(api, body, cause):
    reply = api.post("/api/series", json={"runs": [], "keys": ["entropy"]} | body)
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]
