"""A run: a pure function of its settings and its journal, advanced one update at a time."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import deepcopy
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from ppo_core.agent import Agent
from ppo_core.algorithm.advantages import estimate_advantages
from ppo_core.algorithm.objectives import compute_kl_coef_factor
from ppo_core.backends.base import Backend
from ppo_core.backends.devices import is_device_available, use_deterministic_torch
from ppo_core.checkpoint.replay import replay_updates
from ppo_core.checkpoint.trainer_state import (
    TrainerState,
    deserialize_checkpoint,
    serialize_checkpoint,
)
from ppo_core.diagnostics.detail import UpdateDetail
from ppo_core.diagnostics.summary import summarize_update
from ppo_core.envs.action_masks import parse_action_mask
from ppo_core.envs.factory import (
    Env,
    check_env_changes,
    check_trainable,
    describe_spaces,
    make_environment,
)
from ppo_core.envs.state.global_generators import GlobalGenerators
from ppo_core.envs.state.restorable import create_seeded_env
from ppo_core.envs.state.transfer import (
    create_evaluation_env,
    find_running_moments,
    get_observation_statistics,
)
from ppo_core.envs.vector import SEED_RANGE
from ppo_core.errors import DivergedError, InexactReplayError, Problem, SettingsError
from ppo_core.evaluation import EpisodeResult, evaluate_policy, summarize_evaluation
from ppo_core.export import export_onnx
from ppo_core.models.normalizers import RewardNormalizer
from ppo_core.optimization.updater import PPOUpdater
from ppo_core.progress import Phase, track_phase
from ppo_core.rollout.buffer import Rollout
from ppo_core.rollout.collector import RolloutCollector
from ppo_core.rollout.sampler import LocalSampler, Sampler
from ppo_core.rollout.saved_sampler import SavedSampler
from ppo_core.rollout.workers.sampler import WorkerSampler
from ppo_core.spec.config import MULTI_EPOCH_OBJECTIVES, SETTINGS, Config
from ppo_core.spec.evaluation_tracker import EvaluationTracker, is_evaluation_due
from ppo_core.spec.journal import (
    EnvChanges,
    Journal,
    JournalEntry,
    parse_changes,
    resolve_settings,
)
from ppo_core.spec.shapes import check_same_network
from pposcope.records import Episodes, Record
from pposcope.task_metrics import TaskMetrics

_MIN_KL_COEF = 1e-4


class Trainer:
    """Trains one run.

    Args:
        config: The initial settings.
        journal: Changes to apply at given updates.
        backend: The backend to try before eager; by default, the fastest for `config`.

    Raises:
        SettingsError: The environment does not exist, or cannot be trained with `config`.
    """

    def __init__(
        self, config: Config, journal: Iterable[JournalEntry] = (), backend: Backend | None = None
    ) -> None:
        with _isolate_global_generators(config):
            self._build_components(config, journal, backend)
            self._rng = _create_rng(config.seed, 0)
            with use_deterministic_torch(config.threads):
                self._sampler.envs.reset()

    def _build_components(
        self,
        config: Config,
        journal: Iterable[JournalEntry],
        backend: Backend | None = None,
        update_count: int = 0,
        device: str | None = None,
        has_envs: bool = True,
    ) -> None:
        self.config = config
        self.journal = Journal(journal)
        self.updates, self.timesteps = update_count, 0
        self.training_time = 0.0
        self.detail: UpdateDetail | None = None
        """The last update that this object made."""
        self.inexact: str | None = None
        """Why loading could not restore the environments exactly."""
        self._adapted_kl_coef: float | None = None
        self._has_failed_update = False
        self._has_exact_history = True
        self._evaluations = EvaluationTracker()
        self._task_metrics = TaskMetrics()
        self._reward_normalizer = RewardNormalizer(config.n_envs)
        env = self._create_first_env(self.env_changes, config.seed)
        check_trainable(config, env)
        self._spaces_description = describe_spaces(env)
        self._has_normalizing_wrapper = get_observation_statistics(env) is not None
        with use_deterministic_torch(config.threads):
            agent_config = config.model_copy(update={"device": device or config.device})
            self.agent = Agent(agent_config, env, backend)
        self._updater = PPOUpdater(self.agent)
        self._optimizer = self._updater.optimizer
        sampler_class = WorkerSampler if config.n_workers > 1 else LocalSampler
        create_sampler = sampler_class if has_envs else SavedSampler
        self._sampler: Sampler = create_sampler(config, self.agent, self._task_metrics)
        with use_deterministic_torch(config.threads, self.agent.device):
            self._collector = RolloutCollector(
                config, self.agent, self._sampler, self._reward_normalizer
            )
        self._create_envs(env, self.env_changes, config.seed)

    def _create_first_env(self, env_changes: EnvChanges, seed: int) -> Env:
        with use_deterministic_torch(self.config.threads):
            return create_seeded_env(
                partial(make_environment, self.config, None, env_changes), seed
            )

    def _create_envs(self, first_env: Env, env_changes: EnvChanges, seed: int) -> None:
        self._applied_env_changes = env_changes
        with use_deterministic_torch(self.config.threads, self.agent.device):
            self._sampler.create_envs(first_env, env_changes, seed)

    def _set_seed(self, seed: int) -> None:
        self._rng = _create_rng(seed, self.updates)
        self._sampler.envs.set_seed(int(self._rng.integers(SEED_RANGE)))

    @property
    def settings(self) -> Config:
        """The settings of the next update."""
        return resolve_settings(self.config, self.journal, self.updates + 1, self.timesteps)

    @property
    def finished(self) -> bool:
        return self.timesteps >= self.settings.total_timesteps or self.stop_reason is not None

    @property
    def stop_reason(self) -> str | None:
        """The early stopping rule that the last update met, if any."""
        evaluations = self._evaluations
        return evaluations.stop_reason if evaluations.stop_update == self.updates else None

    @property
    def best_update(self) -> int | None:
        """The update with the highest `eval_return` since the last environment retune."""
        return self._evaluations.best_update

    @property
    def env_changes(self) -> EnvChanges:
        """The retuned arguments that the environments have now."""
        return self.journal.get_env_changes(self.updates)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.agent.model.flat_parameters.cpu().numpy().data).hexdigest()[:16]

    @property
    def backend(self) -> str:
        """`onnx`, `cuda_graph` or `eager`; joined with `+` if only some steps were compiled."""
        return self.agent.compiler.backend_name

    def retune(self, **changes: Any) -> JournalEntry:
        """Applies `changes` from the next update, replacing any schedule. Raises SettingsError."""
        parsed = parse_changes(self.config, changes)
        entry = JournalEntry(from_update=self.updates + 1, changes=parsed)
        journal = self.journal.add(entry)
        if "env_kwargs" in parsed:
            env_changes = journal.get_env_changes(entry.from_update)
            with _isolate_global_generators(self.config):
                check_env_changes(self.config, env_changes)
        self.journal = journal
        return entry

    def warm_start(self, source: "Trainer") -> None:
        """Takes the parameters and all normalizers of `source`. Call it before the first update.

        Raises:
            SettingsError: The spaces or the network settings differ.
        """
        if self.updates:
            raise RuntimeError(f"warm_start needs an untrained run; updates is {self.updates}.")
        if self._spaces_description != source._spaces_description:
            message = (
                f"has different spaces: {source.config.env} has {source._spaces_description}, "
                f"and {self.config.env} has {self._spaces_description}."
            )
            raise SettingsError(Problem("init_from", message))
        check_same_network(self.config, source.config)
        _copy_tensors(source._get_agent_tensors(), self._get_agent_tensors())
        self._reward_normalizer.moments = deepcopy(source._reward_normalizer.moments)
        with source.open_evaluation_env() as source_env:
            self._sampler.envs.load_statistics(find_running_moments(source_env))

    @contextmanager
    def open_evaluation_env(self, seed: int = 0, render_mode: str | None = None) -> Iterator[Env]:
        """Yields a new environment with the state of training's first copy, to be reset first.

        Its running statistics are frozen. Nothing that is done to it changes the run.

        Args:
            seed: Seeds the global generators until the block ends.
            render_mode: Passed to the constructor, if given.
        """
        make_env = partial(make_environment, self.config, render_mode, self._applied_env_changes)
        snapshot = self._sampler.envs.take_snapshot()
        with (
            GlobalGenerators([seed, 0, 2]),
            create_evaluation_env(make_env, snapshot) if snapshot else make_env() as env,
        ):
            yield env

    def evaluate(
        self,
        episodes: int = 10,
        *,
        seed: int = 0,
        deterministic: bool = True,
        on_step: Callable[[int], None] = lambda _: None,
    ) -> list[EpisodeResult]:
        """Plays consecutive episodes in one evaluation environment, without changing the run.

        Args:
            episodes: How many to play.
            seed: For the first reset, and for sampling actions.
            deterministic: Take the distribution's mode instead of sampling.
            on_step: Called at each step with the episode's index. It may raise to cancel.
        """
        with self.open_evaluation_env(seed) as env:
            return evaluate_policy(
                self.agent,
                env,
                episodes=episodes,
                seed=seed,
                deterministic=deterministic,
                on_step=on_step,
            )

    def export_policy(self) -> bytes:
        """Returns `export_onnx` with the statistics of any `NormalizeObservation` wrapper."""
        if not self._has_normalizing_wrapper:  # Opening an environment may reset it.
            return export_onnx(self.agent)
        with self.open_evaluation_env() as env:
            return export_onnx(self.agent, get_observation_statistics(env))

    def act(self, observation: Any, action_masks: ArrayLike | None = None) -> Any:
        """Returns the deterministic action for one raw `observation`.

        Args:
            observation: A member of the observation space.
            action_masks: The legal actions, as `action_masks()` returns them; by default, all.
        """
        if self.config.is_recurrent:
            raise ValueError(f"{self.config.policy} has a recurrent state. Use act_recurrent.")
        return self.act_recurrent(observation, None, action_masks)[0]

    def act_recurrent(
        self, observation: Any, state: np.ndarray | None, action_masks: ArrayLike | None = None
    ) -> tuple[Any, np.ndarray]:
        """Like `act`, and also returns the next call's `state`. Pass None to start an episode."""
        layout = self.agent.action_layout
        mask = None if action_masks is None else parse_action_mask(action_masks, layout)
        return self.agent.select_action(observation, None, mask, state)

    def predict_value(self, observation: Any) -> float:
        """Returns V(s) for one raw `observation`. Raises ValueError if there is no critic."""
        value = self.agent.predict(observation).value
        if value is None:
            raise ValueError(f"Estimator {self.config.estimator!r} has no critic.")
        return value

    def update(self) -> Record:
        """Collects one rollout and optimizes on it. If it raises, the agent is left unchanged.

        Raises:
            DivergedError: An observation, a reward, the loss or a parameter is not finite.
            WorkerError: One of the `n_workers` processes died or stopped making progress.
        """
        self._check_consistent()
        agent_tensors = self._get_agent_tensors()
        backup = {name: tensor.clone() for name, tensor in agent_tensors.items()}
        try:
            with use_deterministic_torch(self.config.threads, self.agent.device):
                return self._run_update()
        except BaseException:
            self._has_failed_update = True
            _copy_tensors(backup, agent_tensors)
            raise

    def _run_update(self) -> Record:
        start_time, initial_step_count = time.perf_counter(), self._optimizer.step_count
        settings = self._begin_update()
        self.detail = None  # Frees the previous rollout before the next is allocated.
        rollout, inputs, episodes, rollout_scalars = self._collector.collect_rollout(
            self._rng, settings.gamma
        )
        step_total = _count_gradient_steps(settings, len(rollout))

        def read_phase() -> Phase:
            return Phase("optimizing", self._optimizer.step_count - initial_step_count, step_total)

        with track_phase(read_phase), np.errstate(all="ignore"):  # An overflow is reported below.
            advantages = _compute_advantages(rollout, settings)
            history = self._updater.run_epochs(rollout, inputs, advantages, settings, self._rng)
        if not np.isfinite(history.statistics).all():
            raise DivergedError("The loss or its gradient is not finite.")
        if not self.agent.model.flat_parameters.isfinite().all():
            raise DivergedError("A network parameter is not finite.")

        episodes = _select_reported_episodes(episodes)
        detail = UpdateDetail(self.updates + 1, settings, rollout, history)
        scalars, histograms = summarize_update(detail, advantages, episodes)
        scalars |= rollout_scalars | self._task_metrics.pop_scalars()
        scalars["gradient_steps"] = float(self._optimizer.step_count - initial_step_count)
        if self.agent.action_layout.continuous_size:
            scalars["action_std"] = float(self.agent.model.log_std.detach().exp().mean())
        if not np.isfinite(list(scalars.values())).all():
            raise DivergedError("The policy changed so much that its statistics are not finite.")
        if settings.objective == "kl_penalty" and settings.kl_target:
            factor = compute_kl_coef_factor(scalars["approx_kl"], settings.kl_target)
            kl_coef = max(settings.kl_coef * factor, _MIN_KL_COEF)
            self._adapted_kl_coef = min(kl_coef, SETTINGS["kl_coef"].high)

        seconds = time.perf_counter() - start_time
        if is_evaluation_due(settings, self.timesteps, self.timesteps + len(rollout)):
            scalars |= self._evaluate_update(self.updates + 1)
        self.updates += 1
        self.timesteps += len(rollout)
        self.training_time += seconds
        self.detail = detail
        scalars |= {"steps_per_second": len(rollout) / seconds, "training_time": self.training_time}
        return Record(self.updates, self.timesteps, self.fingerprint, scalars, episodes, histograms)

    def _evaluate_update(self, update: int) -> dict[str, float]:
        results = self.evaluate(self.config.n_eval_episodes, seed=self.config.seed)
        scalars = summarize_evaluation(results, self._task_metrics.keys)
        self._evaluations.add_result(self.config, update, scalars["eval_return"])
        return scalars

    def _retune_environments(self, new_changes: EnvChanges) -> None:
        """Applies `new_changes`, and drops the current episodes without counting them."""
        all_changes = self._applied_env_changes = self._applied_env_changes | new_changes
        with _isolate_global_generators(self.config):
            if not self._sampler.envs.set_parameters(new_changes):
                check_env_changes(self.config, all_changes)
                self._sampler.envs.close()
                seed = int(self._rng.integers(SEED_RANGE))
                self._create_envs(self._create_first_env(all_changes, seed), all_changes, seed)
            self._sampler.envs.reset()
        self._reward_normalizer.reset_returns()
        self._evaluations.reset_baseline()

    def _begin_update(self) -> Config:
        """Applies the journal's entries for this update, and returns its settings."""
        changes = self.journal.get_changes_at(self.updates + 1)
        if isinstance(seed := changes.get("seed"), int | float):
            self._set_seed(int(seed))
        if "kl_coef" in changes:
            self._adapted_kl_coef = None
        settings = self.settings
        if new_changes := changes.get("env_kwargs"):
            self._retune_environments(new_changes)
        if self._adapted_kl_coef is None or not settings.kl_target:
            self._adapted_kl_coef = None
            return settings
        return settings.model_copy(update={"kl_coef": self._adapted_kl_coef})

    def _check_consistent(self) -> None:
        if self._has_failed_update:
            raise RuntimeError(
                "An update failed, so the environments are ahead of this trainer's state. "
                "It can still act; to continue training, load a checkpoint."
            )

    def _get_agent_tensors(self) -> dict[str, torch.Tensor]:
        arrays = {"weights": self.agent.model.flat_parameters, **self.agent.normalizer.get_arrays()}
        return {name: torch.as_tensor(array) for name, array in arrays.items()}

    def _get_learned_tensors(self) -> dict[str, torch.Tensor]:
        """The live tensors, not copies: writing to them restores the trainer."""
        arrays: dict[str, Any] = dict(self._reward_normalizer.get_arrays())
        # Adam's initial zeros would be two thirds of each warm start's checkpoint.
        if self._optimizer.step_count:
            arrays["moments"] = self._optimizer.moments
        if self.config.is_recurrent:
            arrays["recurrent_states"] = self._sampler.recurrent_states
        return self._get_agent_tensors() | {name: torch.as_tensor(a) for name, a in arrays.items()}

    def to_bytes(self, *, with_journal: bool = True) -> bytes:
        """Returns a checkpoint.

        Args:
            with_journal: False keeps only the combined changes so far, so that the size does not
                grow with the journal. `from_replay` continues from such a checkpoint.
        """
        self._check_consistent()
        combined = JournalEntry(from_update=1, changes=self.journal.get_changes(self.updates))
        state = TrainerState(
            config=self.config,
            journal=list(self.journal) if with_journal else [combined],
            update_count=self.updates,
            timesteps=self.timesteps,
            training_time=self.training_time,
            gradient_step_count=self._optimizer.step_count,
            adapted_kl_coef=self._adapted_kl_coef,
            rng_state=dict(self._rng.bit_generator.state),
            info_keys=list(self._task_metrics.keys),
            evaluations=self._evaluations,
            learned_arrays={
                name: t.cpu().numpy() for name, t in self._get_learned_tensors().items()
            },
            env_state=self._sampler.envs.state_dict(),
            has_exact_history=self._has_exact_history and self.inexact is None,
        )
        return serialize_checkpoint(state)

    @classmethod
    def from_bytes(cls, data: bytes, restore_envs: bool = True) -> Self:
        """Loads a checkpoint of any released format, on the CPU if its device is absent.

        Args:
            data: From `to_bytes`.
            restore_envs: With False, no environment is stepped and no rollout worker is started.
                The trainer can then act, evaluate and export, but not train or be saved.

        Raises:
            CheckpointError: `data` is corrupt, or has a newer format.
            SettingsError: The environment is not registered, or its spaces have changed.
        """
        state = deserialize_checkpoint(data)
        trainer = cls.__new__(cls)
        config = state.config
        with _isolate_global_generators(config), use_deterministic_torch(config.threads):
            device = config.device if is_device_available(config.device) else "cpu"
            trainer._build_components(
                config, state.journal, None, state.update_count, device, restore_envs
            )
            trainer._optimizer.step_count = state.gradient_step_count
            _copy_tensors(state.learned_arrays, trainer._get_learned_tensors())
            trainer.inexact = trainer._sampler.envs.load_state_dict(state.env_state)
        trainer._has_exact_history = state.has_exact_history
        trainer.timesteps = state.timesteps
        trainer._task_metrics.keys = dict.fromkeys(state.info_keys)
        trainer._evaluations = state.evaluations
        trainer.training_time = state.training_time
        trainer._adapted_kl_coef = state.adapted_kl_coef
        trainer._rng = np.random.default_rng()
        trainer._rng.bit_generator.state = state.rng_state
        return trainer

    @classmethod
    def from_replay(
        cls,
        checkpoint: bytes | None,
        config: Config,
        journal: Iterable[JournalEntry],
        fingerprints: Mapping[int, str],
        to_update: int,
        on_progress: Callable[[Self], None] | None = None,
        initial_checkpoint: bytes | None = None,
    ) -> Self:
        """Returns the trainer as it was after `to_update`.

        If `checkpoint` cannot restore the environments and `fingerprints` has every update from 1,
        the run is replayed from update 0 instead.

        Args:
            checkpoint: At or before `to_update`. None starts from `config`.
            config: The run's initial settings.
            journal: Replaces the checkpoint's journal.
            fingerprints: The recorded fingerprint of each update to replay.
            to_update: The last update to replay. If none is replayed, check `inexact`.
            on_progress: Called after each verified update.
            initial_checkpoint: Of update 0, if the run had a warm start.

        Raises:
            InexactReplayError: The replay did not reproduce the run.
        """
        journal = Journal(journal)
        trainer = cls(config) if checkpoint is None else cls.from_bytes(checkpoint)
        trainer.journal = journal
        with ExitStack() as on_failure:
            on_failure.callback(trainer.close)
            if (
                trainer.inexact
                and trainer.updates
                and trainer._has_exact_history
                and all(update in fingerprints for update in range(1, to_update + 1))
            ):
                with suppress(InexactReplayError):  # `trainer.inexact` is the more specific reason.
                    return cls.from_replay(
                        initial_checkpoint, config, journal, fingerprints, to_update, on_progress
                    )
            replay_updates(trainer, fingerprints, to_update, on_progress)
            on_failure.pop_all()
        return trainer

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a checkpoint to `path`, replacing an existing file atomically."""
        temporary_path = Path(f"{os.fspath(path)}.partial")
        temporary_path.write_bytes(self.to_bytes())
        temporary_path.replace(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads the checkpoint at `path`. Raises CheckpointError or SettingsError."""
        return cls.from_bytes(Path(path).read_bytes())

    def close(self) -> None:
        self._sampler.close()


def warm_up() -> None:
    """Pays the costs of first use in advance, so that an idle process starts a run at once."""
    with closing(Trainer(Config(n_steps=8, n_epochs=1))) as trainer:
        trainer.update()


def _create_rng(seed: int, update_count: int) -> np.random.Generator:
    # With the update mixed in, a fork that takes its parent's seed does not repeat old noise. The
    # last word separates the stream from the first copy's, which `[seed, 0]` would equal.
    return np.random.default_rng([seed, update_count, 0, 1])


def _isolate_global_generators(config: Config) -> GlobalGenerators:
    """For code that may draw from them, such as constructors, outside the run's own streams."""
    return GlobalGenerators([config.seed, 0, 3])


def _select_reported_episodes(episodes: Episodes) -> Episodes:
    """Omits those of length 0. See `EpisodeEnd.episode_length`."""
    return Episodes(
        list(compress(episodes.returns, episodes.lengths)), list(filter(None, episodes.lengths))
    )


def _count_gradient_steps(settings: Config, sample_count: int) -> int:
    """An upper bound: `target_kl` may end the update earlier."""
    if settings.objective not in MULTI_EPOCH_OBJECTIVES:
        return 1
    return settings.n_epochs * -(-sample_count // settings.batch_size)


def _compute_advantages(rollout: Rollout, settings: Config) -> np.ndarray:
    return estimate_advantages(
        settings.estimator,
        rewards=torch.tensor(rollout.rewards),
        values=torch.tensor(rollout.values, dtype=torch.float64),
        next_values=torch.tensor(rollout.next_values, dtype=torch.float64),
        terminated=torch.tensor(rollout.terminated),
        ends=torch.tensor(rollout.ends),
        gamma=settings.gamma,
        gae_lambda=settings.gae_lambda,
    ).numpy()


def _copy_tensors(source: Mapping[str, Any], destination: Mapping[str, torch.Tensor]) -> None:
    for name, tensor in destination.items():
        if tensor.shape != source[name].shape:
            message = "has different spaces than when this checkpoint was saved."
            raise SettingsError(Problem("env", message))
        tensor.copy_(torch.as_tensor(source[name]))
