"""Answers a query of the runs table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import orjson

from ppo_server.analysis.estimates import compute_intervals
from ppo_server.analysis.groups import Group, count_setting_values, format_group_labels
from ppo_server.analysis.metric_catalog import describe_metric
from ppo_server.analysis.table.columns import Column, list_columns, select_default_keys
from ppo_server.analysis.table.filters import Condition, parse_filter
from ppo_server.analysis.table.rows import RunRow
from ppo_server.schemas.run_table import MAX_COLUMNS, CellValue, TableQuery

Estimate = tuple[float, tuple[float, float] | None]
"""A mean over seeds, and its interval if there are several."""


class SeedGroup:
    """The rows of runs that differ only in their seeds."""

    def __init__(self, rows: list[RunRow]) -> None:
        """`rows` are newest first."""
        self.rows = rows
        self.group = Group(rows[-1].experiment, [row.run for row in reversed(rows)])
        independent_ids = {run.id for run in self.group.get_independent_runs()}
        self.seed_rows = [
            row for row in rows if row.run.id in independent_ids and row.run.status == "finished"
        ]


def build_table(all_rows: Sequence[RunRow], query: TableQuery) -> bytes:
    """Returns a `RunTable` as JSON, since validating every cell would take longer.

    Args:
        all_rows: The project's, newest first.
        query: The filter, the grouping and the columns.

    Raises:
        SettingsError: The filter is invalid.
    """
    columns = list_columns(all_rows)
    run_filter = parse_filter(query.filter, list_columns([], with_declared=True) | columns)
    # Filtering seeds by their results would leave each group with only its lucky ones.
    group_conditions = [
        c for c in run_filter.conditions if query.group and c.column.kind == "metric"
    ]
    rows = list(filter(run_filter.matches_words, all_rows) if run_filter.words else all_rows)
    for condition in run_filter.conditions:
        if condition not in group_conditions:
            rows = list(filter(condition.matches_row, rows))
    rows_by_group = defaultdict(list)
    for row in rows:
        rows_by_group[row.group_key].append(row)
    groups = list(map(SeedGroup, rows_by_group.values())) if query.group else []
    for condition in group_conditions:
        groups = _filter_groups(groups, condition)
        rows_by_group = defaultdict(list, {group.rows[0].group_key: group.rows for group in groups})
        rows = [row for row in rows if row.group_key in rows_by_group]

    differing = count_setting_values([members[-1].experiment for members in rows_by_group.values()])
    default_keys = select_default_keys(columns.values(), rows, differing)
    default_keys |= {c.column.key for c in run_filter.conditions if c.column.kind == "metric"}
    shown_keys = default_keys.union(query.show).difference(query.hide) | {"name"}
    kept_keys = sorted(
        (key for key in columns if key in shown_keys),
        key=lambda key: key not in query.show and columns[key].kind == "setting",
    )[:MAX_COLUMNS]
    visible = [column for key, column in columns.items() if key in kept_keys]
    table = {
        "columns": [
            column.describe(key in default_keys).model_dump() for key, column in columns.items()
        ],
        "visible_keys": [column.key for column in visible],
        # Thousands of live dictionaries would trigger a full garbage collection.
        "rows": [orjson.Fragment(orjson.dumps(row)) for row in _encode_rows(rows, visible)],
        "groups": _encode_groups(groups, visible) if query.group else None,
        "total_count": len(all_rows),
        "pending_count": sum(row.summarized_position is None for row in all_rows),
    }
    return orjson.dumps(table)


def _filter_groups(groups: Sequence[SeedGroup], condition: Condition) -> list[SeedGroup]:
    estimates = _estimate_means(groups, condition.column)
    return [
        group
        for group, estimate in zip(groups, estimates, strict=True)
        if condition.matches_value(estimate[0] if estimate else None)
    ]


def _estimate_means(groups: Sequence[SeedGroup], column: Column) -> list[Estimate | None]:
    """Groups with as many values are estimated in one call."""
    by_count: defaultdict[int, dict[int, Sequence[CellValue]]] = defaultdict(dict)
    for index, group in enumerate(groups):
        if values := [v for row in group.seed_rows if (v := column.get_value(row)) is not None]:
            by_count[len(values)][index] = values
    estimates: list[Estimate | None] = [None] * len(groups)
    is_rate = describe_metric(column.name).is_rate
    for count, values_by_index in by_count.items():
        seeds = np.array(list(values_by_index.values()), float).T
        intervals = compute_intervals(seeds, "mean", is_rate).T.tolist()
        for index, (mean, low, high) in zip(values_by_index, intervals, strict=True):
            estimates[index] = mean, (low, high) if count > 1 else None
    return estimates


def _encode_rows(rows: Sequence[RunRow], columns: Sequence[Column]) -> Iterator[dict[str, Any]]:
    paths = [(column.kind, column.name) for column in columns]
    indices = {name: str(index) for index, (kind, name) in enumerate(paths) if kind == "setting"}
    for row in rows:
        cells, texts = row.cells, row.setting_texts
        yield {
            "id": row.run.id,
            "values": [cells[kind].get(name) for kind, name in paths],
            "texts": {indices[name]: texts[name] for name in texts if name in indices},
        }


def _encode_groups(groups: Sequence[SeedGroup], columns: Sequence[Column]) -> list[dict[str, Any]]:
    """A group's cell that is not a metric has a value only if all its runs share it."""
    labels = format_group_labels([group.group for group in groups])
    encoded_groups: list[dict[str, Any]] = []
    for group in groups:
        newest, *others = _encode_rows(group.rows, columns)
        values = [
            value if all(other["values"][index] == value for other in others) else None
            for index, value in enumerate(newest["values"])
        ]
        encoded_groups.append(
            {
                "id": group.group.id,
                "values": values,
                "texts": {
                    i: text for i, text in newest["texts"].items() if values[int(i)] is not None
                },
                "label": labels[group.group.id],
                "run_ids": [row.run.id for row in group.rows],
                "seed_count": len(group.seed_rows),
                "intervals": {},
            }
        )
    for index, column in enumerate(columns):
        if column.kind == "metric":
            for encoded, estimate in zip(
                encoded_groups, _estimate_means(groups, column), strict=True
            ):
                encoded["values"][index], interval = estimate or (None, None)
                if interval:
                    encoded["intervals"][str(index)] = interval
        elif column.key == "created":
            for encoded, group in zip(encoded_groups, groups, strict=True):
                encoded["values"][index] = column.get_value(group.rows[0])
    return encoded_groups
