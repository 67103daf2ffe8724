"""What each export is called. The command line imports this, so it stays light."""

import re
import unicodedata
from typing import Literal

RunFormat = Literal["csv", "json", "tensorboard", "policy", "recipe"]
Format = Literal[RunFormat, "summary", "html"]

SUFFIXES: dict[Format, str] = {
    "csv": ".csv",
    "json": ".json",
    "tensorboard": ".zip",
    "policy": ".onnx",
    "recipe": ".yaml",
    "summary": ".csv",
    "html": ".html",
}
MEDIA_TYPES = {
    ".csv": "text/csv",
    ".html": "text/html",
    ".json": "application/json",
    ".onnx": "application/octet-stream",
    ".yaml": "application/yaml",
    ".zip": "application/zip",
}


def get_suffix(format: Format, runs: int) -> str:
    """Policies and recipes have a file for each run, so several need an archive."""
    return ".zip" if runs > 1 and format in ("policy", "recipe") else SUFFIXES[format]


def get_file_stem(name: str, run_id: str) -> str:
    """A name for a run's file that is safe in a header, an archive and on any file system."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    words = "-".join(re.findall(r"[A-Za-z0-9_]+", letters))[:60].strip("-")
    return f"{words or 'run'}-{run_id}"


_FORMULA_PREFIXES = tuple("=+-@＝＋－＠")  # noqa: RUF001


def escape_formula(text: str) -> str:
    """Prefixes an apostrophe to text that a spreadsheet would evaluate."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text
