"""Runs with synthetic records, for known expected values and for long runs."""

from contextlib import closing, contextmanager
from math import isnan

from ppo_core.spec.config import Config
from ppo_core.spec.journal import Journal
from ppo_server.runtime.data_directory import DataDirectory
from ppo_server.storage.store import Store
from ppo_server.storage.stored_run import StoredRun
from pposcope.records import RATIO_EDGES, Episodes, Histogram, Histograms, Record

STEPS_PER_UPDATE = 100
"""In each update, unless a run sets `n_steps`."""

_BINS = range(len(RATIO_EDGES) - 1)
_HISTOGRAMS = Histograms(
    [[max(0, 12 - abs(each - len(_BINS) // 2)) for each in _BINS]],
    Histogram(-1, 1, [1, 5, 9, 5, 1]),
    None,
)


@contextmanager
def open_store(data_directory):
    """The store of a directory that no server holds."""
    data_directory.mkdir(parents=True, exist_ok=True)
    with closing(Store(DataDirectory(data_directory).database_path)) as store:
        yield store


def add_synthetic_run(store, returns, fields=None, scalars=None, **settings):
    """The id of a run with these episode returns (NaN for none). It is finished by default."""
    settings = {"n_steps": STEPS_PER_UPDATE} | settings
    steps = settings["n_steps"]
    config = Config.parse({"total_timesteps": steps * len(returns)} | settings)
    fields = {"status": "finished"} | (fields or {})
    journal = Journal(fields.pop("journal", ()))
    run = store.runs.add(StoredRun(config=config, journal=journal, **fields))
    columns = {"episode_return": returns} | (scalars or {})
    records = []
    for update, row in enumerate(zip(*columns.values(), strict=True), 1):
        values = {key: float(value) for key, value in zip(columns, row, strict=True)}
        values = {"training_time": update / 10, "clip_range": config.clip_range} | values
        present = {key: value for key, value in values.items() if not isnan(value)}
        records.append(Record(update, update * steps, "", present, Episodes([], []), _HISTOGRAMS))
    store.records.append(run.id, records)
    return run.id
