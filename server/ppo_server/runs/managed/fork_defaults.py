"""What a fork inherits from its parent, and whether the parent can serve as its control."""

from ppo_core.errors import Problem, SettingsError
from ppo_core.spec.config import RETUNABLE_SETTINGS
from ppo_core.spec.journal import apply_changes
from ppo_server.schemas.runs import ForkDefaults, Run
from ppo_server.storage.record_repository import RecordRepository


def check_fork_point(parent_update: int, at: int) -> None:
    """Raises SettingsError unless `at` is an update from 0 to `parent_update`."""
    if not 0 <= at <= parent_update:
        message = f"must be an update from 0 to {parent_update}."
        raise SettingsError(Problem("at", message, "out_of_range"))


def explain_exhausted_budget(total_timesteps: int, shared_steps: int, at: int) -> str | None:
    """Returns why a fork at update `at` could not train within `total_timesteps`, or None."""
    if total_timesteps > shared_steps:
        return None
    return f"must be more than the {shared_steps} steps taken by update {at}."


def get_fork_defaults(
    parent: Run, records: RecordRepository, at: int, total_timesteps: int | None = None
) -> ForkDefaults:
    """Describes a fork without creating it.

    Args:
        parent: A managed run.
        records: Gives the parent's timesteps at update `at`.
        at: The last update that the fork shares.
        total_timesteps: The fork's budget; by default the suggested one.

    Raises:
        SettingsError: The parent has no update `at`.
    """
    check_fork_point(parent.update, at)
    settings = apply_changes(parent.get_settings(), parent.journal.get_changes(at))
    budget = int(parent.current["total_timesteps"] or 0)
    budget_exhausted = at == parent.update and parent.timesteps >= budget
    suggested = budget + parent.get_config().total_timesteps * budget_exhausted
    retunable = [name for name in RETUNABLE_SETTINGS if name in parent.used_settings]
    notice = (
        f"The parent used up its {budget:,} steps at this update, so the fork needs more. "
        "Set total_timesteps below."
    )
    shared_steps = records.read(parent.id, at - 1, 1)[0].timesteps if at else 0
    return ForkDefaults(
        at=at,
        settings=settings,
        editable_settings=[*retunable, "total_timesteps", "seed"],
        suggested_total_timesteps=suggested,
        budget_notice=notice if budget_exhausted else None,
        budget_problem=explain_exhausted_budget(total_timesteps or suggested, shared_steps, at),
        control_needed_reason=_explain_control(parent, at, (total_timesteps or suggested) > budget),
    )


def _explain_control(parent: Run, at: int, has_longer_budget: bool) -> str | None:
    later_entries = parent.journal[parent.journal.count_through(at) :]
    # A failed replay is left out, so that inspecting the parent does not change the answer.
    if any(span.is_permanent and span.last_update > at for span in parent.inexact_ranges):
        reason = f"cannot be replayed after update {at}"
    elif any(entry.from_update > max(at, 1) for entry in parent.code_versions):
        reason = f"ran other code after update {at}"
    elif any(entry.changes.keys() - {"total_timesteps"} for entry in later_entries):
        reason = f"was retuned after update {at}"
    elif parent.stop_reason and at == parent.update:
        reason = "stopped early at this update"
    elif has_longer_budget:
        reason = "has a shorter budget"
    elif parent.diverged or parent.status in ("running", "queued", "finished"):
        return None
    else:
        reason = "failed" if parent.status == "failed" else f"is {parent.status}"
    return f"The parent cannot serve as the control, as it {reason}."
