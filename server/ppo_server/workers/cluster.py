"""Workers on a Ray cluster. Each is the usual process, with an actor that carries its messages."""

import asyncio
import logging
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorDiedError, OutOfMemoryError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ppo_server.errors import StartError
from ppo_server.workers.launcher import Listener, Role
from ppo_server.workers.local import LocalLauncher
from ppo_server.workers.messages import Command, Exited, Report

NODE_POLL_SECONDS = 2.0


@dataclass(frozen=True)
class SourceBundle:
    imports: Sequence[str]
    files: Mapping[str, bytes]
    """By their paths below a directory on the module path."""


class _Relay:
    async def start(self, role: Role, bundle: SourceBundle) -> None:
        directory = Path(tempfile.mkdtemp(prefix="pposcope-"))
        imports = [
            str(directory / Path(name).name) if name.endswith(".py") else name
            for name in bundle.imports
        ]
        self._launcher = LocalLauncher(imports, temporary_directory=str(directory))
        for name, data in bundle.files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(data)
        os.chdir(directory)  # Imported modules are looked for here.
        self._reports: asyncio.Queue[Report] = asyncio.Queue()
        self._worker = self._launcher.launch(role, self._reports.put_nowait)

    async def put(self, commands: list[Command]) -> None:
        for command in commands:
            self._worker.send(command)

    async def receive_reports(self) -> list[Report]:
        return await _drain_queue(self._reports)


async def _drain_queue(queue: asyncio.Queue[Any]) -> list[Any]:
    return [await queue.get(), *(queue.get_nowait() for _ in range(queue.qsize()))]


class ClusterWorker:
    def __init__(self, node: str, role: Role, bundle: SourceBundle, listener: Listener) -> None:
        self.node = node
        self.listener = listener
        # Paced and paused runs hold no core, so we place the actors and reserve nothing.
        placement = NodeAffinitySchedulingStrategy(node, soft=False)
        relay: Any = ray.remote(_Relay)
        self._actor = relay.options(num_cpus=0, scheduling_strategy=placement).remote()
        self._commands: asyncio.Queue[Command] = asyncio.Queue()
        self.task = asyncio.create_task(self._run(role, bundle))

    def send(self, command: Command) -> None:
        self._commands.put_nowait(command)

    def kill(self) -> None:
        ray.kill(self._actor)

    async def _run(self, role: Role, bundle: SourceBundle) -> None:
        try:
            await self._actor.start.remote(role, bundle)
            async with asyncio.TaskGroup() as tasks:
                sending = tasks.create_task(self._send_commands())
                await self._receive_reports()
                sending.cancel()
        except* RayError as errors:
            self.listener(_describe_exit(errors.exceptions[0]))
        finally:
            self.kill()

    async def _send_commands(self) -> None:
        while True:
            await self._actor.put.remote(await _drain_queue(self._commands))

    async def _receive_reports(self) -> None:
        while True:
            for report in await self._actor.receive_reports.remote():
                self.listener(report)
                if isinstance(report, Exited):
                    return


def _describe_exit(error: BaseException) -> Exited:
    if isinstance(error, RayTaskError) or (
        isinstance(error, ActorDiedError) and error.actor_init_failed
    ):
        cause = "could not start on its node. Is the same PPO Scope installed there?"
        return Exited(cause, str(error))
    out_of_memory = isinstance(error, OutOfMemoryError)
    return Exited("", str(error), node_lost=True, out_of_memory=out_of_memory)


class ClusterLauncher:
    def __init__(self, bundle: SourceBundle) -> None:
        self.on_resize: Callable[[], None] = lambda: None
        self._bundle = bundle
        self._workers: set[ClusterWorker] = set()
        self._nodes = _get_node_cores()
        self._poll_task = asyncio.create_task(self._poll_nodes())

    @classmethod
    async def connect(cls, address: str, bundle: SourceBundle) -> "ClusterLauncher":
        try:
            # Off the main thread, Ray leaves our signal handlers alone.
            await asyncio.to_thread(
                ray.init, address, log_to_driver=False, logging_level=logging.ERROR
            )
        except (ConnectionError, RuntimeError, ValueError) as error:
            reason = " ".join(str(error).split())
            raise StartError(f"Cannot join the Ray cluster at {address}: {reason}") from None
        return cls(bundle)

    @property
    def cores(self) -> int:
        return sum(self._nodes.values())

    def launch(self, role: Role, listener: Listener) -> ClusterWorker:
        load = Counter(worker.node for worker in self._workers)
        node = min(self._nodes, key=lambda node: (load[node] + 1) / self._nodes[node])
        worker = ClusterWorker(node, role, self._bundle, listener)
        self._workers.add(worker)
        worker.task.add_done_callback(lambda _: self._workers.discard(worker))
        return worker

    async def close(self) -> None:
        tasks = [self._poll_task, *(worker.task for worker in self._workers)]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        ray.shutdown()

    async def _poll_nodes(self) -> None:
        while True:
            await asyncio.sleep(NODE_POLL_SECONDS)
            if (nodes := await asyncio.to_thread(_get_node_cores)) != self._nodes:
                self._nodes = nodes
                self.on_resize()


def _get_node_cores() -> dict[str, int]:
    """The cores of each live node that has any."""
    cores = {n["NodeID"]: int(n["Resources"].get("CPU", 0)) for n in ray.nodes() if n["Alive"]}
    return {node: count for node, count in cores.items() if count}
