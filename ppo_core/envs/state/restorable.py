"""One copy of an environment that is seeded once, and can be restored in mid-episode.

The first of these that applies restores it:

1. Objects that define `state_dict` and `load_state_dict` are saved through them.
2. Plain attributes are saved as they stand. Neither of these costs anything per step or reset.
3. With opaque attributes, such as a physics engine, the plain ones are saved before a reset, and
   the calls since then are logged and replayed.
4. Otherwise `set_state` returns a reason, and only a replay of the whole run is exact.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from ppo_core.envs.contract import check_reset_result
from ppo_core.envs.state.adapters import (
    GENERATOR_CLASSES,
    has_persistent_world,
    replace_world,
    restart_clocks,
)
from ppo_core.envs.state.checksums import compute_checksum, update_crc
from ppo_core.envs.state.decoder import load_snapshot
from ppo_core.envs.state.encoder import ChecksumCache, Snapshot, register_objects, take_snapshot
from ppo_core.envs.state.global_generators import GlobalGenerators
from ppo_core.envs.state.inventory import (
    Env,
    Inventory,
    get_package_name,
    is_user_package,
    iterate_layers,
)
from ppo_core.envs.state.replay_log import ReplayLog, iterate_calls
from ppo_core.envs.state.tree import StateTree

MAX_REPLAYED_STEPS = 100_000

# A snapshot is taken at a reset only after enough steps to amortise its cost.
_MIN_STEPS_PER_SNAPSHOT = 256
_STEPS_PER_NODE = 4
_CHECKSUM_BYTES_PER_STEP = 2**16


def create_seeded_env(make_env: Callable[[], Env], seed: int) -> Env:
    """Calls `make_env` with the global generators seeded, and seeds the unseeded spaces."""
    with GlobalGenerators([seed, 0]):
        env = make_env()
    spaces = [s for e in iterate_layers(env) for s in (e.action_space, e.observation_space)]
    seeds = np.random.SeedSequence(seed, spawn_key=(2,)).generate_state(len(spaces)).tolist()
    for space, space_seed in zip(spaces, seeds, strict=True):
        if getattr(space, "_np_random", True) is None:
            space.seed(space_seed)
    return env


def reset_first_episode(env: Env, seed: int) -> tuple[Any, dict[str, Any]]:
    """Resets with the global generators seeded. Raises EnvironmentContractError."""
    base: Any = env.unwrapped
    reset = base.reset
    # Checked before any wrapper unpacks the result, which would obscure the cause.
    base.reset = lambda *args, **kwargs: check_reset_result(reset(*args, **kwargs))
    try:
        with GlobalGenerators([seed, 1]):
            return env.reset(seed=seed)
    finally:
        del base.reset


def find_changed_parameters(
    inventory: Inventory, tree: StateTree, make_env: Callable[[], Env], seed: int
) -> list[str]:
    """The constants in `tree` that the constructor now sets otherwise, and must keep.

    A second new environment tells an edit of the code from a value that differs each time, such
    as an unseeded draw, which is state.
    """
    current = inventory.parameters
    keys = [key for key, crc in tree["parameters"].items() if current.get(key, crc) != crc]
    if not keys:
        return []
    with closing(create_seeded_env(make_env, seed)) as env:
        repeated = Inventory(env).parameters
    return [key for key in keys if repeated.get(key) == current[key]]


class RestorableEnv:
    """Makes an environment, unless `env` is that of `create_seeded_env`, and resets it with `seed`.

    `step` and `reset` must be called inside the `generators` context, and the rest outside it.

    Attributes:
        step: `env.step`, which also logs the call if the environment needs that. Look it up for
            each call: `reset` can replace it.
        first_reset: The observation and info of the seeded reset.
    """

    step: Callable[[Any], tuple[Any, Any, bool, bool, dict[str, Any]]]
    _log: ReplayLog | None

    def __init__(
        self,
        make_env: Callable[[], Env],
        seed: int,
        generators: GlobalGenerators,
        env: Env | None = None,
    ) -> None:
        self._make_env, self.seed, self._generators = make_env, seed, generators
        self.env = create_seeded_env(make_env, seed) if env is None else env
        try:
            self._inventory = Inventory(self.env)
            self.first_reset = reset_first_episode(self.env, seed)
            snapshot = register_objects(self._inventory)
        except BaseException:
            self.env.close()
            raise
        self._replaces_world = has_persistent_world(self.env)
        self._next_seed: int | None = None
        self._is_opaque = bool(snapshot.opaque_objects)
        self._start_log(ReplayLog(None) if self._is_opaque else None, snapshot)

    @property
    def logged_step_count(self) -> int:
        """The steps that restoring this copy would replay."""
        return len(log.actions) if (log := self._log) else 0

    def reseed(self, seed: int) -> None:
        """Passes `seed` to the next reset."""
        self._next_seed = seed

    def modify(self, function: Callable[[Env], bool]) -> bool:
        """Calls `function`, which returns whether it changed the environment. If so, reset next."""
        if not function(self.env):
            return False
        parameters = self._inventory.parameters.items()
        self._inventory.parameters = dict(parameters & self._inventory.compute_parameters().items())
        self._log = None  # no replay would repeat that call
        return True

    def reset(self) -> tuple[Any, dict[str, Any]]:
        seed, self._next_seed = self._next_seed, None
        if self._is_opaque and (not self._log or len(self._log.actions) >= self._snapshot_steps):
            snapshot = take_snapshot(self._inventory)
            self._start_log(ReplayLog(snapshot), snapshot)
        return self._reset(seed)

    def _reset(self, seed: int | None) -> tuple[Any, dict[str, Any]]:
        if log := self._log:
            log.record_reset(seed, self._generators.recorded_names)
        if self._replaces_world:
            replace_world(self.env)
        result = self.env.reset() if seed is None else self.env.reset(seed=seed)
        if log:
            log.crc = update_crc(log.crc, result[0])
        return result

    def _start_log(self, log: ReplayLog | None, snapshot: Snapshot) -> None:
        self._log = log
        self.step = self._step_and_log if log else self.env.step
        self._iterators = [v for v in snapshot.opaque_objects.values() if isinstance(v, Iterator)]
        self._snapshot_steps = max(
            _MIN_STEPS_PER_SNAPSHOT,
            _STEPS_PER_NODE * len(snapshot.tree["nodes"]),
            snapshot.checksum_bytes // _CHECKSUM_BYTES_PER_STEP,
        )

    def _step_and_log(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        log = self._log
        if log is None or len(log.actions) >= MAX_REPLAYED_STEPS:
            self._log = None
            return self.env.step(action)
        log.record_step(action, self._generators.recorded_names)
        result = self.env.step(action)
        log.crc = update_crc(log.crc, result[:2])
        return result

    def take_snapshot(self) -> StateTree:
        """The plain state alone, for `create_evaluation_env`."""
        return {"seed": self.seed, "snapshot": take_snapshot(self._inventory).tree}

    def get_state(self, checksums: ChecksumCache | None = None) -> StateTree:
        """Its `unrestorable_reason` is set if `set_state` is already known not to be exact."""
        snapshot = take_snapshot(self._inventory, checksums)
        reason = log = None
        if snapshot.opaque_objects:
            self._is_opaque = True  # if it has only now become so, the next reset starts a log
            reason = self._find_unrestorable_reason(snapshot)
            if self._log and not reason:
                self._log.discard_traces(self._generators.recorded_names)
                log = self._log.get_state()
        return {
            "seed": self.seed,
            "next_seed": self._next_seed,
            "snapshot": snapshot.tree,
            "log": log,
            "unrestorable_reason": reason,
        }

    def _find_unrestorable_reason(self, snapshot: Snapshot) -> str | None:
        if self._log is None:
            path, value = next(iter(snapshot.opaque_objects.items()))
            return (
                f"{_describe(path, value)} cannot be saved, and the episode under way cannot be "
                f"replayed: it began before that object existed, or exceeds "
                f"{MAX_REPLAYED_STEPS:,} steps."
            )
        # An iterator that outlives a reset has a position that no replay since then recovers.
        for path, value in snapshot.opaque_objects.items():
            if self._log.snapshot and any(value is iterator for iterator in self._iterators):
                return f"{_describe(path, value)} keeps its position across episodes."
        return None

    def set_state(self, state: StateTree) -> tuple[bool, str | None]:
        """Restores a copy that has just been made with `state["seed"]`, and verifies the result.

        Returns:
            Whether the episode under way was restored, and why the result is not exact, if it is
            not. If the episode was not restored, the plain state was, and the caller must reset.
        """
        self._next_seed, tree, log = state["next_seed"], state["snapshot"], state["log"]
        kept = find_changed_parameters(self._inventory, tree, self._make_env, self.seed)
        change = self._describe_change(tree, kept)
        failure = state["unrestorable_reason"]
        if log:
            failure = self._replay(log, kept)
        if failure or not log:
            load_snapshot(self._inventory, tree, kept)
            snapshot = take_snapshot(self._inventory)
            self._start_log(None, snapshot)
            if not (failure or change):
                failure = _find_difference(tree, snapshot.tree)
        restart_clocks(self.env)
        return not failure, change or failure

    def _describe_change(self, tree: StateTree, changed_parameters: list[str]) -> str | None:
        names = [key.partition(".")[2] for key in changed_parameters]
        for node in tree["nodes"]:
            if node["kind"] == "constant":
                checksum = self._inventory.checksums.get(node["origin"])
                if checksum is None or checksum.crc != node["crc"]:
                    names.append(_shorten_path(node["origin"]))
        if not names:
            return None
        return f"The environment's code or data has changed: it now sets {names[0]} otherwise."

    def _replay(self, state: StateTree, kept_parameters: list[str]) -> str | None:
        if state["snapshot"]:
            load_snapshot(self._inventory, state["snapshot"], kept_parameters)
        snapshot = take_snapshot(self._inventory)
        log = ReplayLog(snapshot if state["snapshot"] else None)
        self._start_log(log, snapshot)
        self._is_opaque, has_ended = True, False
        with GlobalGenerators([self.seed, 2]):
            for method, argument in iterate_calls(state):
                if method == "reset":
                    self._reset(argument)
                    has_ended = False
                elif has_ended:
                    break
                else:
                    has_ended = any(self.step(argument)[2:4])
        if log.crc == state["crc"] and not has_ended:
            return None
        names = [_describe(*item) for item in snapshot.opaque_objects.items()]
        return (
            "The environment did not repeat its observations and rewards from the same state and "
            f"actions: its code has changed, or it keeps state in {', '.join(names[:3]) or 'none'} "
            "or outside itself."
        )

    def replay_episode(self, actions: Iterable[Any]) -> tuple[Any, float] | None:
        """Steps a new copy through the start of its first episode.

        Returns:
            The last observation and the sum of the rewards, or None if the episode ended.
        """
        observation, episode_return = self.first_reset[0], 0.0
        with GlobalGenerators([self.seed, 2]):
            for action in actions:
                observation, reward, terminated, truncated, _ = self.step(action)
                if terminated or truncated:
                    return None
                episode_return += float(reward)
        return observation, episode_return


def compute_shared_checksums(env: Env) -> dict[str, int]:
    """CRCs of the generators and numbers in the modules and classes of the user's layers.

    All copies share these, as does every other run in the process, so they are never restored.
    """
    checksums = {}
    classes = {cls for layer in iterate_layers(env) for cls in type(layer).__mro__}
    for cls in (cls for cls in classes if is_user_package(get_package_name(cls))):
        module_variables = getattr(sys.modules.get(cls.__module__), "__dict__", {})
        for owner, variables in ((cls.__name__, vars(cls)), (cls.__module__, module_variables)):
            for name, value in variables.items():
                is_state = isinstance(value, (int, float, *GENERATOR_CLASSES))
                if is_state and (checksum := compute_checksum(value)):
                    checksums[f"{owner}.{name}"] = checksum.crc
    return checksums


def _shorten_path(path: str) -> str:
    return re.sub(r"^(env\.)+", "env.", path)


def _describe(path: str, value: Any) -> str:
    return f"{_shorten_path(path)} ({type(value).__name__})"


def _find_difference(expected: StateTree, actual: StateTree) -> str | None:
    """Compares a loaded snapshot with the one that the environment gives afterwards."""
    for first, second in zip(expected["nodes"], actual["nodes"], strict=False):
        if _normalize_node(first) != _normalize_node(second):
            name = _shorten_path(first.get("origin") or first.get("class") or first["kind"])
            return (
                f"The state of {name} differs after loading: the environment's code has changed, "
                "or load_state_dict does not restore what state_dict returns."
            )
    return None


def _normalize_node(node: StateTree) -> dict[str, Any]:
    fields = {name: value for name, value in node.items() if name != "origin"}
    if node["kind"] in ("set", "frozenset"):
        fields["items"] = sorted(map(repr, node["items"]))
    # By repr, because NaN differs from itself.
    return {name: v.tobytes() if name == "data" else repr(v) for name, v in fields.items()}
