"""Jobs that compute the six steps of an update, from real samples or typed ones."""

from dataclasses import dataclass
from pathlib import Path

from ppo_core.spec.config import Config
from ppo_server.schemas.inspection import Inspection, InspectQuery, SixSteps, TraceRequest
from ppo_server.workers.jobs.base import Job, JobContext


@dataclass(frozen=True)
class InspectUpdate(Job[Inspection, None]):
    detail: bytes | Path
    query: InspectQuery
    config: Config | None
    """The initial settings, if any. A retuned argument may be unknown to the constructor."""

    def run(self, context: JobContext[None]) -> Inspection:
        from ppo_server.workers.handlers.update_view import build_inspection

        data = self.detail.read_bytes() if isinstance(self.detail, Path) else self.detail
        return build_inspection(data, self.query, self.config)


@dataclass(frozen=True)
class TraceSteps(Job[SixSteps, None]):
    request: TraceRequest

    def run(self, context: JobContext[None]) -> SixSteps:
        from ppo_server.workers.handlers.six_steps import trace_typed_steps

        return trace_typed_steps(self.request)
