"""Access rules and limits, tried on the test server."""

import re
import sys

import httpx
import psutil
import pytest
from websockets.exceptions import InvalidStatus

from ppo_server import limits
from ppo_server.api.app import create_app
from ppo_server.runtime.data_directory import DataDirectory

FILES = ["/", "/main.js", "/bundle.js", "/bundle.css", "/plotly.min.js", "/embed"]
ROUTES = [("GET", "/openapi.json"), ("GET", "/api/runs/1.js")] + [
    (method.upper(), re.sub(r"\{\w+\}", "1", path))
    for path, methods in create_app().openapi()["paths"].items()
    for method in methods
    if path != "/api/health"
]


@pytest.fixture
def anonymous_client(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
        yield client


def list_unauthorized_cases(server):
    return [
        ({}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Authorization": f"Basic {server.token}"}, 401),
        ({"Cookie": f"pposcope-{DataDirectory(server.data_directory).realm}={server.token}"}, 401),
        (server.headers | {"Origin": "http://a.example", "X-Forwarded-Host": "a.example"}, 403),
        (server.headers | {"Origin": "http://localhost:1", "X-Forwarded-Host": "localhost:2"}, 403),
        (server.headers | {"Origin": "http://elsewhere.example"}, 403),
        (server.headers | {"Origin": "http://127.0.0.1:1"}, 403),
        (server.headers | {"Origin": "null"}, 403),
    ]


def test_only_the_health_check_and_the_page_files_are_public(server, anonymous_client):
    assert anonymous_client.get("/api/health").status_code == 200
    hosts = ["elsewhere.example", f"localhost.elsewhere.example:{server.port}", ""]
    cases = list_unauthorized_cases(server) + [
        (server.headers | {"Host": host}, 403) for host in hosts
    ]
    for method, path in ROUTES:
        for headers, status in cases:
            reply = anonymous_client.request(method, path, headers=headers)
            assert reply.status_code == status, (method, path, headers)
    assert anonymous_client.get("/api/runs", params={"token": server.token}).status_code == 401
    for path in FILES:
        assert anonymous_client.get(path).status_code == 200
        assert anonymous_client.get(path, headers={"Host": hosts[0]}).status_code == 403


def test_the_websocket_has_the_same_guard(server):
    for headers, _ in list_unauthorized_cases(server):
        with (
            pytest.raises(InvalidStatus, match="403"),
            server.open_stream(additional_headers=headers),
        ):
            pass


def test_no_cookie_is_set_and_one_that_holds_a_token_is_expired(server, anonymous_client):
    assert "set-cookie" not in anonymous_client.get("/", params={"token": server.token}).headers
    assert "set-cookie" not in server.api.post("/api/session").headers
    cookies = {"Cookie": f"other=1; pposcope-0123456789ab={server.token}"}
    reply = anonymous_client.get("/", headers=cookies)
    assert reply.headers.get_list("set-cookie") == ["pposcope-0123456789ab=; Max-Age=0; Path=/"]
    assert server.log.read_text().count(server.token) == 1


def test_a_sign_in_code_is_exchanged_once_and_grants_nothing_else(api, anonymous_client):
    headers = {"X-PPOScope-Credential": api.request_json("POST", "/api/sign-in-codes")["code"]}
    assert anonymous_client.get("/api/runs", headers=headers).status_code == 401
    key = anonymous_client.post("/api/session", headers=headers).json()["key"]
    assert anonymous_client.post("/api/session", headers=headers).status_code == 401
    assert anonymous_client.get("/api/runs", headers={"X-PPOScope-Credential": key}).is_success


@pytest.mark.parametrize("host", ["localhost:9999", "[::1]:80", "LOCALHOST"])
def test_a_loopback_host_is_accepted_on_any_port(api, host):
    assert api.get("/api/runs", headers={"Host": host, "Origin": f"http://{host}"}).is_success


def test_the_page_is_served_under_a_policy_that_allows_nothing_outside(api):
    for path in FILES:
        reply = api.get(path)
        assert reply.is_success
        assert reply.headers["content-security-policy"].startswith("default-src 'self';")
        assert ("frame-ancestors 'none'" in reply.headers["content-security-policy"]) == (
            path != "/embed"
        )
    for path in ("/docs", "/redoc", "/%2e%2e/%2e%2e/pyproject.toml", "/%00"):
        assert api.get(path).status_code == 404


@pytest.mark.parametrize(
    "config",
    [
        {"env": "os:Thing-v0"},
        {"env": "../CartPole-v1"},
        {"env_kwargs": {"xml_file": "/tmp/model.xml"}},
        {"env_kwargs": {"name": ["a", "os.path"]}},
        {"env_kwargs": {"nested": {"a": "os.path"}}},
        {"env_kwargs": {"a.b": 1}},
    ],
)
def test_settings_cannot_name_code_or_a_path(api, config):
    reply = api.post("/api/runs", json={"config": config})
    assert reply.status_code == 422
    assert reply.json()["problems"][0]["field"] in config


@pytest.mark.parametrize(
    "body",
    [
        b'{"pace": NaN}',
        b'{"config": {"gamma": Infinity}}',
        b'{"config": {"env": "Walk-v0", "env_kwargs": {"after": NaN}}}',
        b'{"name": "\\ud800"}',
        b'{"config": {"\\ud800": 1}}',
        b'{"config": {"seed": ' + b"9" * 5000 + b"}}",
        b"\xff\xfe{",
        b"[]",
    ],
    ids=lambda body: str(body[:30]),
)
def test_odd_json_is_rejected_in_plain_json(api, body):
    reply = api.post("/api/runs", content=body, headers={"Content-Type": "application/json"})
    assert reply.status_code == 422
    assert reply.json()["code"] in ("invalid_json", "invalid_input")
    assert reply.json()["code"] == "invalid_json" or reply.json()["problems"][0]["field"]


@pytest.mark.skipif(sys.platform != "linux", reason="it caps another process's memory")
@pytest.mark.timeout(150)
@pytest.mark.slow
def test_input_past_the_limits_is_rejected_under_a_memory_cap(private_server):
    server = private_server("--allow-host", "lab.example", "--cores", "1")
    api = server.api
    assert api.get("/api/runs", headers={"Host": "lab.example:8443"}).is_success
    api.train_run(1)
    for process in (psutil.Process(server.process.pid), *server.find_workers("job")):
        cap = process.memory_info().data + 2**29
        process.rlimit(psutil.RLIMIT_DATA, (cap, cap))

    def post(**request):
        return api.post("/api/runs", headers={"Content-Type": "application/json"}, **request)

    assert post(content=b" " * (limits.MAX_BODY_BYTES + 1)).status_code == 413
    assert post(content=(b" " * 2**16 for _ in range(20))).status_code == 413
    assert "nested" in post(content=b"[" * 40 + b"]" * 40).json()["detail"]
    assert post(content=b"[" * 500_000).status_code == 422
    entry = {"from_update": 1, "changes": {}}
    for body in [
        {"name": "n" * (limits.MAX_NAME_LENGTH + 1)},
        {"journal": [entry] * (limits.MAX_JOURNAL_ENTRIES + 1)},
        {"config": {"n_envs": 1024, "n_steps": 2**20}},
        {"config": {"net_arch": [4096] * 8}},
        {"config": {"net_arch": [2048], "n_steps": 2**20}},
    ]:
        assert post(json=body).status_code == 422
    endless = {"total_timesteps": 10**9}
    assert api.post("/api/sweeps", json={"config": endless, "seeds": 10**9}).status_code == 422
    for _ in range(limits.MAX_UNFINISHED_RUNS // 100):
        api.request_json("POST", "/api/sweeps", {"config": endless, "seeds": 100})
    assert str(limits.MAX_UNFINISHED_RUNS) in post(json={}).json()["detail"]
