"""What a read-only link may request. A route that is not listed here is refused."""

from starlette.requests import HTTPConnection

from ppo_server.errors import ReadOnlyLinkError

READ_ONLY_SCOPE_KEY = "pposcope.read_only"
"""The guard stores the grant under it, in the ASGI scope of a request that has only that."""

READ_ONLY_ROUTES = {
    ("GET", "/api/declarations"),
    ("GET", "/api/storage"),
    ("WEBSOCKET", "/api/stream"),
    ("GET", "/api/runs"),
    ("GET", "/api/run-table"),
    ("GET", "/api/runs/{run_id}"),
    ("GET", "/api/runs/{run_id}/summary"),
    ("GET", "/api/runs/{run_id}/updates"),
    ("GET", "/api/runs/{run_id}/journal"),
    ("GET", "/api/runs/{run_id}/update-at"),
    ("GET", "/api/runs/{run_id}/ratio-map"),
    ("GET", "/api/runs/{run_id}/health"),
    ("GET", "/api/runs/{run_id}/health/report"),
    ("POST", "/api/series"),
    ("POST", "/api/series/stacks"),
    ("POST", "/api/metrics"),
    ("GET", "/api/chart-layouts/{view}"),
    ("POST", "/api/compare"),
    ("POST", "/api/compare/bands"),
    ("GET", "/api/sweeps"),
    ("GET", "/api/sweeps/{sweep_id}"),
    ("GET", "/api/searches/{search_id}"),
}
"""Methods and path templates. None changes state, uses a worker, or returns source files."""


async def check_read_only_access(connection: HTTPConnection) -> None:
    """A dependency of every route. Raises ReadOnlyLinkError unless the request may proceed."""
    scope = connection.scope
    route = scope.get("method", "WEBSOCKET"), scope["route"].path
    if scope.get(READ_ONLY_SCOPE_KEY) and route not in READ_ONLY_ROUTES:
        raise ReadOnlyLinkError
