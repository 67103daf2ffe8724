"""The middleware that checks every route, file and websocket: Host, Origin, token and body size."""

import asyncio
import re
from collections.abc import Awaitable, Iterable
from urllib.parse import quote, unquote

from pydantic_core import from_json
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ppo_server.api.credentials import Credentials, ReadOnlyGrant
from ppo_server.api.read_only import READ_ONLY_SCOPE_KEY
from ppo_server.errors import ErrorCode
from ppo_server.limits import MAX_BODY_BYTES, MAX_NESTING
from ppo_server.schemas.base import ErrorResponse

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
CREDENTIAL_HEADER = "x-pposcope-credential"
"""The page's alternative to `Authorization`, which an authenticating proxy uses for itself."""
SUBPROTOCOL = "pposcope"
"""A page cannot set a websocket's headers, so it offers this and `pposcope.CREDENTIAL`."""
EMBED_PATH = "/embed"
_CONTENT_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'self'"
)
SECURITY_HEADERS = {
    "content-security-policy": f"{_CONTENT_POLICY}; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
# A bookmark sends no credential, so the page's own files, which hold no data, are public.
PAGE_FILE = re.compile(rf"/|{EMBED_PATH}|/(?!api/)[\w./-]+\.(js|css|html|svg)")
# Release 0.1.0 stored the token in these, and browsers send them to every port.
_TOKEN_COOKIE = re.compile(r"pposcope-[0-9a-f]{12}")
_MISSING_TOKEN_MESSAGE = (
    "Open the link that PPO Scope printed in the terminal, which ends in ?token=..."
    " Programs send the header Authorization: Bearer TOKEN."
)


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        credentials: Credentials,
        *,
        realm: str,
        hosts: Iterable[str] = (),
        origins: Iterable[str] = (),
        root_path: str = "",
    ) -> None:
        """Wraps `app`.

        Args:
            app: Receives the requests that pass.
            credentials: What grants access.
            realm: A public name of the data directory, under which the page stores its key.
            hosts: Host names to accept besides the loopback ones.
            origins: Origins to accept besides the request's own host.
            root_path: A proxy's path prefix, which requests may have or lack.
        """
        self._app = app
        self._credentials = credentials
        self._realm = realm
        self._hosts = {_strip_port(host) for host in (*LOOPBACK_NAMES, *hosts)}
        self._origins = set(origins)
        self._root_path = root_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if f"{path}/".startswith(f"{self._root_path}/"):
            path = path.removeprefix(self._root_path)
        scope = {**scope, "root_path": self._root_path, "path": self._root_path + path}
        connection = HTTPConnection(scope)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._add_headers(MutableHeaders(scope=message), connection, path)
            elif message["type"] == "websocket.accept" and SUBPROTOCOL in scope["subprotocols"]:
                message["subprotocol"] = SUBPROTOCOL
            await send(message)

        response = self._intercept(connection, path)
        if scope["type"] == "websocket":
            if response:
                await send({"type": "websocket.close", "code": 1008})
            elif grant := scope.get(READ_ONLY_SCOPE_KEY):
                await _run_until_revoked(self._app(scope, receive, send_with_headers), grant)
            else:
                await self._app(scope, receive, send_with_headers)
            return
        try:
            body = response or await _read_body(Request(scope, receive))
        except ClientDisconnect:
            return
        if isinstance(body, Response):
            await body(scope, receive, send_with_headers)
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay_body() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, replay_body, send_with_headers)

    def _add_headers(self, headers: MutableHeaders, connection: HTTPConnection, path: str) -> None:
        headers.update(SECURITY_HEADERS)
        if path == EMBED_PATH:
            # A notebook can have any origin. In a frame the page ignores the browser's stored key,
            # so a site that frames it without a one-time code gets a signed-out page.
            headers["content-security-policy"] = _CONTENT_POLICY
        headers.setdefault("cache-control", "no-cache")
        headers["x-pposcope-realm"] = self._realm
        for name in filter(_TOKEN_COOKIE.fullmatch, connection.cookies):
            headers.append("set-cookie", f"{name}=; Max-Age=0; Path=/")

    def _intercept(self, connection: HTTPConnection, path: str) -> Response | None:
        """Returns the response that replaces the app's, or None to let the request through."""
        method = connection.scope.get("method")
        if (method, path) == ("GET", "/api/health"):
            return None
        if _strip_port(connection.headers.get("host", "")) not in self._hosts:
            return create_error_response(
                403, "host_not_allowed", "This host name is not allowed. Add it with --allow-host."
            )
        if not path:  # The page's URLs are relative, so its own must end in a slash.
            return RedirectResponse(f"{quote(self._root_path)}/?{connection.url.query}".rstrip("?"))
        # Before the Origin check, so that the page can load and show that check's error.
        if method in ("GET", "HEAD") and PAGE_FILE.fullmatch(path):
            return None
        origin = connection.headers.get("origin")
        if origin is not None and origin.lower() not in self._get_allowed_origins(connection):
            message = (
                f"Requests from {origin[:200]} are not allowed. If that is the address of your"
                " proxy, add it with --allow-origin."
            )
            return create_error_response(403, "origin_not_allowed", message)
        credentials = _read_credentials(connection)
        accepts_code = (method, path) == ("POST", "/api/session")
        if any(map(self._credentials.grants_access, credentials)) or (
            accepts_code and any(map(self._credentials.redeem_code, credentials))
        ):
            return None
        grant = next(filter(None, map(self._credentials.find_read_only_grant, credentials)), None)
        if grant and path.startswith("/api/"):
            connection.scope[READ_ONLY_SCOPE_KEY] = grant
            return None
        return create_error_response(401, "unauthorized", _MISSING_TOKEN_MESSAGE)

    def _get_allowed_origins(self, connection: HTTPConnection) -> set[str]:
        # A foreign page cannot set X-Forwarded-Host: that needs a CORS preflight, which fails.
        forwarded_host = connection.headers.get("x-forwarded-host", "").split(",")[0].strip()
        return self._origins | {
            f"{scheme}://{host.lower()}"
            for host in (connection.headers["host"], forwarded_host)
            if _strip_port(host) in self._hosts
            for scheme in ("http", "https")
        }


async def _run_until_revoked(connection: Awaitable[None], grant: ReadOnlyGrant) -> None:
    """Sends no close frame, which would block on a client that has stopped reading."""
    connection_task = asyncio.ensure_future(connection)
    revocation = asyncio.create_task(grant.revoked.wait())
    revocation.add_done_callback(lambda _: connection_task.cancel())
    try:
        await connection_task
    except asyncio.CancelledError:
        if not grant.revoked.is_set():
            raise
    finally:
        revocation.cancel()


def _read_credentials(connection: HTTPConnection) -> list[str]:
    scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
    subprotocols = connection.scope.get("subprotocols", ())
    return [
        bearer if scheme.lower() == "bearer" else "",
        unquote(connection.headers.get(CREDENTIAL_HEADER, "")),
        *(subprotocol.partition(".")[2] for subprotocol in subprotocols),
    ]


def create_error_response(status: int, code: ErrorCode, detail: str) -> Response:
    return JSONResponse(ErrorResponse(code=code, detail=detail).model_dump(), status)


def _strip_port(host: str) -> str:
    return re.sub(r":\d+$", "", host.lower())


async def _read_body(request: Request) -> bytes | Response:
    too_large = create_error_response(
        413, "body_too_large", f"A request's body may have at most {MAX_BODY_BYTES} bytes."
    )
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            return too_large
    try:
        # Stricter than the routes' parser: it rejects lone surrogates, which nothing can encode.
        level = [from_json(body)] if body else []
    except ValueError as error:
        return create_error_response(
            422, "invalid_json", f"The body is not JSON that can be read: {error}."
        )
    for _ in range(MAX_NESTING + 1):
        level = [child for value in level for child in _get_children(value)]
    if level:
        return create_error_response(
            422, "invalid_json", f"A request's body may be nested at most {MAX_NESTING} deep."
        )
    return bytes(body)


def _get_children(value: object) -> Iterable[object]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()
