"""Selects a run's device and backend, and holds torch's global options while the run computes."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from ppo_core.backends.base import Backend
from ppo_core.backends.cuda_graph import CudaGraphBackend
from ppo_core.backends.onnx.backend import OnnxBackend
from ppo_core.errors import Problem, SettingsError
from ppo_core.spec.config import Config


def is_device_available(name: str) -> bool:
    """Whether `name`, a value of the `device` setting, can be used on this machine."""
    if not name.startswith("cuda"):
        return True
    return int(name.partition(":")[2] or 0) < torch.cuda.device_count()


def select_device(config: Config) -> torch.device:
    """Resolves `config.device`. `auto` is the CPU until the CUDA tests have passed on a GPU.

    Raises:
        SettingsError: The requested device is absent.
    """
    if not is_device_available(config.device):
        message = (
            f"is {config.device}, but torch {torch.__version__} finds "
            f"{torch.cuda.device_count()} CUDA devices. Use cpu or auto."
        )
        raise SettingsError(Problem("device", message))
    return torch.device("cpu" if config.device == "auto" else config.device)


def select_backend(config: Config, device: torch.device) -> Backend:
    """Returns the backend to try before eager."""
    return CudaGraphBackend() if device.type == "cuda" else OnnxBackend(config.threads)


@contextmanager
def use_deterministic_torch(
    thread_count: int, device: torch.device | None = None
) -> Iterator[None]:
    """Sets the global options that change torch's rounding, and restores them on exit."""
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(thread_count)
        if device and device.type == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            stack.enter_context(torch.cuda.device(device))
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True))
            stack.callback(
                torch.use_deterministic_algorithms,
                torch.are_deterministic_algorithms_enabled(),
                warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
            )
            torch.use_deterministic_algorithms(True)
        yield
