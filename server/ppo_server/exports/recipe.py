"""A run's settings and journal as YAML, from which it can be trained again."""

import yaml

from ppo_server.importers.yaml_document import Unquoted, infer_types
from ppo_server.limits import MAX_JOURNAL_ENTRIES
from ppo_server.schemas.runs import Run


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # PyYAML would leave text such as 1e5 unquoted, and we would read it back as a number.
        style = None if isinstance(infer_types(Unquoted(text)), str) else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def list_replay_caveats(run: Run) -> list[str]:
    """Returns what training the run's recipe needs, and why it may give other weights."""
    caveats = []
    if run.inexact_ranges:
        caveats.append("Some updates cannot be replayed, so this will not give the same weights.")
    if len(run.code_versions) > 1:
        caveats.append("The code changed during the run. This uses the current code throughout.")
    if len(run.journal) > MAX_JOURNAL_ENTRIES:
        caveats.append(
            f"A new run takes at most {MAX_JOURNAL_ENTRIES} journal entries."
            " Pass a longer journal to ppo_core.Trainer."
        )
    if run.init_from:
        caveats.append(
            "It starts from another run's weights, so it needs that run's data directory."
        )
    return caveats


def write_recipe(run: Run) -> str:
    comments = [
        "A PPO Scope recipe. Train it with: pposcope train --config FILE",
        *(
            f"Environment code from update {entry.from_update}: version {entry.version}"
            for entry in run.code_versions
        ),
        *list_replay_caveats(run),
    ]
    header = "".join(f"# {comment}\n" for comment in comments)
    recipe = {
        "name": run.name,
        **({"init_from": run.init_from.reference} if run.init_from else {}),
        "settings": run.get_settings(),
        "journal": [entry.model_dump() for entry in run.journal],
    }
    return header + yaml.dump(
        recipe, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None
    )
