"""The wording of request errors."""

import pytest

WHOLE_UPDATE = "a whole number from 0 to 1000000000000"


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("/runs", {"pace": 0}, "pace: must be a number from 0.01 to 10000; got 0."),
        ("/runs", {"pace": "1,5"}, "pace: must be a number from 0.01 to 10000; got '1,5'."),
        ("/runs/1/fork", {"at": None}, f"at: must be {WHOLE_UPDATE}; got nothing."),
        ("/runs/1/fork", {"at": 1.5}, f"at: must be {WHOLE_UPDATE}; got 1.5."),
        ("/runs/1/fork", {}, "at: Field required"),
        (
            "/runs",
            {"journal": [{"from_update": 0, "changes": {}}]},
            "journal.0.from_update: must be a whole number that is at least 1; got 0.",
        ),
        (
            "/runs/1/updates?limit=0",
            None,
            "limit: must be a whole number from 1 to 5000; got '0'.",
        ),
        (
            "/export?format=policy&run=1&update=last",
            None,
            f"update: must be {WHOLE_UPDATE}, or best; got 'last'.",
        ),
        (
            "/compare",
            {"runs": [], "statistic": "mode"},
            "statistic: must be 'mean', 'median' or 'iqm'",
        ),
    ],
)
def test_a_bad_value_is_answered_with_the_fields_range(api, path, body, expected):
    reply = api.request("GET" if body is None else "POST", f"/api{path}", json=body)
    assert (reply.status_code, reply.json()["detail"]) == (422, expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("clip_coef", "clip_range"),
        ("LR", "learning_rate"),
        ("update-epochs", "n_epochs"),
        ("kl_coeff", "kl_coef"),
    ],
)
def test_an_unknown_setting_suggests_the_one_that_it_means(api, name, expected):
    reply = api.post("/api/runs", json={"config": {name: 1}})
    assert reply.json()["detail"] == f"{name}: is not a setting. Did you mean {expected}?"
