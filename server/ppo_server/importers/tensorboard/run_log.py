"""A run's event files, merged. As in TensorBoard, a run is a directory that has event files."""

import os
from collections import defaultdict
from collections.abc import Sequence
from math import inf
from pathlib import Path

import numpy as np

from ppo_server.importers.tensorboard.event_file import EventFile, Points, concatenate_points


def find_event_files(root: Path) -> dict[Path, list[Path]]:
    """Returns the event files at or under `root` by directory, sorted by name. Follows links."""
    if root.is_file():
        return {root.parent: [root]}
    found, visited = {}, set()
    for directory, subdirectories, names in os.walk(root, followlinks=True):
        if (real_path := os.path.realpath(directory)) in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        # A link such as `latest` is visited after its target, which then names the run.
        subdirectories.sort(key=lambda name: (Path(directory, name).is_symlink(), name))
        paths = [Path(directory, name) for name in sorted(names) if _is_event_file_name(name)]
        if paths := [path for path in paths if path.is_file()]:
            found[Path(directory)] = paths
    return found


def _is_event_file_name(name: str) -> bool:
    """macOS stores a file's attributes in `._NAME` on other file systems and in archives."""
    return "tfevents" in name and not name.startswith("._")


class RunLog:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.files: list[EventFile] = []
        self.modified_time = 0.0
        """When its latest file changed, in seconds since the epoch."""

    def read_new_events(self, paths: Sequence[Path]) -> bool:
        """Reads what has been written to `paths`, and returns whether there was anything."""
        previous_state = [(file, file.offset) for file in self.files]
        known_files, files = {file.path: file for file in self.files}, []
        for path in paths:
            try:
                status, file = path.stat(), known_files.get(path)
                if file is None or status.st_size < file.offset:
                    file = EventFile(path)
                file.read_new_events()
            except FileNotFoundError:  # It was deleted after the directory was listed.
                continue
            files.append(file)
            self.modified_time = max(self.modified_time, status.st_mtime)
        self.files = files
        return previous_state != [(file, file.offset) for file in files]

    def get_points(self) -> dict[str, Points]:
        """Returns each tag's points in order of writing, without those that a marker purges.

        Their `wall_time` is in seconds since the run started, less the gaps between its files.
        """
        parts: defaultdict[str, list[Points]] = defaultdict(list)
        skipped_seconds, end_time, base_position = 0.0, 0.0, 0
        session_starts = []
        for file in self.files:
            skipped_seconds += max((file.start_time or 0) - end_time, 0)
            end_time = max(end_time, file.start_time or 0)
            for tag, file_points in file.get_points().items():
                end_time = max(end_time, file_points["wall_time"][-1])
                points = concatenate_points([file_points])
                points["wall_time"] -= skipped_seconds
                points["position"] += base_position
                parts[tag].append(points)
            session_starts += [(base_position + at, step) for at, step in file.session_starts]
            base_position += file.offset
        merged = {tag: concatenate_points(parts[tag]) for tag in sorted(parts)}
        if not session_starts:
            return merged
        positions, steps = zip(*session_starts, strict=True)
        limits = np.minimum.accumulate([inf, *reversed(steps)])[::-1]
        return {
            tag: remaining
            for tag, points in merged.items()
            if len(
                remaining := points[
                    points["step"] < limits[np.searchsorted(positions, points["position"])]
                ]
            )
        }


def drop_preempted(points: Points, keep_repeats: bool = False) -> Points:
    """Applies TensorBoard's rule for restarts: a point replaces those at or after its step.

    Args:
        points: One tag's, in order of writing.
        keep_repeats: Keep consecutive points at one step, such as episodes that end together.
    """
    steps = points["step"]
    if keep_repeats:
        is_first = np.append(True, steps[1:] != steps[:-1])
        is_kept = _find_surviving(steps[is_first])[is_first.cumsum() - 1]
    else:
        is_kept = _find_surviving(steps)
    return points if is_kept.all() else points[is_kept]


def _find_surviving(steps: np.ndarray) -> np.ndarray:
    later_minimum = np.minimum.accumulate(steps[::-1])[::-1]
    return np.append(steps[:-1] < later_minimum[1:], True)
