"""A browser's credentials."""

from ppo_server.schemas.base import ResponseModel


class Session(ResponseModel):
    key: str


class SignInCode(ResponseModel):
    code: str
    root_path: str
    """The server's `--root-path`; empty if it has none."""


class ReadOnlyLink(ResponseModel):
    key: str | None
    """Open `/#read-only=KEY`, or send it as a token. Null if there is no link."""
