"""Where the page's files are installed."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path


def find_page_directory() -> Path:
    return _find_package_directory("ppo_web")


def find_plotly_bundle() -> Path:
    return _find_package_directory("plotly") / "package_data" / "plotly.min.js"


@cache
def _find_package_directory(package: str) -> Path:
    spec = find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent


def read_page_file(path: str) -> str:
    return (find_page_directory() / path).read_text("utf-8")
