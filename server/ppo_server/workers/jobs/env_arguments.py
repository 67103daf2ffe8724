"""Jobs about an environment's arguments."""

from collections.abc import Sequence
from dataclasses import dataclass

from ppo_core.spec.config import Config
from ppo_core.spec.journal import EnvChanges
from ppo_server.schemas.env_arguments import ConstructorArgument, TunableArgument
from ppo_server.workers.jobs.base import Job, JobContext

EnvDefaults = dict[str, object]
"""The registered or default value of each of an environment's arguments."""


@dataclass(frozen=True)
class ListConstructorArguments(Job[list[ConstructorArgument], None]):
    env_id: str

    def run(self, context: JobContext[None]) -> list[ConstructorArgument]:
        from ppo_server.workers.handlers.env_arguments import list_constructor_arguments

        return list_constructor_arguments(self.env_id)


@dataclass(frozen=True)
class ListTunableArguments(Job[list[TunableArgument], None]):
    config: Config

    def run(self, context: JobContext[None]) -> list[TunableArgument]:
        from ppo_server.workers.handlers.env_arguments import list_tunable_arguments

        return list_tunable_arguments(self.config)


@dataclass(frozen=True)
class EnvRetune:
    config: Config
    previous: EnvChanges
    """The arguments that were retuned before `changes`."""
    changes: EnvChanges


@dataclass(frozen=True)
class CheckEnvRetunes(Job[EnvDefaults, None]):
    """Raises SettingsError for the first retune that the environment does not accept.

    The result describes the environment of the first retune.
    """

    retunes: Sequence[EnvRetune]

    description = "Checking the environment"

    @property
    def queue_key(self) -> str:
        return self.retunes[0].config.env

    def run(self, context: JobContext[None]) -> EnvDefaults:
        from ppo_server.workers.handlers import env_arguments

        for retune in self.retunes:
            env_arguments.check_retune(retune.config, retune.previous, retune.changes)
        arguments = env_arguments.list_constructor_arguments(self.retunes[0].config.env)
        return {argument.name: argument.default for argument in arguments}
