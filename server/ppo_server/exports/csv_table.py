"""Records as CSV."""

import csv
import io
import math
from collections.abc import Iterable, Sequence

from ppo_server.exports.formats import escape_formula
from ppo_server.schemas.runs import DECLARED_SCALARS, Run
from ppo_server.storage.store import Store

_RUN_COLUMNS = ("run", "name", "env", "seed", "update", "timesteps", "fingerprint")


def get_scalar_keys(runs: Iterable[Run]) -> list[str]:
    """Returns the declared scalars, followed by every other key that any of the runs has."""
    recorded = {key for run in runs for key in run.metric_keys}
    return [*DECLARED_SCALARS, *sorted(recorded - {*DECLARED_SCALARS, "update", "timesteps"})]


def encode_header(scalar_keys: Iterable[str]) -> bytes:
    names = (
        f"scalars/{key}" if key in _RUN_COLUMNS else escape_formula(key) for key in scalar_keys
    )
    return encode_rows([[*_RUN_COLUMNS, *names]])


def encode_page(
    store: Store, run: Run, scalar_keys: Sequence[str], after: int, limit: int
) -> bytes:
    """Returns the rows of updates `after + 1` to `after + limit`. An absent value is empty."""
    keys = ("update", "timesteps", *scalar_keys)
    with store.transaction():
        fingerprints = store.records.read_fingerprints(run.id, after, after + limit)
        columns = store.records.read_columns(run.id, keys, after, limit)
    labels = map(escape_formula, (run.name, run.env or ""))
    run_cells = [run.id, *labels]
    rows = zip(*(columns[key].tolist() for key in keys), strict=True)
    return encode_rows(
        [
            *run_cells,
            run.journal.get_changes(update).get("seed", run.initial_seed),
            int(update),
            int(timesteps),
            fingerprints.get(update, ""),
            *map(_to_cell, scalars),
        ]
        for update, timesteps, *scalars in rows
    )


def encode_rows(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    # Quoting all text keeps it in one cell, even where a spreadsheet splits at semicolons.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue().encode()


def _to_cell(value: float) -> float | None:
    return None if math.isnan(value) else value
