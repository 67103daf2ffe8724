"""Runs the manual's commands and code, at small budgets, on one server and in one directory.

The line before a block may be `<!-- not run: why -->`, or `<!-- file: NAME -->` to save it.
"""

import re
import runpy
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pytest

from examples.catch import Catch
from ppo_server.client.connection import Connection
from tests.support.command import run_pposcope
from tests.support.server import TIMEOUT_SECONDS, Server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BUDGET = 4096
BLOCK = re.compile(r"(?:^<!-- (.*?) -->\n)?^```(\w*)\n((?s:.*?))^```$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    mark: str
    language: str
    text: str

    @property
    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines()
        if self.language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        elif self.language not in ("sh", "bash"):
            return []
        commands = (shlex.split(line, comments=True) for line in lines)
        return [words for words in commands if words[:1] in (["pposcope"], ["python"], ["curl"])]


def read_blocks(page):
    blocks = (Block(*found) for found in BLOCK.findall(page.read_text("utf-8")))
    return [block for block in blocks if not block.mark.startswith("not run")]


def read_runnable_blocks(page):
    blocks = (block for block in read_blocks(page) if not block.mark.startswith("file: "))
    return [block for block in blocks if block.commands or block.language == "python"]


@pytest.fixture(scope="module")
def manual_server(tmp_path_factory):
    """Its directory's parent holds the manual's files, and it has every import that they name."""
    directory = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", directory / "examples")
    imports = set()
    for block in (block for page in PAGES for block in read_blocks(page)):
        if block.mark.startswith("file: "):
            (directory / block.mark.removeprefix("file: ")).write_text(block.text, "utf-8")
        pairs = (pair for words in block.commands for pair in pairwise(words))
        imports |= {directory / name for option, name in pairs if option == "--import"}
    server = Server(directory / "data", imports=sorted(imports)).start()
    yield server
    server.stop()


@pytest.fixture
def empty_server(manual_server, monkeypatch):
    """A reader's shell and Python, with no runs yet."""
    for run in manual_server.api.request_json("GET", "/api/runs"):
        manual_server.api.request_json("DELETE", f"/api/runs/{run['id']}")
    monkeypatch.chdir(manual_server.data_directory.parent)
    monkeypatch.setenv("PPOSCOPE_DATA", str(manual_server.data_directory))
    monkeypatch.delenv("PPOSCOPE_TOKEN", raising=False)
    return manual_server


@pytest.fixture
def small_budgets(monkeypatch):
    request = Connection.request

    def capped(self, method, path, body=None, **query):
        if config := (body or {}).get("config"):
            config["total_timesteps"] = min(config.get("total_timesteps", BUDGET), BUDGET)
        return request(self, method, path, body, **query)

    monkeypatch.setattr(Connection, "request", capped)


def run_command(server, program, *arguments):
    if program == "pposcope":
        serves = not arguments or re.fullmatch("serve|--(?!help).*", arguments[0])
        assert not serves, "A server never returns: mark its block `not run`."
        sets_budget = arguments[0] in ("train", "sweep", "search") and "--from" not in arguments
        run_pposcope(
            server.data_directory, *arguments, *["--set", f"total_timesteps={BUDGET}"] * sets_budget
        )
    elif program == "python":
        assert len(arguments) == 1, "Only scripts are run: mark this block `not run`."
        runpy.run_path(*arguments, run_name="__main__")
    elif not shutil.which(program):
        pytest.skip(f"The rest of this page needs {program}.")
    else:
        line = shlex.join(arguments).replace("http://localhost:8000", server.url)
        words = shlex.split(line.replace("$PPOSCOPE_TOKEN", server.token))
        words, text = (words[:-2], words[-1]) if "<<<" in words else (words, "")
        command = [program, "--fail", "--noproxy", "*", *words]
        subprocess.run(command, input=text, text=True, check=True, timeout=TIMEOUT_SECONDS)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if read_runnable_blocks(page)], ids=lambda p: p.name
)
@pytest.mark.slow
def test_the_commands_and_code_of_a_page_work(page, empty_server, small_budgets):
    namespace = {}
    for block in read_runnable_blocks(page):
        for words in block.commands:
            run_command(empty_server, *words)
        if block.language == "python":
            exec(compile(block.text, page.name, "exec"), namespace)
    assert not [
        run["error"] for run in empty_server.api.request_json("GET", "/api/runs") if run["error"]
    ]


def test_the_example_environment_renders_what_happens():
    catch = Catch(render_mode="rgb_array")
    catch.reset(seed=0)
    before = catch.render()
    catch.step(1)
    assert before.shape == (240, 240, 3)
    assert (catch.render() != before).any()


def test_the_settings_page_is_current():
    current = runpy.run_path(ROOT / "docs" / "write_settings_page.py")["render_page"]()
    committed = (ROOT / "docs" / "settings.md").read_text("utf-8")
    assert committed == current, "Run: python docs/write_settings_page.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
