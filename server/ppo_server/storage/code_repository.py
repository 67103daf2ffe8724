"""Versions of environments' code. A file's text is stored once, however many versions have it."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

import orjson

from ppo_server.errors import NotFoundError
from ppo_server.storage.damage_repository import DECODE_ERRORS
from ppo_server.storage.database import Database

VERSION_LENGTH = 8


@dataclass(frozen=True)
class SourceFile:
    digest: str
    """Of its syntax tree, so comments and formatting do not count."""
    text: str | None
    """None for an installed library's file, or past the size limits."""


@dataclass(frozen=True)
class CodeSnapshot:
    files: dict[str, SourceFile]
    """By path relative to the import root, such as `tasks/rewards.py`."""
    packages: dict[str, str]
    """The version of each installed package that the files import."""

    @property
    def version(self) -> str:
        """Independent of the paths, so that moving or renaming a file is not a change."""
        content = [sorted(file.digest for file in self.files.values()), self.packages]
        data = orjson.dumps(content, option=orjson.OPT_SORT_KEYS)
        return hashlib.sha256(data).hexdigest()[:VERSION_LENGTH]


class CodeRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, snapshot: CodeSnapshot) -> None:
        """Does nothing if its version is stored already."""
        version, files = snapshot.version, snapshot.files
        if self._database.execute("SELECT 1 FROM code_versions WHERE version = ?", version):
            return
        document = {
            "files": {path: file.digest for path, file in files.items()},
            "packages": snapshot.packages,
        }
        with self._database.transaction():
            query = "INSERT INTO code_versions VALUES (?, ?)"
            self._database.execute(query, version, orjson.dumps(document).decode())
            self._database.execute_many(
                "INSERT OR IGNORE INTO source_files VALUES (?, ?)",
                [(file.digest, file.text) for file in files.values() if file.text is not None],
            )

    def load(self, version: str) -> CodeSnapshot:
        """Raises NotFoundError."""
        rows = self._database.execute("SELECT json FROM code_versions WHERE version = ?", version)
        if not rows:
            raise NotFoundError(f"Code version {version[:100]!r} not found.")
        try:
            document = orjson.loads(rows[0][0])
            digests, packages = dict(document["files"]), dict(document["packages"])
        except DECODE_ERRORS:
            raise NotFoundError(f"Code version {version!r} is damaged in runs.sqlite.") from None
        files = {}
        for path, digest in digests.items():
            texts = self._database.execute("SELECT text FROM source_files WHERE digest = ?", digest)
            files[path] = SourceFile(digest, texts[0][0] if texts else None)
        return CodeSnapshot(files, packages)

    def delete(self, versions: Collection[str]) -> None:
        """Also deletes the files that no remaining version has."""
        with self._database.transaction():
            query = "DELETE FROM code_versions WHERE version = ?"
            self._database.execute_many(query, [(version,) for version in versions])
            self._database.execute(
                "DELETE FROM source_files WHERE digest NOT IN (SELECT file.value"
                " FROM code_versions, json_each(code_versions.json, '$.files') AS file"
                " WHERE json_valid(code_versions.json))"
            )
