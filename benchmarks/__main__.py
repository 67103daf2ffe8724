"""Runs the named benchmarks, or all of them, one after another. Keep the machine idle."""

import subprocess
import sys

ALL = (
    "training",
    "memory",
    "attach",
    "imports",
    "live",
    "compare",
    "table",
    "sweep",
    "search",
    "replay",
    "journal",
    "commands",
    "features",
    "learning",
    "zoo",
    "health",
)

for name in sys.argv[1:] or ALL:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
