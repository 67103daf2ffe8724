"""Runs for a report: two groups of seeds, hostile text, and paths wherever a run can hold one."""

import numpy as np

from tests.support.synthetic import STEPS_PER_UPDATE, add_synthetic_run, open_store

MARKUP = "</script><img src=x onerror=alert(1)><!-- $icon ${title} %{x}"
PRIVATE_DIRECTORY = "/home/private user/secret-project"
UPDATE_COUNT = 40


def add_report_runs(data_directory):
    """Returns the ids of five seeds each of `clip_range` 0.1 and 0.3, then of one failed run."""
    with open_store(data_directory) as store:
        run_ids = [
            add_synthetic_run(
                store,
                np.full(UPDATE_COUNT, final_return + seed),
                {"name": f"clip {clip_range} seed {seed}"},
                {"info/distance": np.full(UPDATE_COUNT, final_return / 100 + seed / 100)},
                seed=seed,
                clip_range=clip_range,
            )
            for clip_range, final_return in ((0.1, 100), (0.3, 200))
            for seed in range(5)
        ]
        fields = {
            "name": f"={MARKUP}",
            "tags": [MARKUP],
            "notes": f"{MARKUP}\nWeights from {PRIVATE_DIRECTORY}/model.zip",
            "status": "failed",
            "error": f"FileNotFoundError: '{PRIVATE_DIRECTORY}/map.npy'",
            "traceback": f'File "{PRIVATE_DIRECTORY}/env.py", line 3',
        }
        settings = {"clip_range": 0.2, "total_timesteps": UPDATE_COUNT * STEPS_PER_UPDATE}
        return [*run_ids, add_synthetic_run(store, np.zeros(10), fields, **settings)]
