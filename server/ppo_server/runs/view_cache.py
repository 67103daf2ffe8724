"""The API's views of runs, kept while they are unchanged, so that listing thousands is cheap."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import orjson

from ppo_server.runs.registry import RunRegistry
from ppo_server.schemas.runs import Run, Status
from ppo_server.storage.stored_run import StoredRun

RUNS_PER_SLICE = 100


@dataclass
class CachedView:
    run: Run
    """Shared: do not modify it."""
    key: tuple[int, Status]
    _patch: tuple[bytes, bytes] | None = None
    """The last base, and the patch for it."""

    @cached_property
    def json(self) -> bytes:
        return self.run.model_dump_json().encode()

    def encode_patch(self, base_json: bytes) -> bytes:
        """Returns the `RunPatch` that turns the run in `base_json` into this one."""
        if self._patch is None or self._patch[0] != base_json:
            base, replaced, merged = orjson.loads(base_json), {}, {}
            for name, value in orjson.loads(self.json).items():
                previous = base.get(name)
                if (
                    isinstance(value, dict)
                    and isinstance(previous, dict)
                    and [*value] == [*previous]
                ):
                    merged[name] = {k: v for k, v in value.items() if _differs(v, previous[k])}
                elif name not in base or _differs(value, previous):
                    replaced[name] = value
            self._patch = base_json, orjson.dumps({"replaced": replaced, "merged": merged})
        return self._patch[1]


class ViewCache:
    def __init__(self, registry: RunRegistry, describe: Callable[[StoredRun], Run]) -> None:
        self._registry = registry
        self._describe = describe
        self._views: dict[str, CachedView] = {}

    def get_view(self, run: StoredRun) -> CachedView:
        key = self._registry.feed.change_counts[run.id], run.status
        # In these cases a run changes before the feed publishes it.
        if run.status in ("running", "pausing") or self._registry.recorder.write_error:
            return CachedView(self._describe(run), key)
        view = self._views.get(run.id)
        if view is None or view.key != key:
            view = self._views[run.id] = CachedView(self._describe(run), key)
        return view

    async def encode_patches(self) -> list[orjson.Fragment]:
        """Returns every run, oldest first, as a patch of the run before it."""
        patches, base_json = [], b"{}"
        for index, run in enumerate(self._registry):
            if index % RUNS_PER_SLICE == RUNS_PER_SLICE - 1:
                await asyncio.sleep(0)
            if run.id in self._registry:
                view = self.get_view(run)
                patches.append(orjson.Fragment(view.encode_patch(base_json)))
                base_json = view.json
        return patches

    def discard(self, run_id: str) -> None:
        self._views.pop(run_id, None)


def _differs(first: object, second: object) -> bool:
    """Compares JSON, because in Python True equals 1."""
    return orjson.dumps(first) != orjson.dumps(second)
