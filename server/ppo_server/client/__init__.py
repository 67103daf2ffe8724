"""A typed client for scripts and notebooks. The command line is built on it too."""

from ppo_server.client.connection import NoServerError, RefusedError
from ppo_server.client.handles import RunFailedError, RunHandle, SweepHandle
from ppo_server.client.progress import track_progress
from ppo_server.client.scope_client import Client
from ppo_server.client.search_handle import SearchFailedError, SearchHandle

__all__ = [
    "Client",
    "NoServerError",
    "RefusedError",
    "RunFailedError",
    "RunHandle",
    "SearchFailedError",
    "SearchHandle",
    "SweepHandle",
    "track_progress",
]
