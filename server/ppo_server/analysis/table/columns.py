"""The columns of the runs table, and which of them are shown by default."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from ppo_core.spec.config import SETTINGS
from ppo_core.spec.metrics import METRICS
from ppo_server.analysis.groups import CODE_SETTING
from ppo_server.analysis.metric_catalog import describe_metric
from ppo_server.analysis.table.rows import RunRow
from ppo_server.schemas.run_table import CellValue, ColumnKind, TableColumn

_FIELDS = {
    "name": ("Name", "The run's name."),
    "status": ("Status", "The run's status."),
    "project": ("Project", "The run's project."),
    "tag": ("Tags", "The run's tags."),
    "sweep": ("Sweep", "The sweep or search that started the run."),
    "driver": ("Driver", "Managed, attached or imported."),
    "timesteps": ("Steps", "The environment steps taken."),
    "update": ("Updates", "The updates completed."),
    "created": ("Created", "When the run was created."),
    "notes": ("Notes", "The run's notes."),
    "id": ("Id", "The run's id."),
    "sweep_id": ("Sweep id", "The id of the sweep or search."),
}
_DEFAULT_FIELDS = {"name", "status", "timesteps", "created"}
_DEFAULT_METRICS = {"episode_return", "success_rate", "eval_return", "eval_success_rate"}


@dataclass(frozen=True)
class Column:
    key: str
    kind: ColumnKind
    name: str

    def get_value(self, row: RunRow) -> CellValue:
        return row.cells[self.kind].get(self.name)

    def get_text(self, row: RunRow) -> str | None:
        return row.setting_texts.get(self.name) if self.kind == "setting" else None

    def describe(self, is_default: bool) -> TableColumn:
        is_rate = False
        if self.kind == "field":
            label, help = _FIELDS[self.name]
        elif self.kind == "setting":
            label, help = self.name, SETTINGS[self.name].help if self.name in SETTINGS else ""
        else:
            metric = describe_metric(self.name)
            label, help, is_rate = self.name, metric.meaning, metric.is_rate
            if self.name != "training_time":
                help += " Averaged over the last 10% of the run's steps."
        return TableColumn(
            key=self.key,
            kind=self.kind,
            label=label,
            help=help,
            is_rate=is_rate,
            is_default=is_default,
        )


def list_columns(rows: Sequence[RunRow], with_declared: bool = False) -> dict[str, Column]:
    """Returns the columns by key, in display order: the main fields, metrics, settings, the rest.

    Args:
        rows: Their settings and metrics become columns.
        with_declared: Also include the declared settings and metrics that no row has.
    """
    settings = set().union(
        *(row.cells["setting"] for row in rows), SETTINGS if with_declared else ()
    )
    metrics = set().union(*(row.run.metric_keys for row in rows), METRICS if with_declared else ())
    fields = [Column(name, "field", name) for name in _FIELDS]
    columns = [
        *fields[:4],
        *_build_columns("metric", metrics, METRICS, {*_FIELDS, *SETTINGS, *settings}),
        *_build_columns("setting", settings, SETTINGS, _FIELDS),
        *fields[4:],
    ]
    return {column.key: column for column in columns}


def select_default_keys(
    columns: Iterable[Column], rows: Sequence[RunRow], differing_settings: Collection[str]
) -> set[str]:
    """Returns the keys of the main fields and metrics, and of what differs among `rows`.

    Args:
        columns: The candidates.
        rows: The listed runs.
        differing_settings: Those in which the runs' experiments differ.
    """
    runs = [row.run for row in rows]
    versions = {(run.env, run.code_versions[-1].version) for run in runs if run.code_versions}
    conditional: dict[tuple[ColumnKind, str], bool] = {
        ("field", "project"): len({run.project for run in runs}) > 1,
        ("field", "driver"): len({run.driver for run in runs}) > 1,
        ("field", "tag"): any(run.tags for run in runs),
        ("setting", "seed"): len({row.cells["setting"].get("seed") for row in rows} - {None}) > 1,
        ("setting", CODE_SETTING): len(versions) > len(dict(versions)),
    }
    names: dict[ColumnKind, Collection[str]] = {
        "field": _DEFAULT_FIELDS,
        "metric": set().union(*(run.metric_keys for run in runs)) & _DEFAULT_METRICS,
        "setting": differing_settings,
    }
    return {
        column.key
        for column in columns
        if conditional.get((column.kind, column.name), column.name in names[column.kind])
    }


def _build_columns(
    kind: ColumnKind, names: set[str], declared: Iterable[str], taken_keys: Collection[str]
) -> list[Column]:
    ordered = [*(name for name in declared if name in names), *sorted(names.difference(declared))]
    return [
        Column(f"{kind}.{name}" if name in taken_keys else name, kind, name) for name in ordered
    ]
