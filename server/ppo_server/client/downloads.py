"""Writes an export to disk atomically, overwriting only on request."""

import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

from ppo_server.schemas.base import UpdateSelector
from ppo_server.schemas.metrics import Direction
from pposcope.connection import Response


class ExportOptions(TypedDict, total=False):
    update: UpdateSelector | None
    metric: str | None
    direction: Direction | None


def save_download(response: Response, to: Path, overwrite: bool) -> list[Path]:
    """An archive is unpacked into the directory `to`, unless `to` names a zip file."""
    name = Path(response.headers["content-disposition"].split('"')[1]).name
    unpack = name.endswith(".zip") and to.suffix != ".zip"
    directory, target = (to, to / name) if unpack or to.is_dir() else (to.parent, to)
    if not unpack:
        _check_overwrite(target, overwrite)
    existing_parent = next(
        parent for parent in (directory, *directory.absolute().parents) if parent.exists()
    )
    # Temporary files are on the target's file system, so that each move is an atomic rename.
    with TemporaryDirectory(prefix=".export-", dir=existing_parent) as temporary_paths:
        download = Path(temporary_paths, name)
        with download.open("wb") as file:
            file.writelines(response.iter_bytes())
        moves = _extract_archive(download, directory) if unpack else {download: target}
        for path in moves.values():
            _check_overwrite(path, overwrite)
        for temporary_path, path in moves.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path.replace(path)
    return list(moves.values())


def _extract_archive(download: Path, directory: Path) -> dict[Path, Path]:
    """Each file of an archive, with its destination in the directory."""
    root = download.with_suffix("")
    with zipfile.ZipFile(download) as archive:
        temporary_paths = [Path(archive.extract(member, root)) for member in archive.infolist()]
    return {
        temporary_path: directory / temporary_path.relative_to(root)
        for temporary_path in temporary_paths
    }


def _check_overwrite(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists.")
