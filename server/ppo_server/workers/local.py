"""Workers as processes on this machine."""

import asyncio
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from ppo_core.errors import describe_exit
from ppo_server.workers import reaper
from ppo_server.workers.cpu_limits import count_usable_cores
from ppo_server.workers.launcher import Listener, Role
from ppo_server.workers.messages import LENGTH, Command, Exited, encode_frame

MAX_OUTPUT_BYTES = 4000
OUTPUT_THROTTLE_SECONDS = 0.02
DRAIN_TIMEOUT_SECONDS = 0.2
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",  # Idle pools spin. A Trainer sets the threads that its run asks for.
    "SDL_NO_SIGNAL_HANDLERS": "1",  # Or SIGTERM is ignored once pygame has rendered.
    "PYTHONIOENCODING": "utf-8:backslashreplace",  # Windows' default for a pipe cannot print "→".
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
}


class LocalWorker(asyncio.SubprocessProtocol):
    def __init__(self, launcher: "LocalLauncher", role: Role, listener: Listener) -> None:
        self.listener = listener
        self._launcher = launcher
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.SubprocessTransport | None = None
        self._unsent: list[Command] = []
        self._unread = bytearray()
        self._output = b""
        self._killed = False
        self._exited = asyncio.Event()
        self._drained = asyncio.Event()
        self.task = asyncio.create_task(self._run(role))

    def send(self, command: Command) -> None:
        if self._transport is None:
            self._unsent.append(command)
            return
        pipe = self._transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        if not pipe.is_closing():
            pipe.write(encode_frame(command))

    def kill(self) -> None:
        self._killed = True
        if self._transport and not self._exited.is_set():
            reaper.kill(self._transport.get_pid())

    async def _run(self, role: Role) -> None:
        arguments = ["-P", "-u", "-X", "faulthandler", "-m", "ppo_server.workers", role]
        environment = _ENVIRONMENT | {k: v for k, v in os.environ.items() if k != "PPOSCOPE_TOKEN"}
        try:
            self._transport, _ = await self._loop.subprocess_exec(
                lambda: self,
                *(sys.executable, *arguments, *self._launcher.imports),
                env=environment,
                process_group=0,
            )
        except OSError as error:
            self.listener(Exited(f"could not be started ({error.strerror})"))
            return
        pid = self._transport.get_pid()
        self._launcher.notify_reaper(pid)
        if self._killed:
            self.kill()
        while self._unsent:
            self.send(self._unsent.pop(0))
        await self._exited.wait()
        if sys.platform != "win32":
            reaper.kill(pid)  # Its child processes would otherwise outlive it.
        self._launcher.notify_reaper(-pid)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._drained.wait(), DRAIN_TIMEOUT_SECONDS)
        cause = describe_exit(self._transport.get_returncode() or 0)
        self._transport.close()
        self.listener(Exited(cause, self._output.decode(errors="replace")))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._append_output(data)
            return
        self._unread += data
        while len(self._unread) >= LENGTH.size:
            end = LENGTH.size + LENGTH.unpack_from(self._unread)[0]
            if len(self._unread) < end:
                break
            report = pickle.loads(self._unread[LENGTH.size : end])
            del self._unread[:end]
            self.listener(report)

    def _append_output(self, data: bytes) -> None:
        self._output = (self._output + data)[-MAX_OUTPUT_BYTES:]
        # Throttling reads blocks an environment that prints endlessly, instead of the server.
        pipe = self._transport and self._transport.get_pipe_transport(2)
        if isinstance(pipe, asyncio.ReadTransport):
            pipe.pause_reading()
            self._loop.call_later(OUTPUT_THROTTLE_SECONDS, pipe.resume_reading)

    def process_exited(self) -> None:
        self._exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()


class LocalLauncher:
    def __init__(
        self,
        imports: Sequence[str],
        cores: int | None = None,
        temporary_directory: str | None = None,
    ) -> None:
        """`temporary_directory` is removed when this process ends, even if it is killed."""
        self.imports = imports
        self.cores = cores or count_usable_cores()
        self.on_resize: Callable[[], None] = lambda: None
        self._workers: set[LocalWorker] = set()
        command = [
            sys.executable,
            "-I",
            "-S",
            reaper.__file__,
            *filter(None, [temporary_directory]),
        ]
        self._reaper = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, process_group=0)

    def launch(self, role: Role, listener: Listener) -> LocalWorker:
        worker = LocalWorker(self, role, listener)
        self._workers.add(worker)
        worker.task.add_done_callback(lambda _: self._workers.discard(worker))
        return worker

    def notify_reaper(self, pid: int) -> None:
        assert self._reaper.stdin
        with suppress(OSError):  # Without it, workers still end when their own pipe closes.
            self._reaper.stdin.write(b"%d\n" % pid)

    async def close(self) -> None:
        for worker in self._workers:
            worker.kill()
        await asyncio.gather(*(worker.task for worker in self._workers))
        self._reaper.communicate()
