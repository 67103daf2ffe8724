"""The routes of the page's own files. They need no FastAPI, so they answer before it is loaded."""

import mimetypes

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route, Router
from starlette.staticfiles import StaticFiles

from ppo_server.api.guard import EMBED_PATH
from ppo_server.page_files import find_page_directory, find_plotly_bundle
from ppo_server.page_modules import bundle_modules, bundle_stylesheets


def create_page_router() -> Router:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say text/plain.
    routes = [
        Route("/bundle.js", _serve_modules),
        Route("/bundle.css", _serve_stylesheets),
        Route("/plotly.min.js", _serve_plotly),
        Route(EMBED_PATH, _serve_page),
    ]
    return Router(routes, default=StaticFiles(directory=find_page_directory(), html=True))


async def _serve_page(request: Request) -> Response:
    return FileResponse(find_page_directory() / "index.html")


def _serve_modules(request: Request) -> Response:
    """Not `async`, so that reading the files does not block the event loop."""
    return Response(bundle_modules("main.js"), media_type="text/javascript")


def _serve_stylesheets(request: Request) -> Response:
    return Response(bundle_stylesheets("main.css"), media_type="text/css")


async def _serve_plotly(request: Request) -> Response:
    return FileResponse(find_plotly_bundle(), headers={"cache-control": "private, max-age=86400"})
