"""The FastAPI app: every module's routes, one shape of error, and the page's files."""

import asyncio
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from ppo_core.errors import SettingsError
from ppo_server.api import routes
from ppo_server.api.field_descriptions import add_field_descriptions
from ppo_server.api.page_routes import create_page_router
from ppo_server.api.read_only import check_read_only_access
from ppo_server.api.validation_errors import convert_errors
from ppo_server.errors import ErrorCode, InexactForkPointError, RequestError
from ppo_server.schemas.base import ErrorResponse

ROUTE_MODULES = tuple(module.name for module in iter_modules(routes.__path__))
_HTTP_ERROR_CODES: dict[int, ErrorCode] = {404: "not_found", 405: "method_not_allowed"}
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorResponse, "description": description}
    for status, description in {
        401: "The token is missing or wrong.",
        403: "The Host or the Origin is foreign, or the link is read-only.",
        404: "The run, update or sweep was not found.",
        409: "Not possible in the present state.",
        413: "The body is too large.",
        422: "Bad input. `problems` names each field.",
        507: "The disk is full.",
    }.items()
}


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        is_cached = self.openapi_schema is not None
        document = super().openapi()
        if not is_cached:
            add_field_descriptions(document)
        return document


def create_app(module_names: Iterable[str] = ROUTE_MODULES) -> FastAPI:
    """The app without its guard. Routes need `app.state`; `app.openapi()` does not."""
    app = _App(
        title="PPO Scope",
        version=version("pposcope"),
        description="Every route but `/api/health` needs `Authorization: Bearer TOKEN`.",
        docs_url=None,  # These pages load from a CDN.
        redoc_url=None,
        responses=_ERROR_RESPONSES,
        dependencies=[Depends(check_read_only_access)],
    )
    for router in import_routers(module_names):
        app.include_router(router)
    for error_type in (SettingsError, RequestValidationError, RequestError, HTTPException):
        app.add_exception_handler(error_type, _handle_error)
    # As the fallback rather than a mount, so that a wrong method on a route is still a 405.
    app.router.default = create_page_router()
    return app


def import_routers(module_names: Iterable[str]) -> list[APIRouter]:
    return [import_module(f"{routes.__name__}.{name}").router for name in module_names]


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        openapi = await asyncio.to_thread(request.app.openapi)  # Slow once, then cached.
        operation = openapi["paths"][request.scope["route"].path][request.method.lower()]
        error = SettingsError(*convert_errors(error.errors(), operation, openapi))
    status, headers, body = 422, None, ErrorResponse(code="invalid_input", detail=str(error))
    match error:
        case SettingsError():
            body.problems = list(error.problems)
        case HTTPException():
            status, headers, body.detail = error.status_code, error.headers, error.detail
            body.code = _HTTP_ERROR_CODES.get(status, "bad_request")
        case RequestError():
            status, body.code = error.status, error.code
            if isinstance(error, InexactForkPointError):
                body.nearest_update = error.nearest_update
    return Response(body.model_dump_json(), status, headers, "application/json")
