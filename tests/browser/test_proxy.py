"""The page under a path prefix, behind a real nginx that rewrites Host."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from urllib.parse import unquote, urlsplit

import httpx
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from ppo_server.client import Client
from tests.support.ports import allocate_port
from tests.support.server import TIMEOUT_SECONDS, Server, wait_until

pytestmark = pytest.mark.slow

ROOT_PATH = "/user/a%40b/scope"
PROXY_DIRECTIVES = {
    "strips, allowed origin": "proxy_pass {url}/;",
    "keeps, forwarded host": "proxy_pass {url}; proxy_set_header X-Forwarded-Host $http_host;",
    "unannounced": "proxy_pass {url};",
}
SERVER_BLOCK = """
server {{
    listen 127.0.0.1:{port};
    location /user/a@b/scope/ {{
        {directives}
        proxy_http_version 1.1;
        proxy_set_header Upgrade $http_upgrade;
        proxy_set_header Connection $http_connection;
        proxy_buffering off;
    }}
    location / {{ return 404; }}
}}"""


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    """A server, and its URL through each of the proxies."""
    executable = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    assert executable, "Install nginx: `make nginx`."
    directory = tmp_path_factory.mktemp("nginx")
    ports = {name: allocate_port() for name in PROXY_DIRECTIVES}
    origin = f"http://localhost:{ports['strips, allowed origin']}"
    options = "--root-path", f"{ROOT_PATH}/", "--allow-origin", origin
    with ExitStack() as cleanup:
        server = Server(directory / "data", *options, imports=[]).start()
        cleanup.callback(server.stop)
        blocks = "".join(
            SERVER_BLOCK.format(port=port, directives=PROXY_DIRECTIVES[name].format(url=server.url))
            for name, port in ports.items()
        )
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (directory / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {}"
            f" http {{ access_log off; {paths} {blocks} }}"
        )
        command = [executable, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
        nginx = cleanup.enter_context(subprocess.Popen(command))
        cleanup.callback(nginx.terminate)
        wait_until(lambda: nginx.poll() is not None or (directory / "nginx.pid").exists())
        assert nginx.poll() is None
        yield server, {name: f"http://localhost:{port}{ROOT_PATH}" for name, port in ports.items()}


@pytest.mark.parametrize("proxy", ["strips, allowed origin", "keeps, forwarded host"])
def test_every_view_the_stream_and_a_download_work(proxied, browser, page_errors, proxy):
    server, url = proxied[0], proxied[1][proxy]
    run = server.api.train_run(3, name="Before")
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page = context.new_page()
        page_errors.watch(page, urlsplit(url).netloc)
        page.goto(f"{url}?token={server.token}&run={run}&runs={run}")
        expect(page.get_by_role("heading", level=1)).to_have_text("Before")
        server.api.request_json("PATCH", f"/api/runs/{run}", {"name": "Streamed"})
        expect(page.get_by_role("heading", level=1)).to_have_text("Streamed")
        page.get_by_role("button", name="Export", exact=True).click()
        with page.expect_download() as download:
            page.get_by_role("menuitem", name="CSV").click()
        expected = server.api.get("/api/export", params={"format": "csv", "run": run}).content
        assert download.value.path().read_bytes() == expected
        for view in ("Inspect", "Compare", "Learn", "Live"):
            page.get_by_role("link", name=view, exact=True).click()
            content = ".view-container math" if view == "Learn" else ".js-plotly-plot"
            expect(page.locator(content).first).to_be_visible()
        page.reload()
        expect(page.get_by_role("heading", level=1)).to_have_text("Streamed")
        assert unquote(page.url).startswith(unquote(f"{url}/?"))


@pytest.mark.parametrize("proxy", PROXY_DIRECTIVES)
@pytest.mark.parametrize("origin", ["http://elsewhere.example", "http://localhost:1", "null"])
def test_a_foreign_origin_is_still_rejected(proxied, proxy, origin):
    server, url = proxied[0], proxied[1][proxy].replace("localhost", "127.0.0.1")
    headers = server.headers | {"Origin": origin}
    assert httpx.post(f"{url}/api/session", headers=headers, trust_env=False).status_code == 403
    assert httpx.get(f"{url}/api/runs", trust_env=False).status_code == 401
    stream_url = f"{url.replace('http', 'ws')}/api/stream"
    with (
        pytest.raises(InvalidStatus, match="403"),
        connect(stream_url, additional_headers=headers, proxy=None),
    ):
        pass


def test_the_page_names_the_option_that_an_unannounced_proxy_needs(proxied, browser):
    server, urls = proxied
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{urls['unannounced']}/?token={server.token}")
        expect(page.get_by_role("alert")).to_contain_text("--allow-origin")


def test_clients_work_with_and_without_the_proxy(proxied):
    server, url = proxied[0], proxied[1]["unannounced"]
    with Client(url=url, token=server.token) as scope:
        assert scope.show().url.startswith(f"{url}/embed")
    with Client(server.data_directory) as scope:
        assert scope.show().url.startswith(f"{ROOT_PATH}/embed")
    assert (
        server.api.get(f"{ROOT_PATH}?view=learn").headers["location"] == f"{ROOT_PATH}/?view=learn"
    )
