"""What the server is and what it can train."""

from typing import Literal

from fastapi import APIRouter

from ppo_core.spec.config import SETTINGS, Config, Estimator, Objective
from ppo_core.spec.metrics import METRICS
from ppo_core.spec.presets import PRESETS
from ppo_core.spec.shapes import NETWORK_SETTINGS
from ppo_server.schemas.base import ResponseModel
from ppo_server.schemas.declarations import Declarations
from ppo_server.schemas.methods import MethodUsage, get_method_usage
from pposcope.records import RATIO_EDGES

FORM_DEFAULTS = {"eval_freq": 10_000}

router = APIRouter(prefix="/api", tags=["declarations"])


class HealthStatus(ResponseModel):
    status: Literal["ok"] = "ok"


@router.get("/health")
async def get_health() -> HealthStatus:
    """The only route that needs no token."""
    return HealthStatus()


@router.get("/declarations")
async def get_declarations() -> Declarations:
    """Every setting, metric and preset."""
    return Declarations(
        settings=SETTINGS,
        defaults=Config(),
        form_defaults=FORM_DEFAULTS,
        default_net_arch={
            policy: Config.parse({"policy": policy}).get_hidden_sizes("pi")
            for policy in SETTINGS["policy"].choices
        },
        network_settings=list(NETWORK_SETTINGS),
        metrics=METRICS,
        presets=PRESETS,
        ratio_edges=list(RATIO_EDGES),
    )


@router.get("/method")
async def describe_method(estimator: Estimator, objective: Objective) -> MethodUsage:
    """Which settings and metrics a method uses, and why the others do not apply."""
    return get_method_usage(estimator, objective)
