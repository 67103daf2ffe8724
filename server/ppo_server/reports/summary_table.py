"""A comparison's table as CSV: a row for each group, best first."""

from collections.abc import Iterator

from ppo_server.exports.csv_table import encode_rows
from ppo_server.exports.formats import escape_formula
from ppo_server.runs.naming import format_value
from ppo_server.schemas.comparison import Comparison, Estimate, GroupSummary

_COUNT_FIELDS = ("seeds", "finished", "unfinished", "stopped", "failed")
_STATISTIC_FIELDS = (
    *("area_under_curve", "threshold", "reached", "steps_to_threshold"),
    *("approx_kl", "clip_fraction", "training_time"),
)

Cells = Iterator[tuple[str, object]]


def encode_summary(comparison: Comparison) -> bytes:
    """Returns the table. An absent value is empty."""
    groups = sorted(comparison.groups, key=lambda group: group.rank or len(comparison.groups))
    rows = [dict(_iterate_cells(group, comparison)) for group in groups]
    return encode_rows(
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in row]
        for row in (rows[0], *(row.values() for row in rows))
    )


def _iterate_cells(group: GroupSummary, comparison: Comparison) -> Cells:
    yield from {"rank": group.rank, "group": group.label, "env": group.env}.items()
    for name, text in group.settings.items():
        value = group.values[name]
        is_constant_number = isinstance(value, int | float) and text == format_value(value)
        yield f"settings/{name}", value if is_constant_number else text
    yield from ((name, getattr(group, name)) for name in _COUNT_FIELDS)
    yield "metric", comparison.metric.key
    yield from _iterate_estimate_cells("final_value", group.final_value)
    yield from _iterate_estimate_cells("final_return", group.final_return)
    yield from _iterate_estimate_cells("final_success_rate", group.final_success_rate)
    yield from ((name, getattr(group, name)) for name in _STATISTIC_FIELDS)
    yield "runs", " ".join(member.id for member in group.runs)
    yield "notes", " ".join(group.notes)


def _iterate_estimate_cells(name: str, estimate: Estimate | None) -> Cells:
    yield name, estimate and estimate.value
    yield f"{name}_low", estimate and estimate.low
    yield f"{name}_high", estimate and estimate.high
