"""Returns and time to reach them, beside SB3 at equal settings: python -m benchmarks.learning."""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from queue import Queue
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.launch import read_result, start_measurement
from ppo_core.spec.presets import PRESETS
from ppo_server.analysis.estimates import compute_intervals

# Preset: seeds, the return to reach, and a budget in place of the preset's.
TASKS: dict[str, tuple[int, float | None, int | None]] = {
    "cartpole": (5, 495, None),
    "acrobot": (5, -95, None),
    "pendulum": (5, -200, None),
    "lunarlander": (5, 230, None),
    "halfcheetah": (3, None, 300_000),
}
# RL Zoo's settings are the presets', but for gSDE on Pendulum, and a longer budget on some.
ZOO_DIFFERENCES = {"pendulum": {"use_sde": True, "sde_sample_freq": 4}}


def compute_iqm(returns: np.ndarray, axis: int = 0) -> np.ndarray:
    return stats.trim_mean(returns, 0.25, axis=axis)


def get_final_returns(results: list[Any]) -> np.ndarray:
    return np.array([result["final"] for result in results])


def compute_median_seconds(results: list[Any]) -> float:
    return float(np.median([result["seconds"] for result in results]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(TASKS))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    cores: Queue[int] = Queue()
    for core in range(options.jobs):
        cores.put(core)

    def train(name: str, settings: dict[str, Any], target: float | None) -> Any:
        core = cores.get()
        try:
            with start_measurement(name, settings, core, target=target) as process:
                return read_result(process)
        finally:
            cores.put(core)

    print(
        "| preset | steps | our IQM | SB3's IQM (95% interval) | our median | target "
        f"| seconds to it: ours, SB3 | our health findings |\n{'|---' * 8}|"
    )
    for preset in options.presets:
        seeds, target, budget = TASKS[preset]
        settings = PRESETS[preset].settings | ({"total_timesteps": budget} if budget else {})
        sides = [("SB3", settings), ("ours", settings)]
        if preset in ZOO_DIFFERENCES:
            sides.append(("SB3", settings | ZOO_DIFFERENCES[preset]))
        with ThreadPoolExecutor(options.jobs) as pool:
            started = [
                [
                    pool.submit(train, name, side_settings | {"seed": seed}, target)
                    for seed in range(seeds)
                ]
                for name, side_settings in sides
            ]
        sb3, ours, *zoo = ([future.result() for future in side] for side in started)
        _, low, high = compute_intervals(np.array(get_final_returns(sb3))[:, None], "iqm")[:, 0]
        timed = (ours, zoo[0] if zoo else sb3)
        times = ", ".join(f"{compute_median_seconds(side):.1f}" for side in timed) if target else ""
        findings = ", ".join(key for result in ours for key in result["findings"]) or "none"
        print(
            f"| {preset} | {settings['total_timesteps']:,} "
            f"| {compute_iqm(get_final_returns(ours)):.0f} "
            f"| {compute_iqm(get_final_returns(sb3)):.0f} ({low:.0f} to {high:.0f}) "
            f"| {np.median(get_final_returns(ours)):.0f} | {target or ''} | {times} | {findings} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
