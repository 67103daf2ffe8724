"""Every setting, declared once. Names, meanings and defaults are those of Stable-Baselines3."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    JsonValue,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from ppo_core.errors import Problem, SettingsError
from ppo_core.spec.foreign_names import suggest_setting
from ppo_core.spec.schedules import LinearSchedule
from ppo_core.spec.setting import Setting

Estimator = Literal["trajectory", "reward_to_go", "baseline", "gae"]
Objective = Literal["log_prob", "unclipped", "kl_penalty", "clipped"]
Activation = Literal["tanh", "relu", "leaky_relu", "elu", "gelu"]
Policy = Literal[
    "MlpPolicy",
    "CnnPolicy",
    "MultiInputPolicy",
    "MlpLstmPolicy",
    "CnnLstmPolicy",
    "MultiInputLstmPolicy",
]
MaskMode = Literal["auto", "true", "false"]
Schedulable = Annotated[
    float | str,
    AfterValidator(lambda value: LinearSchedule(value) if isinstance(value, str) else value),
    PlainSerializer(lambda value: str(value) if isinstance(value, str) else value, float | str),
]
"""A number or a LinearSchedule."""

LSTM_POLICIES = tuple(name for name in get_args(Policy) if "Lstm" in name)
CRITIC_ESTIMATORS = ("baseline", "gae")
MULTI_EPOCH_OBJECTIVES = ("unclipped", "kl_penalty", "clipped")
MAX_ROLLOUT_STEPS = 2**20
MAX_SAMPLE_EVALUATIONS = 2**25


# fmt: off
class Config(BaseModel):
    """The settings that a run starts with."""

    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)

    env: Annotated[str, Setting(
        "Environment", "The id of a registered Gymnasium environment.",
        "environment", "Task")] = "CartPole-v1"
    env_kwargs: Annotated[dict[str, JsonValue], Setting(
        "Environment arguments", "Keyword arguments for the environment's constructor.",
        "keywords", "Task")] = {}
    env_wrapper: Annotated[list[str], Setting(
        "Wrappers", "Built-in or registered wrappers, innermost first, such as AtariWrapper.",
        "wrappers", "Task")] = []
    frame_stack: Annotated[int, Setting(
        "Frame stack", "The number of consecutive observations that the policy sees at once.",
        "integer", "Task", low=1, high=64)] = 1
    seed: Annotated[int, Setting(
        "Seed", "Fixes the initial weights, the sampled actions and the environments' resets.",
        "integer", "Task", high=2**32 - 1)] = 0
    total_timesteps: Annotated[int, Setting(
        "Total timesteps", "Environment steps to train for. The last update may exceed it.",
        "integer", "Task", low=1, high=10**12)] = 100_000
    mask_actions: Annotated[MaskMode, Setting(
        "Mask actions", "auto uses action_masks(), if any; true also reads info['action_mask'].",
        "choice", "Task", choices=get_args(MaskMode))] = "auto"

    n_envs: Annotated[int, Setting(
        "Parallel environments", "Copies of the environment that are stepped together.",
        "integer", "Rollout", low=1, high=1024)] = 1
    n_steps: Annotated[int, Setting(
        "Steps per environment", "Steps that each copy takes for one update.",
        "integer", "Rollout", low=1, high=MAX_ROLLOUT_STEPS)] = 2048
    n_workers: Annotated[int, Setting(
        "Worker processes", "Processes that share the copies, one core each. Results depend on it.",
        "integer", "Rollout", low=1, high=256)] = 1
    normalize_observations: Annotated[bool, Setting(
        "Normalise observations", "Scales observations by their running mean and std.",
        "boolean", "Rollout")] = False
    normalize_rewards: Annotated[bool, Setting(
        "Normalise rewards", "Scales rewards for learning. Episode returns stay raw.",
        "boolean", "Rollout")] = False

    clip_range: Annotated[Schedulable, Setting(
        "Clip range", "How far a probability ratio may move from 1 before it is clipped.",
        "number", "Optimisation", low=1e-4, high=10, schedulable=True, retunable=True,
        slider=(0.01, 0.6), log_scale=True, objectives=("clipped",))] = 0.2
    learning_rate: Annotated[Schedulable, Setting(
        "Learning rate", "The size of Adam's steps.",
        "number", "Optimisation", high=1, schedulable=True, retunable=True,
        slider=(1e-6, 1e-2), log_scale=True)] = 3e-4
    ent_coef: Annotated[float, Setting(
        "Entropy coefficient", "The weight of the entropy bonus, which sustains exploration.",
        "number", "Optimisation", high=10, retunable=True, slider=(0, 0.1))] = 0.0
    n_epochs: Annotated[int, Setting(
        "Epochs", "Passes over each rollout. More passes move the policy further.",
        "integer", "Optimisation", low=1, high=200, retunable=True, slider=(1, 40),
        objectives=MULTI_EPOCH_OBJECTIVES)] = 10
    batch_size: Annotated[int, Setting(
        "Minibatch size", "Samples in one gradient step. Smaller means more, noisier steps.",
        "integer", "Optimisation", low=1, high=MAX_ROLLOUT_STEPS, retunable=True,
        slider=(8, 4096), log_scale=True, objectives=MULTI_EPOCH_OBJECTIVES)] = 64
    gamma: Annotated[float, Setting(
        "Discount factor", "The weight of a reward that comes one step later.",
        "number", "Optimisation", retunable=True, slider=(0.8, 1))] = 0.99
    gae_lambda: Annotated[float, Setting(
        "GAE lambda", "Trades the critic's bias (near 0) against variance (near 1).",
        "number", "Optimisation", retunable=True, slider=(0, 1), estimators=("gae",))] = 0.95
    vf_coef: Annotated[float, Setting(
        "Value loss coefficient", "The weight of the value loss in the total loss.",
        "number", "Optimisation", high=100, retunable=True, slider=(0, 2),
        estimators=CRITIC_ESTIMATORS)] = 0.5
    max_grad_norm: Annotated[float, Setting(
        "Max grad norm", "A gradient with a larger norm is scaled down to it.",
        "number", "Optimisation", low=1e-6, high=10**9, retunable=True, slider=(0.05, 20),
        log_scale=True)] = 0.5
    target_kl: Annotated[float | None, Setting(
        "Target KL", "Ends an update early when a minibatch's KL exceeds 1.5 times this.",
        "number", "Optimisation", low=1e-8, high=100, optional=True, retunable=True,
        slider=(1e-3, 0.3), log_scale=True, objectives=MULTI_EPOCH_OBJECTIVES)] = None
    clip_range_vf: Annotated[Schedulable | None, Setting(
        "Value clip range", "How far the critic's prediction may move in one update.",
        "number", "Optimisation", low=1e-4, high=10**6, optional=True, schedulable=True,
        retunable=True, slider=(0.01, 100), log_scale=True, estimators=CRITIC_ESTIMATORS)] = None
    normalize_advantage: Annotated[bool, Setting(
        "Normalise advantages", "Gives each minibatch's advantages mean 0 and std 1.",
        "boolean", "Optimisation")] = True

    estimator: Annotated[Estimator, Setting(
        "Estimator", "The advantage estimator, from the episode's return to GAE.",
        "choice", "Method", choices=get_args(Estimator))] = "gae"
    objective: Annotated[Objective, Setting(
        "Objective", "The policy objective, from one gradient step to PPO's clipped epochs.",
        "choice", "Method", choices=get_args(Objective))] = "clipped"
    kl_coef: Annotated[float, Setting(
        "KL coefficient", "Beta: the weight of the KL from the policy that collected the data.",
        "number", "Method", high=1000, retunable=True, slider=(0.01, 100), log_scale=True,
        objectives=("kl_penalty",))] = 1.0
    kl_target: Annotated[float | None, Setting(
        "KL penalty target", "When set, beta doubles or halves after each update to hold this KL.",
        "number", "Method", low=1e-8, high=100, optional=True, retunable=True,
        slider=(1e-3, 0.3), log_scale=True, objectives=("kl_penalty",))] = None

    policy: Annotated[Policy, Setting(
        "Policy", "Cnn takes an image, MultiInput has a CNN for each image, Lstm adds memory.",
        "choice", "Network", choices=get_args(Policy))] = "MlpPolicy"
    net_arch: Annotated[list[int] | dict[Literal["pi", "vf"], list[int]], Setting(
        "Hidden layers", "Layer sizes of the actor and of the critic, after any CNN.",
        "layers", "Network", low=1, high=4096)] = [64, 64]
    activation_fn: Annotated[Activation, Setting(
        "Activation", "The activation function between layers.",
        "choice", "Network", choices=get_args(Activation))] = "tanh"
    log_std_init: Annotated[float, Setting(
        "Initial log std", "The initial log standard deviation of continuous actions.",
        "number", "Network", low=-20, high=5)] = 0.0
    ortho_init: Annotated[bool, Setting(
        "Orthogonal init", "Starts from orthogonal weights and a nearly uniform policy.",
        "boolean", "Network")] = True
    features_extractor: Annotated[str | None, Setting(
        "Features extractor", "A name given to register_features_extractor. It replaces any CNN.",
        "name", "Network", optional=True)] = None
    lstm_hidden_size: Annotated[int, Setting(
        "LSTM size", "The hidden size of the actor's and the critic's LSTM, in an Lstm policy.",
        "integer", "Network", low=1, high=1024, requires=("policy", LSTM_POLICIES))] = 256
    use_sde: Annotated[bool, Setting(
        "gSDE", "Explores continuous actions with smooth, state-dependent noise.",
        "boolean", "Network")] = False
    sde_sample_freq: Annotated[int, Setting(
        "gSDE interval", "Steps between draws of gSDE's noise; -1 draws once for each rollout.",
        "integer", "Network", low=-1, high=MAX_ROLLOUT_STEPS,
        requires=("use_sde", ("true",)))] = -1
    threads: Annotated[int, Setting(
        "Threads", "CPU threads for the networks. Results depend on it; it helps wide networks.",
        "integer", "Network", low=1, high=64)] = 1
    device: Annotated[str, Setting(
        "Device", "Where the networks run. auto is the CPU. Results depend on it.",
        "device", "Network")] = "auto"

    eval_freq: Annotated[int | None, Setting(
        "Evaluation interval", "Timesteps between evaluations of the deterministic policy.",
        "integer", "Evaluation", low=1, high=10**12, optional=True)] = None
    n_eval_episodes: Annotated[int, Setting(
        "Evaluation episodes", "Episodes in each evaluation.",
        "integer", "Evaluation", low=1, high=1000)] = 5
    reward_threshold: Annotated[float | None, Setting(
        "Reward threshold", "Finishes the run once an evaluation's mean return reaches this.",
        "number", "Evaluation", low=-(10**12), high=10**12, optional=True)] = None
    max_no_improvement_evals: Annotated[int | None, Setting(
        "Max evaluations without gain", "Finishes the run after more than this many in a row.",
        "integer", "Evaluation", high=10**6, optional=True)] = None
    # fmt: on

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Like the constructor, but raises a SettingsError, which lists each field's problem."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise SettingsError(*extract_problems(error)) from None

    @model_validator(mode="before")
    @classmethod
    def _parse_fields(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        parsed = parse_values(values)
        # As in Stable-Baselines3, the heads of a CnnPolicy are linear by default.
        return {"net_arch": []} | parsed if parsed.get("policy", "").startswith("Cnn") else parsed

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.n_workers > self.n_envs:
            message = f"must be at most n_envs, which is {self.n_envs}; got {self.n_workers}."
            raise SettingsError(Problem("n_workers", message))
        step_count = self.rollout_steps
        if step_count > MAX_ROLLOUT_STEPS:
            message = f"times n_envs must be at most {MAX_ROLLOUT_STEPS}; got {self.rollout_steps}."
            raise SettingsError(Problem("n_steps", message))
        if self.rollout_steps * self.n_epochs > MAX_SAMPLE_EVALUATIONS:
            max_epochs = MAX_SAMPLE_EVALUATIONS // self.rollout_steps
            message = f"must be at most {max_epochs} for a rollout of {step_count} steps."
            raise SettingsError(Problem("n_epochs", message))
        return self

    @model_validator(mode="after")
    def _check_early_stopping(self) -> Self:
        for name in ("reward_threshold", "max_no_improvement_evals"):
            if getattr(self, name) is not None and self.eval_freq is None:
                raise SettingsError(Problem(name, "needs evaluations. Set eval_freq too."))
        return self

    @property
    def rollout_steps(self) -> int:
        """Steps in one update; a minimum, for an estimator that needs whole episodes."""
        return self.n_envs * self.n_steps

    @property
    def has_critic(self) -> bool:
        return self.estimator in CRITIC_ESTIMATORS

    @property
    def is_recurrent(self) -> bool:
        return self.policy in LSTM_POLICIES

    @property
    def needs_whole_episodes(self) -> bool:
        return self.estimator != "gae"

    def get_hidden_sizes(self, head: Literal["pi", "vf"]) -> list[int]:
        return self.net_arch[head] if isinstance(self.net_arch, dict) else self.net_arch

    def matches_method(self, estimators: tuple[str, ...], objectives: tuple[str, ...]) -> bool:
        """Whether the method is among `estimators` and `objectives`; empty means all."""
        return (not estimators or self.estimator in estimators) and (
            not objectives or self.objective in objectives
        )


SETTINGS: dict[str, Setting] = {
    name: field.metadata[-1] for name, field in Config.model_fields.items()
}
RETUNABLE_SETTINGS = tuple(name for name, setting in SETTINGS.items() if setting.retunable)


def parse_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `values` in canonical form. Raises a SettingsError that lists every problem."""
    parsed, problems = {}, []
    for name, value in values.items():
        if name not in SETTINGS:
            hint = suggest_setting(str(name), SETTINGS)
            problems.append(Problem(str(name)[:100], f"is not a setting.{hint}"))
            continue
        try:
            parsed[name] = SETTINGS[name].parse(value)
        except ValueError as error:
            problems.append(Problem(name, str(error)))
    if problems:
        raise SettingsError(*problems)
    return parsed


def extract_problems(error: ValidationError) -> list[Problem]:
    problems: list[Problem] = []
    for detail in error.errors():
        cause = detail.get("ctx", {}).get("error")
        if isinstance(cause, SettingsError):
            problems += cause.problems
        else:
            problems.append(Problem(str(detail["loc"][0]), detail["msg"]))
    return problems
