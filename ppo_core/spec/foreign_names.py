"""What other PPO implementations call our settings."""

from collections.abc import Collection

from ppo_core.errors import format_suggestion

CLEANRL_SETTING_NAMES = {
    "clip_coef": "clip_range",
    "env_id": "env",
    "gym_id": "env",
    "minibatch_size": "batch_size",
    "norm_adv": "normalize_advantage",
    "num_envs": "n_envs",
    "num_steps": "n_steps",
    "update_epochs": "n_epochs",
}
"""By CleanRL's name. Its `batch_size` is the rollout's size, which `minibatch_size` replaces."""
_FOREIGN_NAMES = CLEANRL_SETTING_NAMES | {
    **dict.fromkeys(("clip", "clip_eps", "clip_param", "clip_ratio"), "clip_range"),
    **dict.fromkeys(("lam", "lambda"), "gae_lambda"),
    "desired_kl": "target_kl",
    "discount": "gamma",
    "entropy_coef": "ent_coef",
    "lr": "learning_rate",
    "value_loss_coef": "vf_coef",
}


def suggest_setting(name: str, known: Collection[str]) -> str:
    """Like `format_suggestion`, but another implementation's name outranks a similar spelling."""
    ours = _FOREIGN_NAMES.get(name.strip().lower().replace("-", "_"))
    return format_suggestion(ours if ours and ours in known else name, known)
