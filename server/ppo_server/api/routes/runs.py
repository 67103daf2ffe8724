"""Starting, controlling and reading runs."""

import asyncio
from bisect import bisect_right
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Query, Response
from pydantic import BeforeValidator, Field

from ppo_core.spec.config import SETTINGS, Config, parse_values
from ppo_core.spec.journal import JournalEntry
from ppo_server import limits
from ppo_server.api.services import ServicesDep
from ppo_server.errors import NotFoundError
from ppo_server.runs.managed.fork_defaults import get_fork_defaults
from ppo_server.runs.managed.requests import NewFork, NewRun
from ppo_server.schemas.base import Label, Name, Pace, ProjectName, RequestModel, UpdateNumber
from ppo_server.schemas.runs import ForkDefaults, Retuned, Run
from ppo_server.schemas.warm_start import InitFrom
from pposcope.records import Record

router = APIRouter(prefix="/api", tags=["runs"])
AllowFork = Annotated[
    bool, Query(description="With false, a run that cannot be replayed is paused, not forked.")
]


class RunRequest(RequestModel):
    config: dict[str, Any] = Field({})
    """Any of the declared settings, as values or as people type them."""
    name: Name | None = None
    project: ProjectName = None
    pace: Pace | None = None
    journal: list[JournalEntry] = Field([], max_length=limits.MAX_JOURNAL_ENTRIES)
    init_from: InitFrom | None = None
    """Start from another run's weights. Its network settings become the defaults."""


class ForkRequest(RequestModel):
    at: UpdateNumber
    changes: dict[str, Any] = Field({})
    """Retunable settings, `env_kwargs`, `total_timesteps` or `seed`. None makes a control."""
    name: Name | None = None
    pace: Pace | None = None


class RunEdit(RequestModel):
    """Only the fields that are sent change. A null pace lets the run run unthrottled."""

    name: Label = ""
    project: ProjectName = None
    tags: list[Label] = Field([], max_length=limits.MAX_TAGS)
    notes: str = Field("", max_length=limits.MAX_NOTES_LENGTH)
    pace: Pace | None = None


class Extension(RequestModel):
    steps: Annotated[int, BeforeValidator(SETTINGS["total_timesteps"].parse)]
    changes: dict[str, Any] = Field({})
    """Retunable settings that change together with the budget."""


@router.post("/runs")
async def create_run(body: RunRequest, services: ServicesDep) -> Run:
    config = Config.parse(services.runs.warm_starter.apply_defaults(body.config, body.init_from))
    name = (body.name or "").strip()
    new = NewRun(
        config, name, body.pace, body.journal, init_from=body.init_from, project=body.project
    )
    return (await services.runs.create(new))[0]


@router.post("/demo")
async def start_demo(services: ServicesDep) -> Run:
    return await services.runs.create_demo()


@router.get("/runs", response_model=list[Run])
async def list_runs(services: ServicesDep, project: ProjectName = None) -> Response:
    """Oldest first. With `project`, only the runs in that project."""
    run_ids = [run.id for run in services.runs.registry if project in (None, run.project)]
    return Response(orjson.dumps(services.runs.encode_runs(run_ids)), media_type="application/json")


@router.post("/runs/resume-interrupted")
async def resume_interrupted(services: ServicesDep, allow_fork: AllowFork = True) -> list[Run]:
    """Resumes the runs that were training when the server last ended."""
    return services.runs.resume_interrupted(allow_fork)


@router.get("/runs/{run_id}")
async def get_run(run_id: str, services: ServicesDep) -> Run:
    return services.runs.get_run(run_id)


@router.patch("/runs/{run_id}")
async def edit_run(run_id: str, body: RunEdit, services: ServicesDep) -> Run:
    edits = body.model_dump(exclude_unset=True)
    if "tags" in edits:
        edits["tags"] = list(dict.fromkeys(body.tags))
    return await _get_once_scheduled(services.runs.edit(run_id, **edits), services)


@router.delete("/runs/{run_id}", status_code=204)
async def delete_run(run_id: str, services: ServicesDep) -> None:
    """Its forks keep their shared history."""
    services.runs.delete(run_id)


@router.post("/runs/{run_id}/pause")
async def pause_run(run_id: str, services: ServicesDep) -> Run:
    """The run is `pausing` until the updates already granted are done."""
    return services.runs.apply_command(run_id, "pause")


@router.post("/runs/{run_id}/resume")
async def resume_run(run_id: str, services: ServicesDep, allow_fork: AllowFork = True) -> Run:
    """Also for a stopped or failed run. If an inexact run continues as a fork, that is returned."""
    return await _get_once_scheduled(
        services.runs.apply_command(run_id, "resume", allow_fork), services
    )


@router.post("/runs/{run_id}/step")
async def step_run(run_id: str, services: ServicesDep, allow_fork: AllowFork = True) -> Run:
    """Grants a paused run one update."""
    return services.runs.apply_command(run_id, "step", allow_fork)


@router.post("/runs/{run_id}/stop")
async def stop_run(run_id: str, services: ServicesDep) -> Run:
    services.runs.apply_command(run_id, "stop")
    return await services.runs.wait_until_settled(run_id)


@router.post("/runs/{run_id}/extend")
async def extend_run(
    run_id: str, body: Extension, services: ServicesDep, allow_fork: AllowFork = True
) -> Run:
    """Adds steps to the budget. A finished or stopped run continues."""
    return await _get_once_scheduled(
        services.runs.extend(run_id, body.steps, body.changes, allow_fork), services
    )


@router.post("/runs/{run_id}/retune")
async def retune_run(run_id: str, changes: dict[str, Any], services: ServicesDep) -> Retuned:
    """Changes retunable settings, or some of `env_kwargs`, from the first ungranted update."""
    return await services.runs.retune(run_id, changes)


@router.post("/runs/{run_id}/fork")
async def fork_run(run_id: str, body: ForkRequest, services: ServicesDep) -> Run:
    """A new run that shares updates 1 to `at`; 409 `inexact_fork_point` if `at` is unreachable."""
    fork = NewFork(body.changes, (body.name or "").strip(), body.pace)
    return (await services.runs.fork(run_id, body.at, fork))[0]


@router.get("/runs/{run_id}/fork-defaults")
async def describe_fork(
    run_id: str,
    at: UpdateNumber,
    services: ServicesDep,
    total_timesteps: Annotated[str | None, Query(description="The fork's, as typed.")] = None,
) -> ForkDefaults:
    """What a fork at update `at` inherits. Nothing is created."""
    services.runs.require_support(run_id, "fork")
    parsed = parse_values({"total_timesteps": total_timesteps}) if total_timesteps else {}
    return get_fork_defaults(services.runs.get_run(run_id), services.store.records, at, **parsed)


@router.get("/runs/{run_id}/updates", response_model=list[Record])
async def list_updates(
    run_id: str,
    services: ServicesDep,
    after: UpdateNumber = 0,
    limit: Annotated[int, Query(ge=1, le=limits.MAX_PAGE)] = 500,
) -> Response:
    """A page of records in order. Large ones end it before `limit`. It is empty at the end."""
    records = services.store.records.read_encoded(run_id, after, limit, all_histograms=True)
    return Response(orjson.dumps(records), media_type="application/json")


@router.get("/runs/{run_id}/update-at")
async def get_update_at(
    run_id: str,
    timesteps: Annotated[float, Query(ge=0, allow_inf_nan=False)],
    services: ServicesDep,
) -> Record:
    """The last record at or before a step; the first, for a step before that one's end."""
    end_timesteps = services.store.records.read_columns(run_id, ["timesteps"])["timesteps"]
    if not len(end_timesteps):
        raise NotFoundError("The run has no update yet.")
    return services.store.records.read(
        run_id, max(bisect_right(end_timesteps, timesteps) - 1, 0), 1
    )[0]


async def _get_once_scheduled(run: Run, services: ServicesDep) -> Run:
    await asyncio.sleep(0)
    return services.runs.get_run(run.id)
