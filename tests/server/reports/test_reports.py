"""The HTML report's data and the summary table, through the client and the command line."""

import csv
import io
import json
import re

import pytest
import yaml

from ppo_core import SettingsError
from ppo_server.client import Client
from tests.support.command import run_pposcope
from tests.support.reports import MARKUP, PRIVATE_DIRECTORY, add_report_runs
from tests.support.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("reports") / "data"
    add_report_runs(data_directory)
    server = Server(data_directory, imports=()).start()
    yield server
    server.stop()


@pytest.fixture
def scope(server):
    return Client(server.data_directory)


def read_report_data(html):
    return json.loads(re.search(r'id="report">(.*?)</script>', html)[1])


def read_rows(text):
    return list(csv.DictReader(io.StringIO(text, newline=""), quoting=csv.QUOTE_NONNUMERIC))


def test_the_summary_is_the_comparisons_table_best_first(scope):
    runs = scope.runs()[:11]
    rows = read_rows(b"".join(scope.download("summary", *runs)).decode())
    assert [row["settings/clip_range"] for row in rows] == [0.3, 0.1, 0.2]
    assert [(row["rank"], row["finished"], row["failed"]) for row in rows] == [
        (1, 5, 0),
        (2, 5, 0),
        ("", 0, 1),
    ]
    # The t interval of 200 to 204 is 202 ± 2.776 · sqrt(2.5 / 5).
    estimate = [rows[0][f"final_return{suffix}"] for suffix in ("_low", "", "_high")]
    assert estimate == pytest.approx([200.037, 202, 203.963], abs=1e-3)
    assert rows[0]["runs"].split() == [run.id for run in runs[5:10]]
    assert "none of its runs has finished" in rows[2]["notes"]

    by_distance = b"".join(scope.download("summary", *runs, metric="info/distance")).decode()
    assert read_rows(by_distance)[0]["settings/clip_range"] == 0.1
    with pytest.raises(SettingsError, match="Did you mean"):
        list(scope.download("summary", *runs, metric="info/distanse"))


def test_a_report_holds_the_comparison_and_recipes_that_match_the_api(scope, tmp_path):
    runs = scope.runs()[:10]
    (path,) = scope.export("html", *runs, to=tmp_path, metric="info/distance")
    assert path.name == "10-runs-report.html"
    report = read_report_data(path.read_text("utf-8"))
    comparison = scope.compare(*runs, metric="info/distance")
    assert report["comparison"] == comparison.model_dump(mode="json")
    assert [chart["key"] for chart in report["charts"]] == ["info/distance", "episode_return"]
    assert report["runs"][7]["recipe"] == b"".join(scope.download("recipe", runs[7])).decode()


def test_a_report_holds_no_credential_or_local_path(server, scope):
    api = server.api
    link = scope.create_read_only_link()
    session_key = api.request_json("POST", "/api/session")["key"]
    notes = f"{server.link} {server.token} {session_key} {link} in {server.data_directory}"
    first = scope.runs()[0]
    api.request_json("PATCH", f"/api/runs/{first.id}", {"notes": notes, "name": server.token})
    for index in range(2):
        body = {
            "source_id": f"{PRIVATE_DIRECTORY}/{index}",
            "name": f"{PRIVATE_DIRECTORY}/logs",
            "settings": {"log_dir": f"{PRIVATE_DIRECTORY}/{index}", "=1+1": f"-{index}+x"},
        }
        api.request_json("POST", "/api/imported-runs", body)

    html = b"".join(scope.download("html", *scope.runs())).decode()
    secrets = (server.token, session_key, link.split("=")[-1], str(server.data_directory))
    for secret in (*secrets, "private user", "secret-project", MARKUP):
        assert secret not in html
    report = read_report_data(html)
    assert yaml.safe_load(report["runs"][0]["recipe"])["name"] == "<token>"
    assert re.fullmatch(r"FileNotFoundError: '<path \d+>'", report["runs"][10]["error"])
    imported_groups = report["comparison"]["groups"][-2:]
    assert len({group["settings"]["log_dir"] for group in imported_groups}) == 2

    rows = read_rows(b"".join(scope.download("summary", *scope.runs()[-2:])).decode())
    assert [row["settings/=1+1"] for row in rows] == ["'-0+x", "'-1+x"]


@pytest.mark.slow
def test_the_command_prints_a_summary_and_writes_a_report(server, scope, tmp_path):
    run_ids = [run.id for run in scope.runs()[:10]]
    command = (server.data_directory, "export", *run_ids)
    options = ("--metric", "info/distance", "--direction", "maximize")
    output, _ = run_pposcope(*command, "--format", "summary", *options)
    assert [row["final_value"] for row in read_rows(output)] == pytest.approx([2.02, 1.02])
    output, _ = run_pposcope(*command, "--format", "html", cwd=tmp_path)
    assert output == "Wrote 10-runs-report.html\n"
    assert len(read_report_data((tmp_path / "10-runs-report.html").read_text())["runs"]) == 10
    _, error = run_pposcope(*command, *options, code=2)
    assert "only goes with --format summary or html" in error
