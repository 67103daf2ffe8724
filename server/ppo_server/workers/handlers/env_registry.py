"""Lists registered environments, and checks settings against them."""

import sys
from collections.abc import Sequence

import gymnasium

from ppo_core.envs import factory
from ppo_core.envs.catalog import register_known_environments
from ppo_core.spec.config import Config
from ppo_core.spec.registry import has_registered_components
from ppo_server.schemas.code import ImportSummary
from ppo_server.schemas.declarations import Environment
from ppo_server.workers.handlers.code_snapshot import take_code_snapshot
from ppo_server.workers.jobs.environments import EnvOrigin
from ppo_server.workers.user_code import import_sources, source_modules


def list_environments() -> list[Environment]:
    register_known_environments()
    env_ids = sorted(gymnasium.registry, key=lambda id: (id not in import_sources, id.lower()))
    return [
        Environment(
            id=id, imported=id in import_sources, missing=factory.find_missing_requirement(id)
        )
        for id in env_ids
    ]


def describe_imports() -> list[ImportSummary]:
    summaries = []
    for source in source_modules:
        env_ids = [env_id for env_id, origin in import_sources.items() if origin == source]
        problem = None if env_ids or has_registered_components() else _explain_registration(source)
        summaries.append(ImportSummary(source=source, env_ids=env_ids, problem=problem))
    return summaries


def _explain_registration(source: str) -> str:
    module_name = source_modules[source]
    class_names = [
        name
        for name, value in vars(sys.modules[module_name]).items()
        if isinstance(value, type)
        and issubclass(value, gymnasium.Env)
        and not issubclass(value, gymnasium.Wrapper)
        and value.__module__.partition(".")[0] == module_name.partition(".")[0]
    ]
    name = class_names[-1] if class_names else "MyEnv"
    return (
        f"{source} registers no environment. Add this at its top level, outside any `__main__` "
        f"guard:\n    import gymnasium\n"
        f'    gymnasium.register("{name}-v0", entry_point={name}, max_episode_steps=500)'
    )


def check_configs(configs: Sequence[Config]) -> dict[str, EnvOrigin]:
    for config in configs:
        factory.check_environment(config)
        if config.device.startswith("cuda"):
            from ppo_core.backends.devices import select_device  # loads torch, which takes seconds

            select_device(config)  # raises if the device is absent
    return {
        env_id: EnvOrigin(import_sources.get(env_id), take_code_snapshot(env_id)[0])
        for env_id in {config.env for config in configs}
    }
