"""The main loop of a job worker. It runs one job at a time, on its main thread."""

from collections.abc import Sequence

from ppo_server.workers import messages, user_code
from ppo_server.workers.channel import Channel
from ppo_server.workers.progress_monitor import sample_progress, start_monitor


class _JobCancelled(BaseException):
    pass


class _ChannelContext:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._cancelled = False
        self.is_busy = False

    def report_progress(self, value: object) -> None:
        if self._cancelled:
            raise _JobCancelled
        self._channel.send(messages.JobProgress(value))

    def send_heartbeat(self) -> None:
        with self._channel.send_lock:  # No heartbeat follows its job's result.
            if self.is_busy:
                self._channel.send(messages.Heartbeat(sample_progress()))

    def handle_immediately(self, command: messages.Command) -> bool:
        self._cancelled = isinstance(command, messages.CancelJob)
        return self._cancelled


def run_worker(channel: Channel, imports: Sequence[str]) -> None:
    context = _ChannelContext(channel)
    channel.start_reader(context.handle_immediately)
    start_monitor(context.send_heartbeat)
    while isinstance(command := channel.receive(), messages.RunJob):
        context.is_busy = True
        try:
            user_code.load_imports(imports)
            result = command.job.run(context)
            context.is_busy = False
            channel.send(messages.JobResult(result))
        except BaseException as error:
            context.is_busy = False
            channel.send(user_code.describe_error(error))
