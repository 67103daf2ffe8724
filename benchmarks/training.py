"""Training speed beside the peers, on pinned cores: python -m benchmarks.training."""

import argparse
import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from statistics import median, quantiles
from typing import Any

from benchmarks.launch import read_result, start_measurement

SIZE_NAMES = ("n_envs", "n_steps", "batch_size", "n_epochs")
LSTM = {"policy": "MlpLstmPolicy", "lstm_hidden_size": 64}
ATARI = {"policy": "CnnPolicy", "net_arch": [], "env_wrapper": ["AtariWrapper"], "frame_stack": 4}


@dataclass(frozen=True)
class Row:
    """With `n_workers` above 1 every side gets that many cores, and SB3 runs with both of its
    vector environments.
    """

    env: str
    sizes: tuple[int, int, int, int]
    target: str
    label: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    peers: tuple[str, ...] = ("SB3", "SBX")
    min_turn_seconds: float = 0


ROWS = [
    Row("CartPole-v1", (1, 2048, 64, 10), "15 x SB3; 4 x SBX"),
    Row("CartPole-v1", (4, 128, 128, 4), "3 x SBX"),
    Row("CartPole-v1", (64, 128, 2048, 4), "1.2 x SBX"),
    Row("LunarLander-v3", (16, 1024, 64, 4), "2.5 x SBX"),
    Row("HalfCheetah-v5", (1, 2048, 64, 10), "3.5 x SBX"),
    Row("Acrobot-v1", (16, 256, 64, 4), "2 x SBX"),
    Row("Hopper-v5", (4, 512, 256, 5), "2 x SBX"),
    Row("Pendulum-v1", (32, 256, 1024, 4), "2 x SBX"),
    Row("Hopper-v5", (16, 256, 512, 5), "2.2 x SB3", "two cores", {"n_workers": 2}, ("SB3",)),
    Row("Walker2d-v5", (16, 256, 512, 5), "2.2 x SB3", "two cores", {"n_workers": 2}, ("SB3",)),
    # RecurrentPPO is several times slower on a rollout in which an episode starts. At first that is
    # every fourth, so a turn must be long enough to have both kinds.
    Row("Acrobot-v1", (8, 128, 256, 4), "3 x SB3", "LSTM of 64", LSTM, ("SB3",), 3),
    Row("PongNoFrameskip-v4", (8, 128, 256, 4), "1.3 x SB3", "CNN", ATARI, ("SB3",)),
    Row(
        "Ant-v5",
        (1, 2048, 64, 10),
        "1.5 x SB3",
        "512, 256, 128",
        {"net_arch": [512, 256, 128]},
        ("SB3",),
    ),
]
CUDA_ROW = Row(
    "PongNoFrameskip-v4",
    (8, 128, 256, 4),
    "3 x SB3",
    "CUDA",
    ATARI | {"device": "cuda", "n_workers": min(8, os.cpu_count() or 1)},
    ("SB3",),
)


def _describe_peer(label: str, rounds: list[dict[str, float]]) -> str:
    """The median speed, then the median and the quartiles of each round's ratio."""
    low, middle, high = quantiles(speeds["ours"] / speeds[label] for speeds in rounds)
    speed = median(speeds[label] for speeds in rounds)
    return f"{label} {speed:,.0f} ({middle:.2f} x; {low:.2f} to {high:.2f})"


def print_row(row: Row, round_count: int, seconds: float) -> None:
    settings = {"env": row.env, "net_arch": [64, 64], "device": "cpu"}
    settings |= dict(zip(SIZE_NAMES, row.sizes, strict=True)) | row.settings
    worker_count = row.settings.get("n_workers", 1)
    sides = {name: (name, settings) for name in ("ours", *row.peers)}
    if worker_count > 1:
        sides["SB3 with DummyVecEnv"] = "SB3", settings | {"n_workers": 1}
    if settings["device"] == "cuda":
        sides["eager loop"] = "eager loop", settings | {"n_workers": 1}
    with ExitStack() as stack:
        processes, warm_up_seconds = {}, []
        for label, side in sides.items():
            processes[label] = stack.enter_context(
                start_measurement(*side, core_count=worker_count)
            )
            warm_up_seconds.append(read_result(processes[label]))
        # The sides take short turns, so that a change in the host's speed affects them all.
        rounds = [
            {label: read_result(process, seconds) for label, process in processes.items()}
            for _ in range(round_count)
        ]
    own_speed = median(speeds["ours"] for speeds in rounds)
    peers = "; ".join(_describe_peer(label, rounds) for label in sides if label != "ours")
    warm_ups = ", ".join(f"{value:.1f}" for value in warm_up_seconds)
    title = ", ".join(filter(None, (row.env, row.label)))
    print(
        f"| {title} | {'{} x {}, {}, {}'.format(*row.sizes)} "
        f"| {own_speed:,.0f} | {peers} | {row.target} | {warm_ups} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.7, help="of training in one turn")
    parser.add_argument("--rows", type=int, nargs="*", default=range(len(ROWS)), help="from 0")
    parser.add_argument("--cuda", action="store_true", help="add the row that needs a GPU")
    options = parser.parse_args()

    columns = "environment", "n_envs x n_steps, batch, epochs", "ours", "peers", "target", "warm-up"
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for row in [ROWS[index] for index in options.rows] + [CUDA_ROW] * options.cuda:
        print_row(row, options.rounds, max(options.seconds, row.min_turn_seconds))


if __name__ == "__main__":
    main()
