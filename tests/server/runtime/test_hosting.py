"""Starting a server, and what it says when it cannot."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import httpx
import pytest

from ppo_server.page_files import find_page_directory
from ppo_server.runtime import hosting
from ppo_server.runtime.data_directory import DataDirectory
from ppo_server.runtime.options import ServerOptions
from tests.support.command import run_pposcope
from tests.support.server import ENVIRONMENTS, TIMEOUT_SECONDS, Server


def get_startup_error(server):
    ended = subprocess.run(
        server.build_command(), capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert ended.returncode == 1
    return ended.stderr.splitlines()


@pytest.mark.parametrize(
    ("host", "family"), [("127.0.0.1", socket.AF_INET), ("::1", socket.AF_INET6)]
)
def test_a_port_that_is_busy_on_either_localhost_gets_one_line(tmp_path, host, family):
    server = Server(tmp_path / "data")
    try:
        occupied = socket.create_server((host, 0), family=family)
    except OSError:
        pytest.skip(f"this machine has no {host}")
    with occupied:
        server.port = occupied.getsockname()[1]
        [line] = get_startup_error(server)
    assert f"Port {server.port} is in use" in line


def test_a_second_server_is_pointed_to_the_first(server):
    [line] = get_startup_error(Server(server.data_directory))
    assert server.link in line
    assert DataDirectory(server.data_directory).find_server().url == server.url


@pytest.mark.parametrize("command", ["list", "serve", "train"])
def test_a_file_as_the_data_directory_says_how_to_open_a_backup(tmp_path, command):
    (tmp_path / "backup.sqlite").touch()
    assert "To open a backup" in run_pposcope(tmp_path / "backup.sqlite", command, code=1)[1]


def test_an_unwritable_directory_gets_one_line(tmp_path):
    (tmp_path / "file").touch()
    [line] = get_startup_error(Server(tmp_path / "file" / "data"))
    assert "Cannot write to" in line
    assert "--data" in line


@pytest.mark.skipif(find_spec("ray") is not None, reason="the extra is installed")
def test_a_missing_extra_gets_one_line(tmp_path):
    [line] = get_startup_error(Server(tmp_path / "data", "--ray", "auto"))
    assert "pposcope[ray]" in line


def test_a_broken_import_shows_only_the_users_traceback(tmp_path):
    (tmp_path / "neighbour.py").write_text("def divide():\n    return 1 / 0\n")
    (tmp_path / "mine.py").write_text("import neighbour\nneighbour.divide()\n")
    lines = get_startup_error(Server(tmp_path / "data", imports=[tmp_path / "mine.py"]))
    files = [line.split('"')[1] for line in lines if line.startswith("  File")]
    assert files == [str(tmp_path / "mine.py"), str(tmp_path / "neighbour.py")]
    assert lines[-1].startswith("ZeroDivisionError")
    [line] = get_startup_error(Server(tmp_path / "data", imports=[tmp_path / "absent.py"]))
    assert "no such file" in line


@pytest.mark.slow
def test_an_edit_to_imported_code_reaches_workers_that_are_already_warm(private_server, tmp_path):
    (tmp_path / "pay.py").write_text("EACH_STEP = 1.0")
    (tmp_path / "paid.py").write_text(
        "import gymnasium, pay\n"
        "def make():\n"
        "    env = gymnasium.make('CartPole-v1', max_episode_steps=3)\n"
        "    return gymnasium.wrappers.TransformReward(env, lambda _: pay.EACH_STEP)\n"
        "gymnasium.register('Paid-v0', make)\n"
    )
    api = private_server("--cores", "1", imports=[tmp_path / "paid.py"]).api
    for pay in (1.0, 20.0):
        if pay > 1:
            (tmp_path / "pay.py").write_text(f"EACH_STEP = {pay}")
        run = api.train_run(3, env="Paid-v0")
        assert api.get_records(run)[0]["scalars"]["episode_return"] == 3 * pay
        assert (
            api.request_json("GET", f"/api/runs/{run}/inspect?update=2")["sample"]["raw_reward"]
            == pay
        )
        assert api.get_run(run)["inexact"] is None


@pytest.mark.slow
def test_a_run_whose_import_is_missing_is_viewable_and_reports_how_to_continue(private_server):
    server = private_server(imports=["tests.support.environments"])
    run, token = server.api.train_run(2, env="Walk-v0"), server.token
    server.stop()
    server.imports = []
    api = server.start().api
    assert server.token == token
    assert len(api.get_records(run)) == 2
    hint = "--import tests.support.environments"
    assert hint in api.get_run(run)["notice"]
    for command, body in [("extend", {"steps": 1}), ("fork", {"at": 1})]:
        assert hint in api.post(f"/api/runs/{run}/{command}", json=body).json()["detail"]
    server.stop()
    server.imports = [ENVIRONMENTS]
    server.start().api.send_command(run, "extend", steps=1)
    assert server.api.wait_for_run(run, "finished")["update"] == 3


def test_a_command_hosts_a_server_only_when_there_is_none(tmp_path, monkeypatch):
    monkeypatch.setenv("PPOSCOPE_TOKEN", "given")
    options = ServerOptions(DataDirectory(tmp_path / "data"), port=0, warm=False, demo=True)
    with hosting.connect(options) as address, hosting.connect(options) as again:
        assert again == address
        headers = {"Authorization": "Bearer given"}
        [demo] = httpx.get(f"{address.url}/api/runs", headers=headers, trust_env=False).json()
    assert options.data_directory.find_server() is None
    assert not (options.data_directory.path / "token").exists()
    [stored] = hosting.read_stored_runs(options.data_directory)
    assert (stored.id, stored.status, stored.interrupted) == (demo["id"], "paused", True)


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_the_token_is_private(server):
    assert (server.data_directory / "token").stat().st_mode & 0o077 == 0


def test_the_server_loads_neither_torch_nor_users_libraries():
    code = (
        "import sys, ppo_server.runtime.lifecycle, ppo_server.api.app as app; app.create_app();"
        "heavy = {'torch', 'gymnasium', 'scipy', 'ray', 'ppo_server.workers.handlers'};"
        "print(*heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_the_first_routes_load_without_the_services():
    code = (
        "import sys, ppo_server.runtime.lifecycle, ppo_server.api.staged_app as staged;"
        "assert 'fastapi' not in sys.modules;"
        "from ppo_server.api.app import create_app;"
        "paths = create_app(staged.FIRST_ROUTE_MODULES).openapi()['paths'];"
        "assert set(staged.FIRST_PATHS) <= set(paths);"
        "assert not {'numpy', 'ppo_server.api.services'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_requests_to_a_starting_server_wait_for_their_routes(private_server):
    server = private_server(imports=())
    paths = ["/bundle.css", "/api/declarations", "/api/runs", "/api/sweeps", "/openapi.json"]
    with ThreadPoolExecutor(len(paths)) as pool:
        assert [reply.status_code for reply in pool.map(server.api.get, paths)] == [200] * 5
    stylesheet = server.api.get("/bundle.css").text
    for path in find_page_directory().rglob("*.css"):
        if path.name != "main.css" and path.parent.name != "report":
            assert path.read_text("utf-8") in stylesheet, path
