"""The order in which a server's parts start and shut down."""

import asyncio
import os
import signal
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack, nullcontext, suppress
from importlib import import_module
from importlib.util import find_spec
from threading import Event
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import uvicorn

from ppo_server.api.credentials import Credentials
from ppo_server.api.guard import Guard
from ppo_server.api.staged_app import StagedApp
from ppo_server.errors import JobError, StartError
from ppo_server.limits import MAX_MESSAGE_BYTES
from ppo_server.runs.attached.adoption import SpoolAdopter
from ppo_server.runs.managed.scheduler import Scheduler
from ppo_server.runs.service import RunService
from ppo_server.runtime.directory_monitor import DirectoryMonitor
from ppo_server.runtime.options import ServerOptions
from ppo_server.storage.store import Store
from ppo_server.workers.job_pool import JobWorkerPool
from ppo_server.workers.jobs.environments import (
    CollectSourceFiles,
    DescribeImports,
    LoadImports,
    WarmUp,
)
from ppo_server.workers.launcher import Launcher
from ppo_server.workers.local import LocalLauncher
from pposcope.discovery import ServerAddress

if TYPE_CHECKING:
    from ppo_server.api.services import Services

STOP_POLL_SECONDS = 0.1
DIRECTORY_CHECK_SECONDS = 1.0
DRAIN_TIMEOUT_SECONDS = 0.5


def run_server(
    options: ServerOptions,
    listeners: list[socket.socket],
    address: ServerAddress,
    on_ready: Callable[[ServerAddress], None],
    on_loaded: Callable[[], None],
    stop: Event | None,
) -> None:
    """Runs the server's event loop. The caller holds the data directory's lock.

    Args:
        options: What to serve.
        listeners: Bound sockets to accept connections on.
        address: Their URL, the access token and the imports.
        on_ready: Called once requests are being served.
        on_loaded: Called after that, once no request waits for its route to be imported.
        stop: Ends the server when it is set. With None, SIGINT and SIGTERM end it.
    """
    if stop is None:
        stop = Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: stop.set())

    async def main() -> None:
        task = asyncio.create_task(_serve(options, listeners, address, on_ready, on_loaded))
        while not stop.is_set() and not task.done():
            await asyncio.wait([task], timeout=STOP_POLL_SECONDS)
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    # On Windows, notebooks select an event loop that cannot start processes.
    with asyncio.Runner(loop_factory=getattr(asyncio, "ProactorEventLoop", None)) as runner:
        runner.run(main())


async def _serve(
    options: ServerOptions,
    listeners: list[socket.socket],
    address: ServerAddress,
    on_ready: Callable[[ServerAddress], None],
    on_loaded: Callable[[], None],
) -> None:
    async with AsyncExitStack() as cleanup:
        store = Store(options.data_directory.database_path)
        monitor = DirectoryMonitor(store.database, options.data_directory, address)
        cleanup.callback(monitor.close)
        launcher: Launcher = LocalLauncher(address.imports, options.cores)
        cleanup.push_async_callback(launcher.close)
        jobs = JobWorkerPool(launcher)
        if options.ray:
            launcher = await _connect_to_cluster(options.ray, jobs, address.imports)
            cleanup.push_async_callback(launcher.close)
        runs = RunService(store, jobs, launcher, address.imports)
        cleanup.push_async_callback(runs.close)
        monitor.list_runs = runs.list_runs
        adopter = SpoolAdopter(runs.attached, options.data_directory.get_spool_directory())
        await adopter.scan()
        cleanup.callback(asyncio.create_task(adopter.scan_forever()).cancel)

        # A command waits for a worker, so one starts before the routes are imported. A page that
        # is about to open waits for the server, which a loading worker would slow.
        if options.warm and (address.imports or not options.demo):
            runs.managed.scheduler.pool.ensure_standby()
        import_check = asyncio.create_task(_check_imports(jobs, address.imports))
        cleanup.callback(import_check.cancel)

        def create_services() -> "Services":
            from ppo_server.api.services import Services

            services = Services(store, runs, jobs, options.data_directory.path, address.imports)
            service_cleanup.callback(services.searches.close)
            return services

        service_cleanup = cleanup.enter_context(ExitStack())
        credentials = Credentials(address.token, options.data_directory)
        app = StagedApp(credentials=credentials, store=store, runs=runs)
        server = _create_web_server(app, credentials, options, address)
        server.config.load()
        loading = asyncio.create_task(app.load_routes(create_services))
        cleanup.callback(loading.cancel)
        with runs.managed.scheduler.defer_scheduling():
            await import_check
            if options.demo and not runs.list_runs() and await _has_usable_imports(jobs, address):
                await runs.create_demo()
            server_task = asyncio.create_task(server.serve(listeners))
            cleanup.push_async_callback(_stop_web_server, server, server_task)
            on_ready(address)
            services = await loading
        on_loaded()
        if options.warm:
            runs.managed.scheduler.pool.ensure_standby()  # The demo takes it, if there is one.
            cleanup.callback(asyncio.create_task(_warm_up(runs.managed.scheduler, jobs)).cancel)
            cleanup.callback(asyncio.create_task(services.table_rows.update_forever()).cancel)
        while not server_task.done():
            await asyncio.wait([server_task], timeout=DIRECTORY_CHECK_SECONDS)
            services.storage_notice = monitor.check_directory() or services.storage_notice
        server_task.result()


async def _check_imports(jobs: JobWorkerPool, imports: tuple[str, ...]) -> None:
    try:
        if imports:
            await jobs.run(LoadImports())
    except JobError as error:
        raise StartError(f"Cannot import {', '.join(imports)}:\n{error}") from None


async def _has_usable_imports(jobs: JobWorkerPool, address: ServerAddress) -> bool:
    """False if imports register nothing. That is a mistake, which a running demo would hide."""
    return not address.imports or not all(s.problem for s in await jobs.run(DescribeImports()))


async def _connect_to_cluster(
    address: str, jobs: JobWorkerPool, imports: tuple[str, ...]
) -> Launcher:
    if find_spec("ray") is None:
        raise StartError("--ray needs the ray extra: pip install 'pposcope[ray]'")
    # Ray reads this on import. Under `uv run` it would upload the whole working directory.
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    from ppo_server.workers.cluster import ClusterLauncher, SourceBundle

    await _check_imports(jobs, imports)
    files = await jobs.run(CollectSourceFiles()) if imports else {}
    return await ClusterLauncher.connect(address, SourceBundle(imports, files))


async def _warm_up(scheduler: Scheduler, jobs: JobWorkerPool) -> None:
    """Loads one thing at a time, so that nothing competes with the first run or the page."""
    await scheduler.first_worker_ready.wait()
    with suppress(JobError):  # The first real job reports the error to its caller.
        await jobs.run(WarmUp())
    scheduler.enable_standby()
    await asyncio.to_thread(import_module, "scipy.special")  # For the first comparison.


def _create_web_server(
    app: StagedApp, credentials: Credentials, options: ServerOptions, address: ServerAddress
) -> uvicorn.Server:
    class Server(uvicorn.Server):
        capture_signals = nullcontext  # type: ignore[assignment]

    guard = Guard(
        app,
        credentials,
        realm=options.data_directory.realm,
        hosts=(urlsplit(address.url).netloc, *options.allowed_hosts),
        origins=options.allowed_origins,
        root_path=options.root_path,
    )
    config = uvicorn.Config(
        guard,
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,  # The first request's URL contains the token.
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
    )
    return Server(config)


async def _stop_web_server(server: uvicorn.Server, server_task: asyncio.Task[None]) -> None:
    server.should_exit = True
    await asyncio.wait([server_task], timeout=DRAIN_TIMEOUT_SECONDS)
    # The remaining connections wait for a job, or for a client that has stopped reading.
    for connection in list(server.server_state.connections):
        connection.transport.abort()
    server.config.log_level = "critical"
    server.config.configure_logging()
    for task in (server_task, *server.server_state.tasks):
        task.cancel()
