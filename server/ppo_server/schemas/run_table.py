"""The runs table, edits of many runs, and what reproduces a run."""

from typing import Literal

from pydantic import Field

from ppo_server import limits
from ppo_server.schemas.base import Label, ProjectName, RequestModel, ResponseModel

MAX_FILTER_LENGTH = 2000
MAX_COLUMNS = 100

ColumnKind = Literal["field", "metric", "setting"]
CellValue = bool | int | float | str | list[str] | None


class TableQuery(RequestModel):
    project: ProjectName = Field(None, description="By default every project.")
    filter: str = Field(
        "",
        max_length=MAX_FILTER_LENGTH,
        description="Conditions that must all hold, such as `success_rate > 0.8 tag = baseline`.",
    )
    group: bool = Field(
        False,
        description="Groups the runs over seeds. A metric's condition then applies to each mean.",
    )
    show: list[str] = Field(
        [], max_length=MAX_COLUMNS, description="The keys of columns to add to the default ones."
    )
    hide: list[str] = Field([])


class TableColumn(ResponseModel):
    key: str
    """Its name in a filter. It starts with `setting.` or `metric.` if the name is taken."""
    kind: ColumnKind
    label: str
    help: str
    is_rate: bool
    is_default: bool
    """For a setting: the listed runs differ in it."""


class TableRow(ResponseModel):
    id: str
    values: list[CellValue]
    """For each visible column. A setting has its last value, and a schedule its initial one."""
    texts: dict[int, str]
    """By column index, the text of a schedule or of a setting that was retuned."""


class TableGroup(TableRow):
    """A metric is the mean over the finished, independent runs. `id` is the oldest run's."""

    label: str
    run_ids: list[str]
    seed_count: int
    """The finished, independent runs."""
    intervals: dict[int, tuple[float, float]]
    """By column index, the 95% interval of a mean over several seeds."""


class RunTable(ResponseModel):
    columns: list[TableColumn]
    """Every column that the project's runs have."""
    visible_keys: list[str]
    rows: list[TableRow]
    """The runs that match the filter, newest first."""
    groups: list[TableGroup] | None
    total_count: int
    """The project's runs."""
    pending_count: int
    """The runs whose final values have not been computed yet. Ask again while there are any."""


class BulkEdit(RequestModel):
    runs: list[str]
    project: ProjectName = None
    """If it is sent, the runs move to it."""
    add_tags: list[Label] = Field([], max_length=limits.MAX_TAGS)
    remove_tags: list[str] = Field([])


class FinalValue(ResponseModel):
    column: TableColumn
    value: float


class RunSummary(ResponseModel):
    final_values: list[FinalValue]
    versions: dict[str, list[str]]
    """Python and the libraries that trained it. There are several if one changed meanwhile."""


class Reproduction(ResponseModel):
    commands: list[str]
    """To run in order. It is empty if they are unknown."""
    caveats: list[str]
    """What the commands need, and why their result may differ."""
