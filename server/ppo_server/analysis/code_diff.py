"""The difference between two versions of an environment's code."""

from ppo_server.analysis.line_diff import compute_unified_diff
from ppo_server.schemas.code import CodeDiff, FileDiff, PackageChange
from ppo_server.storage.code_repository import CodeSnapshot, SourceFile

_ABSENT_FILE = SourceFile("", "")


def compute_code_diff(before: CodeSnapshot, after: CodeSnapshot) -> CodeDiff:
    """Lists only the files and packages that differ."""
    files = [
        FileDiff(path=path, lines=_compute_diff_lines(old.text, new.text))
        for path in sorted(before.files.keys() | after.files.keys())
        if (old := before.files.get(path, _ABSENT_FILE)).digest
        != (new := after.files.get(path, _ABSENT_FILE)).digest
    ]
    packages = [
        PackageChange(name=name, before=before.packages.get(name), after=after.packages.get(name))
        for name in sorted({name for name, _ in before.packages.items() ^ after.packages.items()})
    ]
    return CodeDiff(before=before.version, after=after.version, files=files, packages=packages)


def _compute_diff_lines(before: str | None, after: str | None) -> list[str] | None:
    if before is None or after is None:
        return None
    return compute_unified_diff(before.splitlines(), after.splitlines())
