"""What `eval` and `export` print."""

import codecs
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ppo_server.cli.terminal import (
    escape_control_characters,
    format_return,
    print_notice,
    print_result,
    to_single_line,
)
from ppo_server.client import Client, RunHandle
from ppo_server.client.downloads import ExportOptions
from ppo_server.exports.formats import Format, get_suffix
from ppo_server.schemas.runs import Run

if TYPE_CHECKING:
    from ppo_server.schemas.playback import Evaluation

_TEXT_SUFFIXES = (".csv", ".json", ".yaml")


def print_evaluation(run: Run, evaluation: "Evaluation") -> None:
    mode = "deterministic" if evaluation.greedy else "sampled"
    episodes = f"{len(evaluation.returns)} {mode} episodes, seed {evaluation.seed}"
    print_result(f"{to_single_line(run.name)} after update {evaluation.update}, {episodes}")
    interval = f", 95% interval {format_return(evaluation.low)} to {format_return(evaluation.high)}"
    print_result(
        f"Mean return {format_return(evaluation.mean)}{'' if evaluation.low is None else interval}"
    )
    if evaluation.low is not None:
        print_notice("A few episodes cannot show rare failures.")
    if evaluation.cut_short:
        print_notice(
            f"{evaluation.cut_short} of them were cut short at {evaluation.step_limit:,} steps."
        )


def export(
    client: Client,
    runs: Sequence[RunHandle],
    format: Format,
    out: Path | None,
    force: bool,
    **options: Unpack[ExportOptions],
) -> None:
    if out or get_suffix(format, len(runs)) not in _TEXT_SUFFIXES:
        for path in client.export(format, *runs, to=out or ".", overwrite=force, **options):
            print_result(f"Wrote {path}")
    elif sys.stdout.isatty():
        for text in codecs.iterdecode(client.download(format, *runs, **options), "utf-8"):
            sys.stdout.write(escape_control_characters(text.replace("\r", "")))
    else:
        sys.stdout.buffer.writelines(client.download(format, *runs, **options))
    run_ids = {run.id for run in runs}
    for run in client.runs():  # Listed again, since the export may have found the damage.
        if run.id in run_ids and run.state.damage:
            print_notice(f"Run {run.id} is damaged. {run.state.damage}")
