"""How a project's charts are arranged in a view."""

from typing import Annotated, Literal

from pydantic import Field

from ppo_server import limits
from ppo_server.schemas.base import RequestModel

MAX_CHARTS = 4000

ChartView = Literal["live", "compare"]
ChartSection = Literal["pinned", "grid", "hidden"]
ChartId = Annotated[str, Field(max_length=len("metric:") + limits.MAX_NAME_LENGTH)]
"""`metric:KEY` for a scalar's chart, or the name of another chart, such as `advantages`."""


class ChartLayout(RequestModel):
    """The differences from a view's default layout. Charts that a run lacks are ignored."""

    sections: dict[ChartId, ChartSection] = Field(max_length=MAX_CHARTS)
    """The section of each chart that was pinned, unpinned, added or hidden."""
    order: list[ChartId] = Field(max_length=MAX_CHARTS)
    """The relative order of these charts. Others keep their default index."""
    log_scale: list[ChartId] = Field(max_length=MAX_CHARTS)
    """The charts with a logarithmic y axis."""
