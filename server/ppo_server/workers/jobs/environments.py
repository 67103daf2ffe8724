"""Jobs about registered environments and the user's code."""

from collections.abc import Sequence
from dataclasses import dataclass

from ppo_core.spec.config import Config
from ppo_server.schemas.code import ImportSummary
from ppo_server.schemas.declarations import Environment
from ppo_server.storage.code_repository import CodeSnapshot
from ppo_server.workers.jobs.base import Job, JobContext


class WarmUp(Job[None, None]):
    """Loads torch, so that the next job does not wait for it."""

    def run(self, context: JobContext[None]) -> None:
        from ppo_core.trainer import warm_up

        warm_up()


class LoadImports(Job[None, None]):
    """Fails if an `--import` does: a worker loads them before every job."""

    def run(self, context: JobContext[None]) -> None:
        pass


class DescribeImports(Job[list[ImportSummary], None]):
    def run(self, context: JobContext[None]) -> list[ImportSummary]:
        from ppo_server.workers.handlers.env_registry import describe_imports

        return describe_imports()


class ListEnvironments(Job[list[Environment], None]):
    """Returns every registered environment, the user's first."""

    def run(self, context: JobContext[None]) -> list[Environment]:
        from ppo_server.workers.handlers.env_registry import list_environments

        return list_environments()


@dataclass(frozen=True)
class EnvOrigin:
    import_source: str | None
    """The `--import` that registered the environment."""
    code: CodeSnapshot


@dataclass(frozen=True)
class CheckEnvironments(Job[dict[str, EnvOrigin], None]):
    """Raises what training with `configs` would. Returns each environment's origin, by id."""

    configs: Sequence[Config]

    description = "Checking the environment"

    def run(self, context: JobContext[None]) -> dict[str, EnvOrigin]:
        from ppo_server.workers.handlers.env_registry import check_configs

        return check_configs(self.configs)


class CollectSourceFiles(Job[dict[str, bytes], None]):
    """Returns the user's source files for a cluster's nodes, by relative path."""

    def run(self, context: JobContext[None]) -> dict[str, bytes]:
        from ppo_server.workers.handlers.source_files import collect_source_files

        return collect_source_files()
