from math import nan

import pytest

from ppo_core.spec.config import Config
from ppo_core.spec.journal import JournalEntry
from ppo_server.analysis.groups import format_group_labels, group_runs
from ppo_server.runs.managed.state import ManagedRun
from ppo_server.storage.stored_run import StoredRun
from tests.support.server import Server
from tests.support.synthetic import add_synthetic_run, open_store

LENGTH = 20


@pytest.fixture(scope="module")
def table_server(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("table") / "data"
    with open_store(data_directory) as store:

        def add_run(name, success_rate, fields=None, **settings):
            returns = [0] * (LENGTH - 2) + [90 * success_rate, 110 * success_rate]
            scalars = {"success_rate": [success_rate] * LENGTH, "rare": [7] + [nan] * (LENGTH - 1)}
            fields = {"name": name, "project": "study"} | (fields or {})
            add_synthetic_run(store, returns, fields, scalars, **settings)

        for seed, success_rate in enumerate([0.9, 0.5, 0.4]):
            add_run(f"lucky {seed}", success_rate, seed=seed)
        for seed, success_rate in enumerate([0.85, 0.95]):
            fields = {"tags": ["Best one", "b"]}
            add_run(f"steady {seed}", success_rate, fields, seed=seed, clip_range=0.1)
        add_run("crashed", 0, {"status": "failed", "notes": "Außer"}, seed=2, clip_range=0.1)
        retune = JournalEntry(from_update=5, changes={"gamma": 0.9})
        add_run("retuned", 0.1, {"journal": [retune], "project": "other"})
        settings = {"learning_rate": "lin_0.001", "net_arch": [8, 8], "env_kwargs": {"wind": 2}}
        add_run("scheduled", 0.1, {"project": "other"}, **settings)
        external_settings = {"status": "draft", "lr": 0.5, "seed": 1}
        store.runs.add(
            StoredRun(
                driver="imported",
                name="log",
                status="finished",
                external_settings=external_settings,
            )
        )
    server = Server(data_directory, imports=()).start()
    yield server
    server.stop()
    assert "Traceback" not in server.log.read_text()


def query_table(server, **query):
    """The table, with each row's and group's values by column key under `cells`."""
    while (table := server.api.get("/api/run-table", params=query).json()).get("pending_count"):
        pass
    for row in table["rows"] + (table["groups"] or []):
        row["cells"] = dict(zip(table["visible_keys"], row["values"], strict=True))
    return table


def list_names(server, text, **query):
    return sorted(row["cells"]["name"] for row in query_table(server, filter=text, **query)["rows"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("success_rate > 0.8", ["lucky 0", "steady 0", "steady 1"]),
        ("success_rate>=90%", ["lucky 0", "steady 1"]),
        ("episode_return ≥ 95", ["steady 1"]),
        ("success_rate > .8 and clip_range == 1e-1, seed=1", ["steady 1"]),
        ("clip_range = 0.1 status != finished", ["crashed"]),
        ("status = FAILED | stopped", ["crashed"]),
        ('tags = "best one"', ["steady 0", "steady 1"]),
        ("tag != b clip_range < 0.2", ["crashed"]),
        ("name ~ uck seed = 0|2", ["lucky 0", "lucky 2"]),
        ("steady 1", ["steady 0", "steady 1"]),  # The environment is CartPole-v1.
        ("AUSSER", ["crashed"]),
        ("gamma < 0.95", ["retuned"]),
        ("learning_rate > 5e-4", ["scheduled"]),
        ("learning_rate = lin_0.001", ["scheduled"]),
        ("net_arch = [8,8] wind = 2", ["scheduled"]),
        ("project = none", ["log"]),
        ("setting.status = draft lr = 0.5 driver = imported", ["log"]),
        ("created < 2000-01-01", []),
        ("created > 2000-01-01 timesteps < 2k", ["log"]),
        ("eval_return > 0", []),
    ],
)
def test_a_filter_selects_runs(table_server, text, expected):
    assert list_names(table_server, text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sucess_rate > 0.8", "Did you mean success_rate?"),
        ("success_rate > 0,8", "Write decimals with a point"),
        ("success_rate >", "needs a value"),
        ("success_rate > high", "needs a number"),
        ("success_rate > nan", "needs a number"),
        ("success_rate => 0.8", "needs a value"),
        ("0.5 < success_rate", "not a column"),
        ("seed = 1 or seed = 2", "Use | between values"),
        ("status = failed,stopped", "Use | between values"),
        ("status = done", "unknown status 'done'"),
        ("success_rate > 80", "such as 0.8 or 80%"),
        ("return > high", "needs a number after 'episode_return >'"),
        ("seed > 1|2", "takes one value"),
        ("created > yesterday", "YYYY-MM-DD"),
        ('"unclosed', "cannot be read"),
    ],
)
def test_a_malformed_filter_is_refused_with_its_cause(table_server, text, message):
    reply = table_server.api.get("/api/run-table", params={"filter": text})
    assert reply.status_code == 422
    assert message in reply.json()["detail"]


def test_only_the_settings_that_differ_among_the_listed_runs_are_shown(table_server):
    def list_settings(**query):
        table = query_table(table_server, **query)
        kinds = {column["key"]: column["kind"] for column in table["columns"]}
        return [key for key in table["visible_keys"] if kinds[key] == "setting"]

    assert list_settings(project="study") == ["seed", "clip_range"]
    assert list_settings(project="study", filter="lucky") == ["seed"]
    assert list_settings(project="study", show="gamma", hide="seed") == ["clip_range", "gamma"]
    assert list_settings(project="other") == [
        "learning_rate",
        "gamma",
        "net_arch",
        "env_kwargs.wind",
    ]
    table = query_table(table_server, project="other")
    assert [list(row["texts"].values()) for row in table["rows"]] == [
        ["lin_0.001"],
        ["0.99 → 0.9 from update 5"],
    ]


def test_final_values_and_intervals_are_those_of_a_comparison(table_server):
    table = query_table(table_server, project="study", group=True, show="rare")
    body = {"runs": [row["id"] for row in table["rows"]], "metric": "success_rate"}
    compared = table_server.api.request_json("POST", "/api/compare", body)["groups"]
    index = str(table["visible_keys"].index("success_rate"))
    assert [group["seed_count"] for group in table["groups"]] == [2, 3]
    for group, expected in zip(reversed(table["groups"]), compared, strict=True):
        assert (group["id"], group["label"]) == (expected["id"], expected["label"])
        assert group["cells"]["episode_return"] == pytest.approx(expected["final_return"]["value"])
        actual = [group["cells"]["success_rate"], *group["intervals"][index]]
        assert actual == pytest.approx(list(expected["final_value"].values()))
        assert (group["cells"]["seed"], group["cells"]["rare"]) == (None, 7)


def test_a_metric_condition_keeps_or_drops_whole_groups(table_server):
    names = list_names(table_server, "success_rate > 0.8", group=True)
    assert names == ["crashed", "steady 0", "steady 1"]


def test_the_table_follows_training_edits_and_deletion(server, api):
    def get_cells():
        [row] = query_table(server, filter=f'id = "{run_id}"', show=["project", "entropy"])["rows"]
        return row["cells"]

    run_id = api.train_run(2)
    assert get_cells()["entropy"] == api.get_records(run_id)[-1]["scalars"]["entropy"]
    api.send_command(run_id, "extend", steps=32)
    api.wait_for_run(run_id, "finished", update=3)
    edit = {"runs": [run_id, "deleted"], "project": " moved ", "add_tags": ["a", "b"]}
    api.request_json("PATCH", "/api/runs", edit)
    api.request_json("PATCH", "/api/runs", {"runs": [run_id], "remove_tags": ["a"]})
    cells = get_cells()
    assert cells["entropy"] == api.get_records(run_id)[-1]["scalars"]["entropy"]
    assert (cells["project"], cells["tag"], cells["timesteps"]) == ("moved", ["b"], 96)
    api.request_json("DELETE", f"/api/runs/{run_id}")
    assert list_names(server, f'id = "{run_id}"') == []


def test_an_edit_of_many_runs_changes_all_or_none(table_server):
    api = table_server.api
    before = api.request_json("GET", "/api/runs")
    edit = {"runs": [run["id"] for run in before], "add_tags": list(map(str, range(49)))}
    assert "more than 50 tags" in api.patch("/api/runs", json=edit).json()["detail"]
    assert api.request_json("GET", "/api/runs") == before


def test_a_group_label_has_its_environment_and_what_differs_within_that():
    configs = [
        Config(),
        Config(total_timesteps=9, gamma=0.5),
        Config(env="Acrobot-v1", n_steps=8, env_kwargs={"gamma": 1, "wind": 0}),
        Config(env="Acrobot-v1", n_steps=8, env_kwargs={"gamma": 2, "wind": 1}),
        Config(env="Pendulum-v1", gamma=0.9),
    ]
    runs = [ManagedRun(StoredRun(config=config)).describe() for config in configs]
    assert list(format_group_labels(group_runs(runs)).values())[1:] == [
        "CartPole-v1, gamma 0.5, total_timesteps 9",
        "Acrobot-v1, env_kwargs.gamma 1, wind 0",
        "Acrobot-v1, env_kwargs.gamma 2, wind 1",
        "Pendulum-v1",
    ]
