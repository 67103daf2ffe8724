"""The shell commands that train a run again."""

import json
from collections.abc import Sequence
from pathlib import Path

from ppo_core.spec.config import Config
from ppo_server.exports.recipe import list_replay_caveats
from ppo_server.exports.shell import format_command, join_arguments
from ppo_server.runs.service import RunService
from ppo_server.schemas.run_table import Reproduction

_SCRIPT_CAVEAT = "The result is the same only if the script is deterministic and unchanged."


def describe_reproduction(
    runs: RunService, run_id: str, data_path: Path, imports: Sequence[str]
) -> Reproduction:
    """Returns the commands for a run of any driver.

    Args:
        runs: The server's runs.
        run_id: The run to reproduce.
        data_path: The server's data directory, where the new run is stored too.
        imports: The server's `--import` values.

    Raises:
        RunNotFoundError: There is no such run.
    """
    stored, run = runs.registry[run_id], runs.get_run(run_id)
    if stored.script_command:
        directory, *arguments = stored.script_command
        caveats = [_SCRIPT_CAVEAT, *["Its retunes are not repeated."] * bool(run.journal)]
        commands = [join_arguments(["cd", directory]), join_arguments(arguments)]
        return Reproduction(commands=commands, caveats=caveats)
    if run.config is None:
        source = "Its log does" if run.driver == "imported" else "A notebook or a prompt does"
        return Reproduction(commands=[], caveats=[f"{source} not record a command."])

    # Any import may have registered a wrapper or an extractor.
    needs_all_imports = run.config.env_wrapper or run.config.features_extractor
    sources = {stored.import_source, *(imports if needs_all_imports else ())}
    needed_imports = sorted(source for source in sources if source)
    project = ["--project", run.project] if run.project else []
    caveats = list_replay_caveats(run)
    if run.init_from and run.init_from.run not in runs:
        caveats.append(f"Its initial weights came from {run.init_from.name}, which is not stored.")
    if run.journal or run.init_from:
        recipe_path = f"{run.id}.yaml"
        export = "export", run.id, "--format", "recipe", "--out", recipe_path, "--force"
        commands = [format_command(*export, "--data", data_path, imports=())]
        settings = ["--config", recipe_path]
    else:
        commands, settings = [], [run.config.env, *_format_set_options(run.config)]
    train = format_command(
        "train", *settings, *project, "--data", data_path, imports=needed_imports
    )
    return Reproduction(commands=[*commands, train], caveats=caveats)


def _format_set_options(config: Config) -> list[str]:
    defaults, options = Config().model_dump(mode="json"), []
    for name, value in config.model_dump(mode="json", exclude={"env"}).items():
        if value != defaults[name]:
            is_word = isinstance(value, str) and value.replace(".", "_").isidentifier()
            options += ["--set", f"{name}={value if is_word else json.dumps(value)}"]
    return options
