"""Streams each export a page at a time, so that its size affects neither latency nor memory.

An export ends at the update that each run had reached when it was requested.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence

import orjson

from ppo_server.errors import LimitExceededError
from ppo_server.exports import csv_table
from ppo_server.exports.archive import stream_zip
from ppo_server.exports.export_jobs import EncodeEvents
from ppo_server.exports.formats import SUFFIXES, RunFormat, get_file_stem
from ppo_server.exports.recipe import write_recipe
from ppo_server.runs.service import RunService
from ppo_server.schemas.base import UpdateSelector
from ppo_server.schemas.journal import WHOLE_JOURNAL
from ppo_server.schemas.runs import Run
from ppo_server.storage.store import Store
from ppo_server.workers.job_pool import JobWorkerPool
from ppo_server.workers.jobs.replay import ExportPolicy

PAGE_UPDATES = 128
MAX_POLICY_BYTES = 2**28

Chunks = AsyncIterator[bytes]


class Exporter:
    def __init__(self, store: Store, runs: RunService, jobs: JobWorkerPool) -> None:
        self._store = store
        self._runs = runs
        self._jobs = jobs

    async def export(
        self, format: RunFormat, runs: Sequence[Run], update: UpdateSelector | None
    ) -> Chunks:
        """Returns the export's bytes. Errors are raised before it returns, not mid-stream.

        Args:
            format: For several runs, `policy` and `recipe` give a zip archive.
            runs: The runs to export.
            update: For `policy`, the update to export; None means the latest.

        Raises:
            ConflictError: A run has no policy or recipe, or the policies are too large.
        """
        match format:
            case "csv":
                return self._stream_csv(runs)
            case "json":
                return self._stream_json(runs)
            case "tensorboard":
                return stream_zip((_get_events_path(run), self._stream_events(run)) for run in runs)
            case "policy":
                files = [_stream_bytes(data) for data in await self._export_policies(runs, update)]
            case "recipe":
                for run in runs:
                    self._runs.require_support(run.id, "export_recipe")
                files = [_stream_recipe(run) for run in runs]
        names = (get_file_stem(run.name, run.id) + SUFFIXES[format] for run in runs)
        return files[0] if len(files) == 1 else stream_zip(zip(names, files, strict=True))

    async def _stream_csv(self, runs: Sequence[Run]) -> Chunks:
        keys = csv_table.get_scalar_keys(runs)
        yield csv_table.encode_header(keys)
        for run in runs:
            for page in self._iterate_pages(run):
                yield await asyncio.to_thread(csv_table.encode_page, self._store, run, keys, *page)

    async def _stream_json(self, runs: Sequence[Run]) -> Chunks:
        read_encoded = self._store.records.read_encoded
        for index, run in enumerate(runs):
            run_json = run.model_dump_json(context=WHOLE_JOURNAL)
            yield f'{"," if index else "["}\n{{"run":{run_json},"records":['.encode()
            after = 0
            while (limit := min(PAGE_UPDATES, run.update - after)) and (
                records := await asyncio.to_thread(read_encoded, run.id, after, limit, True)
            ):
                yield (b",\n" if after else b"\n") + b",\n".join(map(orjson.dumps, records))
                after += len(records)
            yield b"]}"
        yield b"]\n"

    async def _stream_events(self, run: Run) -> Chunks:
        recent_episodes = None
        for page in self._iterate_pages(run):
            records = await asyncio.to_thread(self._store.records.read, run.id, *page)
            job = EncodeEvents(records, run.created_at.timestamp(), recent_episodes)
            events, recent_episodes = await self._jobs.run(job)
            yield events

    def _iterate_pages(self, run: Run) -> Iterator[tuple[int, int]]:
        """Yields the `after` and the `limit` of each page."""
        after = 0
        while after < run.update:
            limit = self._store.records.fit_page(
                run.id, after, min(PAGE_UPDATES, run.update - after)
            )
            yield after, limit
            after += limit

    async def _export_policies(
        self, runs: Sequence[Run], update: UpdateSelector | None
    ) -> list[bytes]:
        policies: list[bytes] = []
        for run in runs:
            self._runs.require_support(run.id, "export_policy")
            if sum(map(len, policies)) > MAX_POLICY_BYTES:
                limit = f"{MAX_POLICY_BYTES // 2**20} MB"
                raise LimitExceededError(f"These policies exceed {limit}. Export fewer at a time.")
            plan = await self._runs.plan_replay(run.id, update)
            policies.append(await self._jobs.run(ExportPolicy(plan)))
        return policies


def _get_events_path(run: Run) -> str:
    name = f"events.out.tfevents.{int(run.created_at.timestamp())}.pposcope"
    return f"{get_file_stem(run.name, run.id)}/{name}"


async def _stream_recipe(run: Run) -> Chunks:
    yield (await asyncio.to_thread(write_recipe, run)).encode()


async def _stream_bytes(data: bytes) -> Chunks:
    yield data
