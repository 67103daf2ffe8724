"""Downloads of one run or many."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse, StreamingResponse
from pydantic import Field

from ppo_server.analysis.series import check_scalar_keys
from ppo_server.api.services import ServicesDep
from ppo_server.exports.formats import MEDIA_TYPES, Format, get_file_stem, get_suffix
from ppo_server.schemas.base import UpdateSelector
from ppo_server.schemas.reports import Report, ReportOptions

MAX_EXPORTED_RUNS = 2000
_NAME_ENDINGS = {"summary": "-summary", "html": "-report"}

router = APIRouter(prefix="/api", tags=["exports"])


class ExportQuery(ReportOptions, extra="ignore"):
    format: Format
    run: list[str] = Field(min_length=1, max_length=MAX_EXPORTED_RUNS)
    update: UpdateSelector | None = Field(None, description="For `policy`: a past one, or `best`.")


@router.get(
    "/export",
    response_class=HTMLResponse,
    responses={
        200: {
            "model": Report,
            "description": "The file. The schema is that of the JSON in an HTML report.",
            "content": {media_type: {} for media_type in MEDIA_TYPES.values()},
        }
    },
)
async def export_runs(
    query: Annotated[ExportQuery, Query()], request: Request, services: ServicesDep
) -> Response:
    """Records, TensorBoard events, ONNX policies or recipes; a zip where that is several files.

    `summary` is the comparison's table as CSV, and `html` is a self-contained report.
    """
    format = query.format
    runs = [services.runs.get_run(run_id) for run_id in dict.fromkeys(query.run)]
    check_scalar_keys({"metric": query.metric}, services.runs.registry)
    stem = get_file_stem(runs[0].name, runs[0].id) if len(runs) == 1 else f"{len(runs)}-runs"
    suffix = get_suffix(format, len(runs))
    ending = f"-{format}" if suffix == ".zip" else _NAME_ENDINGS.get(format, "")
    headers = {"Content-Disposition": f'attachment; filename="{stem}{ending}{suffix}"'}
    if format == "summary":
        content = await services.reports.write_summary(runs, query)
    elif format == "html":
        secrets = request.app.state.credentials.list_secrets()
        content = await services.reports.write_html(runs, query, secrets)
    else:
        chunks = await services.exporter.export(format, runs, query.update)
        return StreamingResponse(chunks, headers=headers, media_type=MEDIA_TYPES[suffix])
    return Response(content, headers=headers, media_type=MEDIA_TYPES[suffix])
