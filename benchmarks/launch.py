"""Runs `benchmarks.measure` in a new process: a peer in the peers' virtual environment."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE
from typing import Any

PACKAGES = {
    "ours": "ppo_core",
    "SB3": "stable_baselines3",
    "SBX": "sbx",
    "eager loop": "benchmarks.eager_ppo",
}
ROOT = Path(__file__).parent.parent
PEERS_PYTHON = ROOT / ".venv-peers" / ("Scripts" if os.name == "nt" else "bin") / "python"


@contextmanager
def start_measurement(
    name: str, settings: dict[str, Any], core: int = 0, **measure: float | None
) -> Iterator[subprocess.Popen[str]]:
    """Yields the process, which ends when its input is closed at the end of the block."""
    job = {"package": PACKAGES[name], "settings": settings, "core": core, **measure}
    # SB3 is also a test dependency. SBX needs JAX, which only the peers' environment has.
    is_local = name not in ("SB3", "SBX") or (name == "SB3" and not PEERS_PYTHON.exists())
    python = sys.executable if is_local else PEERS_PYTHON
    # A forced OpenBLAS kernel would slow the library that uses numpy most.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    command = [python, "-m", "benchmarks.measure", json.dumps(job)]
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdin=PIPE, stdout=PIPE, text=True, bufsize=1
    ) as process:
        yield process


def read_result(process: subprocess.Popen[str], request: float | None = None) -> Any:
    """Sends `request`, if given, and returns the next line of JSON that the process prints."""
    assert process.stdin and process.stdout
    if request is not None:
        print(request, file=process.stdin)
    if line := process.stdout.readline():
        return json.loads(line)
    raise RuntimeError(f"{process.args!r} exited with status {process.wait()}.")
