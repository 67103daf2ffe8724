"""`--import` files as people write them."""

import sys

import gymnasium
import pytest

from ppo_server.errors import JobError
from ppo_server.workers import user_code
from ppo_server.workers.handlers.code_snapshot import MAX_FILE_BYTES, take_code_snapshot
from tests.support.command import run_pposcope
from tests.support.server import ENVIRONMENTS

ENV_CLASS = """\
import sys, gymnasium
class Maze(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None): return 0, {}
    def step(self, action): return 0, 1.0, True, False, {}
"""
REGISTRATION = "gymnasium.register('Maze-v0', Maze)\n"
SETTINGS = ("--set", "n_steps=32", "--set", "batch_size=32", "--set", "total_timesteps=32")


@pytest.fixture
def import_file(tmp_path, monkeypatch):
    """Imports a text in this process as a worker would."""
    monkeypatch.setattr(sys, "argv", sys.argv)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(user_code, "loaded_at", float("inf"))  # Keeps the tests' modules loaded.

    def unload():
        for name in ("maze", "maze_parts", "maze_parts.reward"):
            sys.modules.pop(name, None)
        gymnasium.registry.pop("Maze-v0", None)
        user_code.source_modules.clear()
        user_code.import_sources.clear()

    def load(text):
        unload()
        (tmp_path / "maze.py").write_text(text)
        user_code.load_imports([str(tmp_path / "maze.py")])

    yield load
    unload()


@pytest.mark.parametrize(
    ("line", "action"),
    [
        ("import argparse; argparse.ArgumentParser().parse_args()", "parses sys.argv"),
        ("size = int(sys.argv[1]) if len(sys.argv) > 1 else 5", "parses sys.argv"),
        ("from sys import argv; verbose = '-v' in argv", "parses sys.argv"),
        ("import stable_baselines3 as sb3; sb3.PPO('MlpPolicy', Maze()).learn(1)", "trains"),
        ("import torch; torch.optim.SGD([torch.ones(1)]).step()", "trains"),
        ("while True: Maze().step(0)", "takes over 10,000 environment steps"),
    ],
)
def test_a_script_is_rejected_with_its_line_and_accepted_under_a_guard(import_file, line, action):
    with pytest.raises(JobError, match=f"maze.py, line 7, {action}") as raised:
        import_file(f"{ENV_CLASS}{REGISTRATION}{line}\n")
    assert line in str(raised.value)
    assert 'if __name__ == "__main__":' in str(raised.value)
    import_file(f"{ENV_CLASS}{REGISTRATION}if __name__ == '__main__':\n    {line}\n")
    assert "Maze-v0" in gymnasium.registry


def test_a_smoke_test_and_a_parser_with_explicit_arguments_are_not_scripts(import_file):
    import_file(
        f"{ENV_CLASS}import argparse\nargparse.ArgumentParser().parse_args([])\n"
        f"for _ in range(1000): Maze().step(0)\n{REGISTRATION}"
    )
    assert "Maze-v0" in gymnasium.registry


def test_a_code_version_follows_imports_and_ignores_comments(import_file, tmp_path):
    (tmp_path / "maze_parts").mkdir()
    (tmp_path / "maze_parts" / "__init__.py").write_text("from . import reward\n")
    (tmp_path / "unrelated.py").write_text("SECRET = 1\n")
    source = f"{ENV_CLASS}def load():\n    import maze_parts, numpy\n{REGISTRATION}"

    def take_snapshot(reward_text):
        (tmp_path / "maze_parts" / "reward.py").write_text(reward_text)
        import_file(source)
        return take_code_snapshot("Maze-v0")[0]

    original = take_snapshot("SCALE = 1\n")
    assert set(original.files) == {"maze.py", "maze_parts/__init__.py", "maze_parts/reward.py"}
    assert original.files["maze.py"].text == source
    assert set(original.packages) == {"gymnasium", "numpy"}
    assert take_snapshot("# A comment.\r\nSCALE=1").version == original.version
    assert take_snapshot("SCALE = 2\n").version != original.version
    oversized = take_snapshot(f"SCALE = '{'x' * MAX_FILE_BYTES}'\n")
    assert oversized.files["maze_parts/reward.py"].text is None
    assert oversized.version != original.version
    assert [file.text for file in take_code_snapshot("CartPole-v1")[0].files.values()] == [None]


def test_several_imported_environments_need_env(server):
    arguments = ("train", "--import", ENVIRONMENTS)
    _, err = run_pposcope(server.data_directory, *arguments, code=2)
    listed = err.partition("Give one of these as ENV: ")[2].strip(" .\n").split(", ")
    assert sorted(listed) == ["Lever-v0", "NoisyWalk-v0", "Parabola-v0", "Walk-v0"]


@pytest.mark.slow
def test_a_file_that_registers_nothing_is_told_how_and_then_trains(tmp_path):
    file, data = tmp_path / "maze.py", tmp_path / "data"
    file.write_text(ENV_CLASS)
    _, err = run_pposcope(data, "train", "--import", file, *SETTINGS, code=2)
    assert 'gymnasium.register("Maze-v0", entry_point=Maze' in err
    assert run_pposcope(data, "list", "--json")[0].strip() == "[]"
    file.write_text(ENV_CLASS + "\n".join(line.strip() for line in err.splitlines()[-2:]))
    assert "Training Maze-v0" in run_pposcope(data, "train", "--import", file, *SETTINGS)[0]


def test_a_notebook_is_not_taken_for_a_module_name(tmp_path):
    path = tmp_path / "maze.ipynb"
    path.write_text("{}")
    _, error = run_pposcope(tmp_path / "data", "train", "--import", path, code=1)
    assert "takes a .py file or a module name" in error
