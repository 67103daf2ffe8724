"""The rules that the page asks the server for: commands, methods, forks, parsing, error codes."""

import pytest

from tests.support.server import TINY_SETTINGS

STATUS_COMMANDS = {"pause", "resume", "step", "stop", "retune"}


def get_status_commands(run):
    return STATUS_COMMANDS.intersection(run["allowed_commands"])


def test_allowed_commands_follow_the_status(api):
    run_id = api.start_run(pace=20)
    running = api.wait_for_run(run_id, "running", update=1)
    assert running["driver"] == "managed"
    assert get_status_commands(running) == {"pause", "stop", "retune"}
    api.send_command(run_id, "pause")
    paused = api.wait_for_run(run_id, "paused")
    assert get_status_commands(paused) == {"resume", "step", "stop", "retune"}
    assert get_status_commands(api.send_command(run_id, "stop")) == {"resume"}

    finished = api.get_run(api.train_run(1))
    assert get_status_commands(finished) == set()
    assert {"extend", "fork", "evaluate"} <= set(finished["allowed_commands"])
    assert api.post(f"/api/runs/{finished['id']}/pause").json()["code"] == "command_not_allowed"


def test_a_run_and_a_draft_method_list_the_same_settings_and_metrics(api):
    run = api.get_run(api.train_run(1, estimator="trajectory", objective="log_prob"))
    usage = api.request_json("GET", "/api/method?estimator=trajectory&objective=log_prob")
    assert run["used_settings"] == usage["used_settings"]
    assert run["used_metrics"] == usage["used_metrics"]
    assert "learning_rate" in usage["used_settings"]
    assert usage["unused_settings"]["clip_range"] == "Does not apply to the log_prob objective."
    assert usage["unused_metrics"]["value_loss"] == "Does not apply to the trajectory estimator."
    assert not api.get_records(run["id"])[0]["scalars"].keys() & usage["unused_metrics"].keys()


def test_fork_defaults_hold_the_journal_up_to_the_fork_point(api):
    journal = [{"from_update": 3, "changes": {"gamma": 0.5}}]
    run_id = api.train_run(4, journal=journal, learning_rate="lin_0.001")

    def get_defaults(**query):
        return api.get(f"/api/runs/{run_id}/fork-defaults", params=query).json()

    before, after, last = (get_defaults(at=at) for at in (2, 3, 4))
    assert (before["settings"]["gamma"], after["settings"]["gamma"]) == (0.99, 0.5)
    assert after["settings"]["learning_rate"] == "lin_0.001"
    assert "retuned after update 2" in before["control_needed_reason"]
    assert after["control_needed_reason"] is None
    assert "shorter budget" in get_defaults(at=3, total_timesteps="1e3")["control_needed_reason"]
    assert (after["suggested_total_timesteps"], last["suggested_total_timesteps"]) == (128, 256)
    assert after["budget_notice"] is last["budget_problem"] is None
    assert "used up its 128 steps" in last["budget_notice"]
    assert "more than the 96 steps" in get_defaults(at=3, total_timesteps="96")["budget_problem"]
    assert get_defaults(at=3, total_timesteps="97")["budget_problem"] is None
    assert get_defaults(at=0, total_timesteps="1")["budget_problem"] is None
    assert "kl_coef" not in last["editable_settings"]
    assert get_defaults(at=5)["problems"][0]["code"] == "out_of_range"


def test_typed_numbers_are_parsed_by_the_server(api):
    typed = {"values": {"gamma": " 9e-1 ", "batch_size": "1_024", "target_kl": "off"}}
    parsed = api.request_json("POST", "/api/settings/parse", typed)["values"]
    assert parsed == {"gamma": 0.9, "batch_size": 1024, "target_kl": None}

    step = {"reward": "\N{MINUS SIGN}2", "value": "0", "old_log_prob": -1, "new_log_prob": -1}
    assert api.request_json("POST", "/api/trace", {"steps": [step]})["rows"][0]["reward"] == -2
    [problem] = api.post("/api/trace", json={"steps": [step | {"value": "0,5"}]}).json()["problems"]
    assert problem["field"] == "steps.0.value"
    assert "with a point" in problem["message"]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("clip_range", "0.1, 0.2 0.3,", 3),
        ("n_steps", "64,128", 2),
        ("net_arch", "[8, 8] [4],[2]", 3),
        ("env_kwargs", "{sutton_barto_reward: true}, {}", 2),
        ("vf_coef", "0,5", "ambiguous_comma"),
        ("n_steps", "1,024", "ambiguous_comma"),
        ("n_steps", "10,240 20,480", "ambiguous_comma"),
        ("gamma", "0.5 5e-1", "duplicate"),
        ("gamma", " , ", "missing"),
    ],
)
def test_typed_lists_of_swept_values_are_parsed_by_the_server(api, name, text, expected):
    body = {"config": TINY_SETTINGS, "vary": {name: text}, "seeds": 1}
    reply = api.post("/api/sweeps/preview", json=body).json()
    assert (reply["problems"][0]["code"] if "problems" in reply else reply["runs"]) == expected


def test_every_error_has_a_code(api):
    assert api.get("/api/runs/absent").json()["code"] == "not_found"
    assert api.put("/api/runs").json()["code"] == "method_not_allowed"
    assert api.get("/api/runs", headers={"Authorization": ""}).json()["code"] == "unauthorized"
    assert api.post("/api/runs", content=b"{").json()["code"] == "invalid_json"
    invalid = api.post("/api/runs", json={"pace": 0, "colour": 1}).json()
    assert invalid["code"] == "invalid_input"
    codes = {problem["field"]: problem["code"] for problem in invalid["problems"]}
    assert codes == {"pace": "out_of_range", "colour": "unknown_field"}
