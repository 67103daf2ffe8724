"""The app of a starting server, which loads in the order in which an opening page needs it.

First come the page's files, then the routes that sign in and list the runs, then the others. A
request waits for its stage, so the browser and the server start at the same time.
"""

import asyncio
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from ppo_server.api.guard import PAGE_FILE
from ppo_server.api.page_routes import create_page_router

if TYPE_CHECKING:
    from fastapi import FastAPI

    from ppo_server.api.services import Services

FIRST_ROUTE_MODULES = ("declarations", "session", "stream")
"""They must not import `Services`, which imports most of the server."""
FIRST_PATHS = ("/api/health", "/api/session", "/api/declarations", "/api/stream")


class StagedApp:
    """`state` holds the attributes of the FastAPI app's `state` that the first routes use."""

    _api: "FastAPI"

    def __init__(self, **state: object) -> None:
        self._state = state
        self._page: ASGIApp = ExceptionMiddleware(create_page_router())
        self._has_first_routes, self._has_all_routes = asyncio.Event(), asyncio.Event()

    async def load_routes(self, create_services: Callable[[], "Services"]) -> "Services":
        """Imports in a thread. Only the event loop changes an app that is serving."""
        app_module = await asyncio.to_thread(import_module, "ppo_server.api.app")
        self._api = await asyncio.to_thread(app_module.create_app, FIRST_ROUTE_MODULES)
        for name, value in self._state.items():
            setattr(self._api.state, name, value)
        self._has_first_routes.set()

        names = [name for name in app_module.ROUTE_MODULES if name not in FIRST_ROUTE_MODULES]
        for router in await asyncio.to_thread(app_module.import_routers, names):
            self._api.include_router(router)
        self._api.state.services = services = create_services()
        self._has_all_routes.set()
        return services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._has_all_routes.is_set():
            path = scope["path"].removeprefix(scope["root_path"])
            if PAGE_FILE.fullmatch(path):
                await self._page(scope, receive, send)
                return
            await (self._has_first_routes if path in FIRST_PATHS else self._has_all_routes).wait()
        await self._api(scope, receive, send)
