"""The settings of a logged run, which decide the runs that it is grouped and compared with."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import JsonValue

from ppo_core.spec.foreign_names import CLEANRL_SETTING_NAMES
from ppo_server.importers.tensorboard.conventions import SB3, Convention
from ppo_server.importers.tensorboard.event_file import EventFile
from ppo_server.schemas.history import History

MAX_SETTINGS = 500
MAX_TEXT_LENGTH = 200

_CLEANRL_TEXT_TAG = "hyperparameters/text_summary"
_BOOKKEEPING_NAME = re.compile(
    r"wandb_.*|hf_entity|track|capture_video|(save|upload)_model|run_(name|id)"
    r"|(log|save|output|run)_?(dir|path)|tensorboard_log"
)
"""Such settings do not affect training, and would separate the seeds of one experiment."""
_CONSTANTS = {"True": True, "False": False, "None": None}
_SEED_IN_PATH = re.compile(r"(?<![a-z])seed[-_=]?(\d{1,10})(?!\d)", re.IGNORECASE)
_ENV_ID = re.compile(r"[A-Za-z][A-Za-z0-9-]*-v\d+")


def read_hyperparameters(files: Iterable[EventFile]) -> dict[str, JsonValue]:
    """Returns the values of the hparams plugin and of CleanRL's table, under our names."""
    logged: dict[str, JsonValue] = {}
    for file in files:
        table = file.texts.get(_CLEANRL_TEXT_TAG, "")
        rows = re.findall(r"^\|([^|\n]+)\|(.*)\|$", table, re.MULTILINE)[2:]
        logged |= {name: _parse_text_value(text) for name, text in rows}
        logged |= file.hyperparameters
    settings = {name: value for name, value in logged.items() if name not in CLEANRL_SETTING_NAMES}
    settings |= {
        ours: logged[name] for name, ours in CLEANRL_SETTING_NAMES.items() if name in logged
    }
    return {
        name[:MAX_TEXT_LENGTH]: _normalize_value(value)
        for name, value in list(settings.items())[:MAX_SETTINGS]
        if not _BOOKKEEPING_NAME.fullmatch(name)
    }


def infer_settings(
    directory: Path, logged: dict[str, JsonValue], convention: Convention, history: History
) -> dict[str, JsonValue]:
    """Adds to the `logged` hyperparameters what the path and the first scalars show.

    Args:
        directory: The run's. Its last three components may name a seed, as in `seed_3`, and an
            environment, as in RL Zoo's `CartPole-v1/PPO_1`.
        logged: From `read_hyperparameters`. They take precedence.
        convention: SB3 logs no hyperparameters, but its scalars include two.
        history: The run's.
    """
    inferred: dict[str, JsonValue] = {}
    parts = directory.parts[-3:]
    if env := next(filter(_ENV_ID.fullmatch, reversed(parts)), None):
        inferred["env"] = env
    for index, part in enumerate(parts):
        if seed := _SEED_IN_PATH.search(part):
            inferred["seed"] = int(seed[1])
            if not logged.keys() - {"seed"}:  # Only the path distinguishes such experiments.
                experiment = "/".join(parts[max(index - 1, 0) :]).lstrip("/")
                inferred["experiment"] = _SEED_IN_PATH.sub("seed*", experiment)
    for name in ("learning_rate", "clip_range") if convention is SB3 else ():
        if name in history.columns:
            inferred[name] = float(f"{history.columns[name].values[0]:.6g}")
    return inferred | logged


def _parse_text_value(text: str) -> JsonValue:
    """Returns the number, boolean or None that Python prints as `text`, or else `text`."""
    for convert in (int, float):
        with suppress(ValueError):
            return convert(text)
    return _CONSTANTS.get(text, text)


def _normalize_value(value: JsonValue) -> JsonValue:
    match value:
        case str():
            return value[:MAX_TEXT_LENGTH]
        case int() | float() if not -(2**53) <= value <= 2**53 or math.isnan(value):
            return str(value)[:MAX_TEXT_LENGTH]
        case float() if value.is_integer():  # The hparams plugin stores a seed as a double.
            return int(value)
    return value
