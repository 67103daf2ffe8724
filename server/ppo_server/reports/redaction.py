"""Removes credentials and local paths from data that is sent to other people."""

import re
from collections.abc import Iterable

from pydantic import JsonValue

_ROOT = r"(?:file://+|(?:~(?:[^\W\d]\w*)?|\.\.?|[A-Za-z]:)[/\\]+|\\\\+|/{3,}|/)"
_WORD = r"""[^\s/\\'"`<>|,;:()\[\]]+"""
# Outside quotes a space ends a path, unless a separator follows within two more words.
_DIRECTORY = rf"{_WORD}(?: (?:(?!\.\.?/){_WORD}|\({_WORD}\))){{0,2}}[/\\]+"
_PATH = re.compile(
    rf"""(?<=['"]){_ROOT}[^\s/\\'"][^\n'"]*(?=['"])"""
    rf"|(?<![\w/\\.<)\]%~]){_ROOT}(?={_WORD})(?:{_DIRECTORY})*(?:{_WORD}(?<!\.))?"
)
_URL_CREDENTIAL = re.compile(r"(?<=[?&#])((?:token|code|read-only)=)[\w%.~+/=-]+")
_CREDENTIAL_PLACEHOLDER = "<token>"
_MIN_SECRET_LENGTH = 8
"""A shorter PPOSCOPE_TOKEN would match parts of ids and keys, so it is redacted only in URLs."""


class Redactor:
    """Equal paths get equal placeholders, so that settings that differ still differ."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = [secret for secret in secrets if len(secret) >= _MIN_SECRET_LENGTH]
        self._placeholders: dict[str, str] = {}

    def redact(self, value: JsonValue) -> JsonValue:
        """Returns a copy of `value` with every string redacted, mapping keys included."""
        match value:
            case str():
                return self._redact_text(value)
            case list():
                return [self.redact(item) for item in value]
            case dict():
                return {self._redact_text(key): self.redact(item) for key, item in value.items()}
        return value

    def _redact_text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, _CREDENTIAL_PLACEHOLDER)
        text = _URL_CREDENTIAL.sub(rf"\1{_CREDENTIAL_PLACEHOLDER}", text)
        return _PATH.sub(self._get_placeholder, text)

    def _get_placeholder(self, path: re.Match[str]) -> str:
        return self._placeholders.setdefault(path[0], f"<path {len(self._placeholders) + 1}>")
