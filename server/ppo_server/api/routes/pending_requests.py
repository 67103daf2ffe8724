"""Following and cancelling a slow request."""

from fastapi import APIRouter

from ppo_server.api.services import ServicesDep
from ppo_server.schemas.progress import Progress

router = APIRouter(prefix="/api", tags=["requests"])


@router.get("/requests/{request_id}")
async def get_request_progress(request_id: str, services: ServicesDep) -> Progress | None:
    """The progress of the pending request with this `X-PPOScope-Request` header; null if none."""
    return services.requests.get_progress(request_id)


@router.delete("/requests/{request_id}", status_code=204)
async def cancel_request(request_id: str, services: ServicesDep) -> None:
    """Ends that request's job, as a disconnect does. It is then answered with 409 `cancelled`."""
    services.requests.cancel_request(request_id)
