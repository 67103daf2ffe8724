"""The read-only link: what it can request, and its revocation."""

import json
import re

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from ppo_server.api.app import create_app
from ppo_server.api.read_only import READ_ONLY_ROUTES
from ppo_server.client import Client
from tests.support.command import run_pposcope
from tests.support.server import TIMEOUT_SECONDS

LINK_ROUTE = "/api/read-only-link"
ROUTES = {
    (method.upper(), path)
    for path, methods in create_app().openapi()["paths"].items()
    for method in methods
    if path != "/api/health"
}


def build_headers(key):
    return {"Authorization": f"Bearer {key}"}


def get_status_code(server, key):
    return server.api.get("/api/runs", headers=build_headers(key)).status_code


@pytest.fixture
def key(api):
    yield api.request_json("POST", LINK_ROUTE)["key"]
    api.request_json("DELETE", LINK_ROUTE)


def test_every_route_is_refused_unless_it_is_listed(server, api, key):
    assert {("WEBSOCKET", "/api/stream")} == READ_ONLY_ROUTES - ROUTES
    run_id = api.train_run(2)
    run, workers = api.get_run(run_id), server.find_workers("job")
    for method, template in sorted(ROUTES):
        path = re.sub(r"\{\w+\}", run_id, template)
        body = None if method in ("GET", "DELETE") else {"runs": [run_id]}
        reply = api.request(method, path, json=body, headers=build_headers(key))
        if (method, template) in READ_ONLY_ROUTES:
            assert reply.status_code in (200, 404, 422), (method, template)
        else:
            assert (reply.status_code, reply.json()["code"]) == (403, "read_only_link"), template
    assert api.get_run(run_id) == run
    assert set(server.find_workers("job")) <= set(workers)


@pytest.mark.parametrize(
    "path", ["/api/session", "/api/sign-in-codes", LINK_ROUTE, "/api/export", "/api/backup"]
)
def test_the_link_gives_no_other_credential_and_no_download(path):
    assert path not in {template for _, template in READ_ONLY_ROUTES}


def test_the_key_is_no_credential_outside_the_api(api, key):
    assert api.get("/openapi.json", headers=build_headers(key)).status_code == 401


def test_revoking_ends_the_links_websockets_and_no_others(server, api, key):
    assert (
        api.request_json("POST", LINK_ROUTE) == api.request_json("GET", LINK_ROUTE) == {"key": key}
    )
    headers = build_headers(key)
    with server.open_stream(additional_headers=headers) as viewer, server.open_stream() as owner:
        assert json.loads(viewer.recv(TIMEOUT_SECONDS))["complete"]
        api.request_json("DELETE", LINK_ROUTE)
        run_id = api.start_run(1)
        while run_id not in owner.recv(TIMEOUT_SECONDS):
            continue
        with pytest.raises(ConnectionClosed):
            while True:
                assert run_id not in viewer.recv(TIMEOUT_SECONDS)
    with pytest.raises(InvalidStatus):
        server.open_stream(additional_headers=headers)
    assert api.request_json("GET", LINK_ROUTE) == {"key": None}
    new_key = api.request_json("POST", LINK_ROUTE)["key"]
    assert [get_status_code(server, each) for each in (key, new_key)] == [401, 200]


@pytest.mark.slow
def test_the_link_survives_a_restart_until_it_is_revoked_or_the_token_changes(private_server):
    server = private_server(imports=())
    link = run_pposcope(server.data_directory, "share")[0].strip()
    assert link == Client(server.data_directory).create_read_only_link()
    assert server.token not in link
    key = httpx.URL(link).fragment.removeprefix("read-only=")
    server.stop()
    assert get_status_code(server.start(), key) == 200

    server.stop()
    run_pposcope(server.data_directory, "share", "--revoke")
    assert get_status_code(server.start(), key) == 401

    key = server.api.request_json("POST", LINK_ROUTE)["key"]
    server.stop()
    (server.data_directory / "token").unlink()
    assert get_status_code(server.start(), key) == 401
