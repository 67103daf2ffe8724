"""The driver of attached runs: stores a script's events, and holds the commands that it polls."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, ClassVar

from pydantic import TypeAdapter

from ppo_core.spec.journal import JournalEntry
from ppo_server.errors import ConflictError, RunNotFoundError
from ppo_server.runs.attached.state import AttachedState
from ppo_server.runs.attached.tunables import parse_retune
from ppo_server.runs.driver import StatusCommand
from ppo_server.runs.registry import RunRegistry
from ppo_server.schemas.attached import (
    Control,
    DetailEvent,
    EndEvent,
    Event,
    ExitEvent,
    PausedEvent,
    StartEvent,
    UpdateEvent,
)
from ppo_server.schemas.runs import Run, RunCommand
from ppo_server.storage.attachment import Attachment
from ppo_server.storage.store import Store
from ppo_server.storage.stored_run import StoredRun
from pposcope.records import Record

POLL_SECONDS = 10.0
"""How long a script's request for the control state stays open."""
DISCONNECT_TIMEOUT_SECONDS = 3.0
"""The wait for a script that closed that request, as its kill or a proxy's restart does."""
SILENCE_TIMEOUT_SECONDS = 60.0
DETAIL_TIMEOUT_SECONDS = 10.0

_RECORD = TypeAdapter(Record)
_KILLED_MESSAGE = "The script ended without closing its run. It was probably killed."
_SILENT_MESSAGE = (
    f"The script has not been in contact for {SILENCE_TIMEOUT_SECONDS:g} s."
    " The run continues if it reconnects."
)


@dataclass
class _ScriptSession:
    state: AttachedState
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    failure_timer: asyncio.TimerHandle | None = None
    poll_count: int = 0
    wants_detail: bool = False
    detail_chunks: bytearray = field(default_factory=bytearray)
    detail_update: int = 0
    """The update of the latest complete detail."""

    def notify_waiters(self) -> None:
        self.changed.set()
        self.changed.clear()

    async def wait_until(self, condition: Callable[[], bool], timeout_seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                while not condition():
                    await self.changed.wait()

    def cancel_failure(self) -> None:
        if self.failure_timer:
            self.failure_timer.cancel()


class AttachedDriver:
    supported_commands: ClassVar[frozenset[RunCommand]] = frozenset(
        ("pause", "resume", "step", "stop", "retune", "inspect")
    )

    def __init__(self, store: Store, registry: RunRegistry) -> None:
        self._store, self._registry, self._recorder = store, registry, registry.recorder
        self._sessions: dict[str, _ScriptSession] = {}
        self._is_closed = False
        for run in registry:
            if run.driver == "attached":
                self._sessions[run.id] = session = _ScriptSession(AttachedState(run))
                self._schedule_failure(session, SILENCE_TIMEOUT_SECONDS, _SILENT_MESSAGE)

    @staticmethod
    def recover(run: StoredRun) -> None:
        """Changes nothing, since a script outlives its server."""

    @staticmethod
    def describe_stored(run: StoredRun) -> Run:
        return AttachedState(run).describe()

    def describe(self, run: StoredRun) -> Run:
        return self._sessions[run.id].state.describe()

    def apply_command(self, run: StoredRun, command: StatusCommand) -> StoredRun:
        self._sessions[run.id].state.apply_command(command)
        self._recorder.save_run(run)
        self._sessions[run.id].notify_waiters()
        return run

    def retune(self, run: StoredRun, changes: Mapping[str, Any]) -> JournalEntry:
        """The entry has the earliest possible update. The journal later gets the real one."""
        session = self._sessions[run.id]
        state = session.state
        parsed = parse_retune(state.attachment, run.external_settings, changes)
        state.check_command("retune")
        draft = AttachedState(replace(run, attachment=deepcopy(state.attachment)))
        draft.add_retune(parsed)
        self._recorder.commit(run, attachment=draft.attachment)
        state.attachment = draft.attachment
        session.notify_waiters()
        return JournalEntry(from_update=state.get_pending_entry().from_update, changes=parsed)

    def handle_pace_change(self, run: StoredRun, previous_pace: float | None) -> None:
        pass

    async def get_latest_detail(self, run: StoredRun) -> bytes | None:
        """Asks a live script for its samples, which it sends only on request, pause and end."""
        session, update = self._sessions[run.id], run.update
        if stored_detail := self._store.details.load(run.id, update):
            return stored_detail
        if session.state.is_live and session.state.attachment.has_details:
            session.wants_detail = True
            session.state.attachment.revision += 1
            self._recorder.save_run(run)  # A script must never see a revision twice.
            session.notify_waiters()
            await session.wait_until(
                lambda: session.detail_update >= update or not session.state.is_live,
                DETAIL_TIMEOUT_SECONDS,
            )
        if session.detail_update < update or run.id not in self._sessions:
            return None
        return self._store.details.load(run.id, session.detail_update)

    def handle_deletion(self, run: StoredRun) -> None:
        session = self._sessions.pop(run.id)
        session.cancel_failure()
        session.state.attachment.revision += 1
        session.notify_waiters()

    async def close(self) -> None:
        self._is_closed = True
        for session in self._sessions.values():
            session.cancel_failure()

    def handle_events(self, run_id: str, events: Sequence[Event]) -> None:
        """Stores a script's events, and skips those that it has stored before.

        Raises:
            RunNotFoundError: The run does not exist, and the events do not start it.
            ConflictError: The id is that of another kind of run, or too many runs are active.
            StorageError: The events are not stored yet. They should be sent again.
        """
        if events and isinstance(events[0], StartEvent) and run_id not in self._registry:
            self._create_run(run_id, events[0])
        session = self._get_session(run_id)
        state, run = session.state, session.state.stored
        self._flush()  # While the disk is full, events stay in the spool and not in memory.
        if not any(isinstance(event, ExitEvent) for event in events):
            self.note_contact(run_id)
        has_changed = False
        for event in events:
            has_changed |= self._handle_event(session, event)
        if has_changed:
            self._recorder.save_run(run)
            self._schedule_failure(session, SILENCE_TIMEOUT_SECONDS, _SILENT_MESSAGE)
        self._flush()
        if not state.is_live:
            session.notify_waiters()

    def has_run(self, run_id: str) -> bool:
        return run_id in self._sessions

    def note_contact(self, run_id: str) -> None:
        """Postpones the failure of a run whose script is alive, or takes that failure back."""
        if not (session := self._sessions.get(run_id)) or session.state.attachment.has_ended:
            return
        if not session.state.is_live:
            session.state.update_status()
            self._recorder.save_run(session.state.stored)
        self._schedule_failure(session, SILENCE_TIMEOUT_SECONDS, _SILENT_MESSAGE)

    async def wait_for_control(self, run_id: str, revision: int) -> Control:
        """Returns the control state once its revision is not `revision`, or after POLL_SECONDS.

        Cancelling the call means that the script has closed its connection.
        """
        session = self._get_session(run_id)
        state = session.state
        self.note_contact(run_id)
        session.poll_count += 1
        poll_number = session.poll_count
        try:
            await session.wait_until(lambda: state.attachment.revision != revision, POLL_SECONDS)
        except asyncio.CancelledError:
            if poll_number == session.poll_count and run_id in self._sessions:
                self._schedule_failure(session, DISCONNECT_TIMEOUT_SECONDS, _KILLED_MESSAGE)
            raise
        attachment = self._get_session(run_id).state.attachment
        return Control(
            revision=attachment.revision,
            paused=attachment.paused,
            stopped=attachment.stopped,
            step_count=attachment.step_count,
            changes=attachment.pending_changes,
            wants_detail=session.wants_detail,
        )

    def _get_session(self, run_id: str) -> _ScriptSession:
        if run_id in self._sessions:
            return self._sessions[run_id]
        if run_id in self._registry:
            raise ConflictError(f"Run {run_id!r} is not an attached run.")
        raise RunNotFoundError(run_id)

    def _create_run(self, run_id: str, event: StartEvent) -> None:
        run = StoredRun(
            id=run_id,
            driver="attached",
            name=event.name,
            project=event.project,
            software_versions={name: [text] for name, text in event.software_versions.items()},
            script_command=event.script_command,
            created_at=datetime.fromtimestamp(event.time, UTC),
            status="running",
            external_settings=event.settings,
            attachment=Attachment(),
        )
        state = AttachedState(run)
        state.start_segment(event)
        self._registry.add([run])
        self._sessions[run_id] = _ScriptSession(state)

    def _handle_event(self, session: _ScriptSession, event: Event) -> bool:
        """Returns whether the run has changed in more than its progress."""
        state, attachment = session.state, session.state.attachment
        match event:
            case StartEvent() if event.segment > attachment.segment:
                state.start_segment(event)
            case UpdateEvent():
                previous = attachment.update_offset, attachment.pending_changes
                if not state.accept_update(event):
                    return False
                fields = event.record.model_dump() | {"update": state.received_update}
                self._recorder.add_record(state.stored, _RECORD.validate_python(fields))
                return bool(event.changes) or previous != (attachment.update_offset, {})
            case PausedEvent() if state.is_live and event.revision > attachment.waiting_revision:
                attachment.waiting_revision = event.revision
                state.update_status()
            case EndEvent() if event.segment == attachment.segment and not attachment.has_ended:
                state.end_segment(event)
            case ExitEvent() if not attachment.has_ended:
                state.mark_lost(_KILLED_MESSAGE)
            case DetailEvent():
                self._add_detail_chunk(session, event)
                return False
            case _:
                return False
        return True

    def _add_detail_chunk(self, session: _ScriptSession, event: DetailEvent) -> None:
        from ppo_server.runs.attached.details import convert_detail  # It loads numpy.

        if event.offset > len(session.detail_chunks):  # The earlier ones preceded a restart.
            return
        session.detail_chunks[event.offset :] = event.data
        if len(session.detail_chunks) < event.size:
            return
        data, session.detail_chunks = bytes(session.detail_chunks), bytearray()
        update = event.update - session.state.attachment.update_offset
        if update > session.detail_update:
            if detail := convert_detail(update, data):
                self._store.details.save(session.state.stored.id, update, detail)
            session.detail_update, session.wants_detail = update, False
            session.notify_waiters()

    def _flush(self) -> None:
        self._recorder.flush()
        if error := self._recorder.write_error:
            raise error.with_traceback(None)

    def _schedule_failure(self, session: _ScriptSession, seconds: float, reason: str) -> None:
        def fail() -> None:
            if session.state.is_live:
                session.state.mark_lost(reason)
                self._recorder.save_run(session.state.stored)
                session.notify_waiters()

        session.cancel_failure()
        if session.state.is_live and not self._is_closed:
            session.failure_timer = asyncio.get_running_loop().call_later(seconds, fail)
