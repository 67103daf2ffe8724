"""Each project's arrangement of the charts in Live and Compare."""

from typing import Annotated

from fastapi import APIRouter, Query

from ppo_server.api.services import ServicesDep
from ppo_server.schemas.base import ProjectName
from ppo_server.schemas.chart_layouts import ChartLayout, ChartView

router = APIRouter(prefix="/api/chart-layouts", tags=["series"])

Project = Annotated[ProjectName, Query(description="Omit it for runs without a project.")]


@router.get("/{view}")
async def get_chart_layout(
    view: ChartView, services: ServicesDep, project: Project = None
) -> ChartLayout:
    """The project's layout, which is empty until one is saved."""
    return services.store.chart_layouts.load_layout(project, view)


@router.put("/{view}", status_code=204)
async def save_chart_layout(
    view: ChartView, layout: ChartLayout, services: ServicesDep, project: Project = None
) -> None:
    """Replaces the project's layout."""
    services.store.chart_layouts.save_layout(project, view, layout)
