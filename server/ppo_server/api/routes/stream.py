"""The websocket, and the shapes of its messages for the OpenAPI schema."""

import asyncio

from fastapi import APIRouter, HTTPException, WebSocket, WebSocketDisconnect
from pydantic import ValidationError

from ppo_server.api.stream_client import StreamClient
from ppo_server.runs.service import RunService
from ppo_server.schemas.base import ResponseModel
from ppo_server.schemas.stream import RecordsMessage, RunPatchesMessage, RunsMessage, Watch

router = APIRouter(prefix="/api", tags=["stream"])


class StreamMessages(ResponseModel):
    from_client: Watch
    from_server: RunsMessage | RunPatchesMessage | RecordsMessage


@router.get(
    "/stream",
    responses={
        200: {"model": StreamMessages, "description": "The websocket's messages, as JSON text."},
        426: {"description": "The request did not ask for a websocket."},
    },
)
async def describe_stream() -> None:
    """A websocket that lists the runs, then sends each change, and the watched runs' records."""
    raise HTTPException(426, "This route is a websocket.", {"upgrade": "websocket"})


@router.websocket("/stream")
async def serve_stream(socket: WebSocket, compact: bool = False) -> None:
    async def send_text(text: str) -> None:
        try:
            await socket.send_text(text)
        except RuntimeError as error:
            # uvicorn raises this after it has closed a connection for a keepalive timeout.
            raise WebSocketDisconnect(1011) from error

    await socket.accept()
    runs: RunService = socket.app.state.runs
    with runs.registry.feed.subscribe() as subscription:
        client = StreamClient(socket.app.state.store, runs, subscription, send_text)
        try:
            async with asyncio.TaskGroup() as tasks:
                send_task = tasks.create_task(client.send_forever(compact))
                while (message := await socket.receive())["type"] == "websocket.receive":
                    client.set_watched_runs(Watch.model_validate_json(message.get("text") or ""))
                send_task.cancel()
        except* ValidationError:
            await socket.close(1008, 'Send {"after": {"RUN_ID": LAST_UPDATE}}.')
        except* WebSocketDisconnect:
            pass
