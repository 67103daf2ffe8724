"""The contents of a checkpoint. The stored names are literals, independent of attribute names."""

from dataclasses import dataclass
from typing import Any

from ppo_core.checkpoint.file_format import (
    Arrays,
    decode_archive,
    encode_archive,
)
from ppo_core.checkpoint.migrations import migrate_checkpoint
from ppo_core.envs.state.tree import StateTree, join_arrays, split_arrays
from ppo_core.spec.config import Config
from ppo_core.spec.evaluation_tracker import EvaluationTracker
from ppo_core.spec.journal import JournalEntry

_EVALUATION_FIELDS = (
    "best_update",
    "best_return",
    "no_improvement_count",
    "stop_update",
    "stop_reason",
)


@dataclass(frozen=True)
class TrainerState:
    config: Config
    journal: list[JournalEntry]
    update_count: int
    timesteps: int
    training_time: float
    gradient_step_count: int
    adapted_kl_coef: float | None
    rng_state: dict[str, Any]
    info_keys: list[str]
    evaluations: EvaluationTracker
    learned_arrays: Arrays
    """`weights`, the normalizers' `observations.*` and `rewards.*`, and once trained `moments`."""
    env_state: StateTree
    has_exact_history: bool


@dataclass(frozen=True)
class CheckpointInfo:
    """What can be known of a checkpoint without making its environments.

    Attributes:
        format_version: As stored, before any migration.
        unrestorable_reason: Why loading cannot restore the environments, if that is known.
        has_exact_history: Whether a replay from update 0 can reach this checkpoint.
    """

    update_count: int
    format_version: int
    unrestorable_reason: str | None
    has_exact_history: bool


def read_checkpoint_info(data: bytes) -> CheckpointInfo:
    """Raises CheckpointError."""
    archive = decode_archive(data)
    header = migrate_checkpoint(archive).header
    reason = header["envs"]["unrestorable_reason"]
    return CheckpointInfo(header["updates"], archive.version, reason, header["has_exact_history"])


def serialize_checkpoint(state: TrainerState) -> bytes:
    env_document, env_arrays = split_arrays(state.env_state, "envs")
    header = {
        "config": state.config.model_dump(),
        "journal": [
            {"from_update": entry.from_update, "changes": entry.changes} for entry in state.journal
        ],
        "updates": state.update_count,
        "timesteps": state.timesteps,
        "training_time": state.training_time,
        "gradient_steps": state.gradient_step_count,
        "adapted_kl_coef": state.adapted_kl_coef,
        "generator": state.rng_state,
        "info_keys": state.info_keys,
        "evaluations": {name: getattr(state.evaluations, name) for name in _EVALUATION_FIELDS},
        "envs": env_document,
        "has_exact_history": state.has_exact_history,
    }
    return encode_archive(header, state.learned_arrays | env_arrays)


def deserialize_checkpoint(data: bytes) -> TrainerState:
    """Reads a checkpoint of any released format version. Raises CheckpointError."""
    _, header, arrays = migrate_checkpoint(decode_archive(data))
    return TrainerState(
        config=Config.parse(header["config"]),
        journal=[
            JournalEntry(from_update=entry["from_update"], changes=entry["changes"])
            for entry in header["journal"]
        ],
        update_count=header["updates"],
        timesteps=header["timesteps"],
        training_time=header["training_time"],
        gradient_step_count=header["gradient_steps"],
        adapted_kl_coef=header["adapted_kl_coef"],
        rng_state=header["generator"],
        info_keys=header["info_keys"],
        evaluations=EvaluationTracker(**header["evaluations"]),
        learned_arrays={name: a for name, a in arrays.items() if not name.startswith("envs.")},
        env_state=join_arrays(header["envs"], arrays),
        has_exact_history=header["has_exact_history"],
    )
