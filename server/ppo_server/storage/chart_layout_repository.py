"""The `chart_layouts` table. Runs without a project use the row whose project is empty."""

import orjson

from ppo_server.schemas.chart_layouts import ChartLayout, ChartView
from ppo_server.storage.database import Database


class ChartLayoutRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def load_layout(self, project: str | None, view: ChartView) -> ChartLayout:
        """Returns the default layout if none is stored, or if the stored one is unreadable."""
        query = "SELECT json FROM chart_layouts WHERE project = ? AND view = ?"
        rows = self._database.execute(query, project or "", view)
        try:
            [(data,)] = rows
            document = orjson.loads(data)
            return ChartLayout(
                sections=document["sections"],
                order=document["order"],
                log_scale=document["log_scale"],
            )
        except (ValueError, KeyError, TypeError):
            return ChartLayout(sections={}, order=[], log_scale=[])

    def save_layout(self, project: str | None, view: ChartView, layout: ChartLayout) -> None:
        data = orjson.dumps(
            {"sections": layout.sections, "order": layout.order, "log_scale": layout.log_scale}
        )
        with self._database.transaction():
            query = "INSERT OR REPLACE INTO chart_layouts VALUES (?, ?, ?)"
            self._database.execute(query, project or "", view, data)
