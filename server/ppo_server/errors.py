"""Errors with a message for the user. Invalid settings raise ppo_core's SettingsError instead."""

from typing import Literal

ErrorCode = Literal[
    "bad_request",
    "unauthorized",
    "read_only_link",
    "host_not_allowed",
    "origin_not_allowed",
    "not_found",
    "method_not_allowed",
    "conflict",
    "command_not_allowed",
    "import_missing",
    "inexact_run",
    "inexact_fork_point",
    "limit_exceeded",
    "body_too_large",
    "invalid_json",
    "invalid_input",
    "job_failed",
    "cancelled",
    "disk_full",
    "read_only_directory",
    "storage_failed",
]


class StartError(Exception):
    """The server cannot start, or cannot be reached."""


class RequestError(Exception):
    """A request that cannot be served. `status` and `code` go into the HTTP response."""

    status = 400
    code: ErrorCode = "bad_request"


class ReadOnlyLinkError(RequestError):
    status = 403
    code: ErrorCode = "read_only_link"

    def __str__(self) -> str:
        return "A read-only link can only watch runs. Ask the server's owner to do this."


class NotFoundError(RequestError):
    status = 404
    code: ErrorCode = "not_found"


class RunNotFoundError(NotFoundError):
    def __init__(self, run_id: str) -> None:
        super().__init__(run_id)
        self.run_id = run_id

    def __str__(self) -> str:
        return f"Run {self.run_id[:100]!r} not found. It may have been deleted."


class ConflictError(RequestError):
    """The request is valid, but the current state rules it out."""

    status = 409
    code: ErrorCode = "conflict"


class CommandNotAllowedError(ConflictError):
    """The run's status or driver does not allow the command."""

    code: ErrorCode = "command_not_allowed"


class UnsupportedCommandError(CommandNotAllowedError):
    def __init__(self, driver: str, command: str) -> None:
        super().__init__(driver, command)
        self.driver = driver
        self.command = command

    def __str__(self) -> str:
        return f"A run with driver {self.driver!r} does not support {self.command!r}."


class LimitExceededError(ConflictError):
    code: ErrorCode = "limit_exceeded"


class ImportMissingError(ConflictError):
    """The run's environment was registered by an `--import` that this server lacks."""

    code: ErrorCode = "import_missing"

    def __init__(self, env: str, source: str) -> None:
        super().__init__(env, source)
        self.env = env
        self.source = source

    def __str__(self) -> str:
        return (
            f"{self.env} is registered by your own code. "
            f"To continue, restart PPO Scope with --import {self.source}"
        )


class InexactRunError(ConflictError):
    """The request needs a replay of `updates`, which does not reproduce their records."""

    code: ErrorCode = "inexact_run"

    def __init__(self, run_id: str, updates: range, reason: str) -> None:
        super().__init__(run_id, updates, reason)
        self.run_id = run_id
        self.updates = updates
        self.reason = reason

    def __str__(self) -> str:
        return f"Update {self.updates[-1]} cannot be replayed. {self.reason}"


class InexactForkPointError(ConflictError):
    """A fork cannot start at the requested update. It can at `nearest_update`, which is earlier."""

    code: ErrorCode = "inexact_fork_point"

    def __init__(self, cause: InexactRunError, nearest_update: int) -> None:
        super().__init__(cause, nearest_update)
        self.cause = cause
        self.nearest_update = nearest_update

    def __str__(self) -> str:
        return (
            f"{self.cause} The nearest earlier update that a fork can start from is "
            f"{self.nearest_update}."
        )


class RequestCancelledError(ConflictError):
    """The client cancelled the request, or disconnected, while it waited for a job."""

    code: ErrorCode = "cancelled"


class JobError(RequestError):
    """A job raised, timed out or crashed, usually inside the environment's code."""

    status = 422
    code: ErrorCode = "job_failed"


class StorageError(RequestError):
    """The store cannot be read or written. Its argument is the cause."""

    status = 507
    code: ErrorCode = "storage_failed"

    def __str__(self) -> str:
        return (
            f"The data directory's disk failed ({self.args[0]}). Runs resume when it works again."
        )


class DiskFullError(StorageError):
    code: ErrorCode = "disk_full"

    def __str__(self) -> str:
        return (
            "The disk that holds the data directory is full. Runs resume when space is free."
            " Runs can still be exported and deleted."
        )


class ReadOnlyStoreError(StorageError):
    status = 409
    code: ErrorCode = "read_only_directory"

    def __str__(self) -> str:
        return (
            f"The data directory is open read-only, because {self.args[0]}. Runs can be viewed and"
            " exported, but not changed."
        )
