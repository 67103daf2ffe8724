"""Jobs that report, hang or crash, for the job pool's tests."""

import os
import time
from dataclasses import dataclass

from ppo_core.progress import Phase, track_phase
from ppo_server.workers.jobs.base import Job


@dataclass(frozen=True)
class GetProcessId(Job):
    def run(self, context):
        context.report_progress("half")
        return os.getpid()


class RaiseError(Job):
    def run(self, context):
        raise KeyError("absent")


class ExitProcess(Job):
    def run(self, context):
        os._exit(7)


@dataclass(frozen=True)
class Hang(Job):
    timeout_seconds: float = 120

    def run(self, context):
        while True:  # Busy, but it never returns from this one call.
            time.sleep(0.01)


@dataclass(frozen=True)
class CountSlowly(Job):
    step_count: int
    timeout_seconds: float = 120

    def run(self, context):
        steps = []
        with track_phase(lambda: Phase("collecting", len(steps), self.step_count)):
            while len(steps) < self.step_count:
                steps.append(time.sleep(0.1))
        return len(steps)
