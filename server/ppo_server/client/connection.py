"""The client's connection: numpy values in requests, and invalid settings as SettingsError."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Any
from uuid import uuid4

import orjson

from ppo_core.errors import Problem, SettingsError
from ppo_server.client.progress import current_listener, poll_progress
from ppo_server.schemas.progress import REQUEST_ID_HEADER
from pposcope import connection
from pposcope.connection import NoServerError, RefusedError

__all__ = ["Connection", "NoServerError", "RefusedError"]


class Connection(connection.Connection):
    @contextmanager
    def stream(
        self, method: str, path: str, body: object = None, **query: Any
    ) -> Iterator[connection.Response]:
        """Inside `track_progress`, it polls the request's progress until the response begins."""
        with ExitStack() as response_stack:
            with ExitStack() as polling_stack:
                sender = self
                if listener := current_listener.get():
                    sender, request_id = copy(self), uuid4().hex
                    sender._headers = self._headers | {REQUEST_ID_HEADER: request_id}
                    polling_stack.enter_context(poll_progress(self, request_id, listener))
                request = connection.Connection.stream(sender, method, path, body, **query)
                response = response_stack.enter_context(request)
            yield response

    def _encode_body(self, body: object) -> bytes:
        return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)

    def _convert_error(self, status: int, body: dict[str, Any]) -> Exception:
        if problems := body.get("problems"):
            return SettingsError(*(Problem(**problem) for problem in problems))
        return super()._convert_error(status, body)
