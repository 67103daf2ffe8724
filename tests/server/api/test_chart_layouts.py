import pytest

from ppo_server.schemas.chart_layouts import MAX_CHARTS

DEFAULT = {"sections": {}, "order": [], "log_scale": []}
LAYOUT = {
    "sections": {"metric:info/größe": "pinned", "advantages": "hidden"},
    "order": ["metric:entropy", "ratios"],
    "log_scale": ["metric:value_loss"],
}


@pytest.mark.slow
def test_a_layout_is_kept_for_its_project_and_view_across_a_restart(private_server, tmp_path):
    server = private_server(data_directory=tmp_path / "data")
    server.api.put("/api/chart-layouts/live?project=a%2Fb", json=LAYOUT).raise_for_status()
    server.stop()

    api = private_server(data_directory=tmp_path / "data").api
    assert api.request_json("GET", "/api/chart-layouts/live?project=a%2Fb") == LAYOUT
    for other in ("live", "live?project=a", "compare?project=a%2Fb"):
        assert api.request_json("GET", f"/api/chart-layouts/{other}") == DEFAULT


@pytest.mark.parametrize(
    "changes",
    [{"sections": {"ratios": "top"}}, {"order": ["a"] * (MAX_CHARTS + 1)}, {"log_scale": [1]}],
)
def test_an_invalid_layout_is_refused_and_the_stored_one_stays(api, changes):
    path = "/api/chart-layouts/live?project=invalid-layout"
    api.put(path, json=LAYOUT).raise_for_status()
    response = api.put(path, json=LAYOUT | changes)
    assert response.status_code == 422
    assert response.json()["problems"][0]["field"].startswith(*changes)
    assert api.request_json("GET", path) == LAYOUT
