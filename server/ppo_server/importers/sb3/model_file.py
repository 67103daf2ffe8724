"""Reads the policy and the hyperparameters of a file from Stable-Baselines3's `model.save`.

Its `data` member is JSON. A value that JSON cannot hold is a pickle, which is ignored here, beside
the text of its attributes.
"""

import json
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ppo_core.errors import Problem, SettingsError
from ppo_core.spec.config import SETTINGS
from ppo_server.importers.sb3.state_dict import MAX_WEIGHT_BYTES, read_member, read_state_dict
from ppo_server.schemas.policy_upload import PolicyDescription, SpaceDescription

_MAX_JSON_BYTES = 2**26
_MASKABLE_MODULE = "sb3_contrib.common.maskable.policies"
_POLICY_MODULES = ("stable_baselines3.common.policies", _MASKABLE_MODULE)
_FLAT_EXTRACTORS = ("FlattenExtractor", "CombinedExtractor")
_ACTIVATIONS = {
    "Tanh": "tanh",
    "ReLU": "relu",
    "LeakyReLU": "leaky_relu",
    "ELU": "elu",
    "GELU": "gelu",
}
_HYPERPARAMETERS = (
    *("n_envs", "n_steps", "batch_size", "n_epochs", "learning_rate", "gamma", "gae_lambda"),
    *("clip_range", "clip_range_vf", "ent_coef", "vf_coef", "max_grad_norm", "target_kl"),
    "normalize_advantage",
)
_MLP_PARAMETER = re.compile(
    r"log_std|(action_net|value_net|mlp_extractor\.(policy|value)_net\.\d{1,3})\.(weight|bias)"
)

Arrays = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Sb3Model:
    description: PolicyDescription
    weights: bytes
    """safetensors with `actor.N.weight`, `actor.N.bias`, the same for `critic`, and `log_std`."""
    notes: list[str]
    """The hyperparameters that could not be read, and anything else that the user should know."""


def read_model(path: Path) -> Sb3Model:
    """Raises SettingsError if the file is unreadable, or its policy cannot be continued exactly."""
    try:
        with ZipFile(path) as archive:
            data = json.loads(read_member(archive, "data", _MAX_JSON_BYTES))
            if not isinstance(data, dict):
                raise ValueError("its member 'data' is not a JSON object")
            _check_policy_class(data)
            parameters = read_state_dict(read_member(archive, "policy.pth", MAX_WEIGHT_BYTES))
        notes = _check_normalization(path, data)
        weights, net_arch = _collect_layers(parameters)
        settings = _read_hyperparameters(data, notes) | _read_network(data, net_arch)
        description = PolicyDescription(
            name=path.name[-200:],
            settings=settings,
            observation_space=_describe_space(data, "observation_space"),
            action_space=_describe_space(data, "action_space"),
            scales_images=bool(_get_fields(data, "policy_kwargs").get("normalize_images", True)),
        )
    except FileNotFoundError:
        raise SettingsError(Problem("init_from", f"names {path}, which does not exist.")) from None
    except (BadZipFile, EOFError, RuntimeError, ValueError, zlib.error) as error:
        cause = "it is not a valid zip file" if isinstance(error, BadZipFile) else error
        message = f"cannot continue {path.name} as a Stable-Baselines3 model: {cause}."
        raise SettingsError(Problem("init_from", message)) from None
    return Sb3Model(description, safetensors.numpy.save(weights), notes)


def _get_fields(data: dict[str, Any], name: str) -> dict[str, Any]:
    return fields if isinstance(fields := data.get(name), dict) else {}


def _get_class_name(text: object, package: str) -> str:
    """Returns the name in a class's `repr`: without its module, if that is in `package`."""
    name = str(text).removeprefix("<class '").removesuffix("'>")[:200]
    return name.rpartition(".")[2] if name.startswith(f"{package}.") else name


def _check_policy_class(data: dict[str, Any]) -> None:
    module = str(_get_fields(data, "policy_class").get("__module__"))
    if module == "sb3_contrib.common.recurrent.policies":
        raise ValueError("its policy has an LSTM, and only MLP policies are supported")
    if module not in _POLICY_MODULES:
        raise ValueError(f"its policy class, from {module:.100}, is not one of PPO's own")
    if data.get("use_sde"):
        raise ValueError("it explores with gSDE (use_sde=True), whose weights are not read")
    extractor = _get_fields(data, "policy_kwargs").get("features_extractor_class")
    if extractor and (name := _get_class_name(extractor, "stable_baselines3")) not in (
        _FLAT_EXTRACTORS
    ):
        raise ValueError(f"it has the features extractor {name}, and only MLPs are supported")


def _check_normalization(path: Path, data: dict[str, Any]) -> list[str]:
    """SB3 sets `_last_original_obs` when it starts to learn under VecNormalize, and only then."""
    neighbors = [*path.parent.glob("*.pkl"), *(path.parent / path.stem).glob("*.pkl")]
    statistics = [each.name for each in neighbors if re.search("vec_?norm", each.name.lower())]
    if data.get("_last_original_obs") or (statistics and not data.get("_last_obs")):
        location = f" ({statistics[0]})" if statistics else ""
        raise ValueError(
            f"it depends on VecNormalize, whose statistics are in a pickle{location}. PPO Scope "
            "loads no pickle, and without them the policy would act differently"
        )
    return [
        f"{name} is ignored: {path.name} was trained without VecNormalize."
        for name in statistics[:1]
    ]


def _collect_layers(parameters: Arrays) -> tuple[Arrays, dict[str, list[int]]]:
    """Returns the parameters under the names of `Sb3Model.weights`, and the hidden sizes."""
    for name, array in parameters.items():
        if ".cnn." in name:
            raise ValueError("its policy has a CNN, and only MLP policies are supported")
        if not _MLP_PARAMETER.fullmatch(name):
            raise ValueError(f"its parameter {name!r:.100} is not part of a plain MLP policy")
        if not np.isfinite(array).all():
            raise ValueError(f"its parameter {name!r} is not finite")
    remaining, weights, net_arch = dict(parameters), {}, {}
    heads = ("actor", "pi", "policy_net", "action_net"), ("critic", "vf", "value_net", "value_net")
    for network, key, hidden, output in heads:
        hidden_count = sum(f".{hidden}." in name for name in parameters) // 2
        layers = [*(f"mlp_extractor.{hidden}.{2 * n}" for n in range(hidden_count)), output]
        for index, layer in enumerate(layers):
            for part, dimensions in (("weight", 2), ("bias", 1)):
                if np.ndim(remaining.get(f"{layer}.{part}", 0)) != dimensions:
                    raise ValueError(f"its parameter '{layer}.{part}' is absent or misshapen")
                weights[f"{network}.{index}.{part}"] = remaining.pop(f"{layer}.{part}")
        net_arch[key] = [len(weights[f"{network}.{n}.bias"]) for n in range(hidden_count)]
    return weights | remaining, net_arch


def _read_network(data: dict[str, Any], net_arch: dict[str, list[int]]) -> dict[str, Any]:
    activation = _get_fields(data, "policy_kwargs").get("activation_fn", "Tanh")
    if (name := _get_class_name(activation, "torch.nn")) not in _ACTIVATIONS:
        raise ValueError(f"its activation_fn is {name}, not one of {', '.join(_ACTIVATIONS)}")
    is_dict = _describe_space(data, "observation_space").kind == "Dict"
    is_maskable = data["policy_class"]["__module__"] == _MASKABLE_MODULE
    return {
        "policy": "MultiInputPolicy" if is_dict else "MlpPolicy",
        "net_arch": net_arch["pi"] if net_arch["pi"] == net_arch["vf"] else net_arch,
        "activation_fn": _ACTIVATIONS[name],
        "normalize_observations": False,
        "mask_actions": "true" if is_maskable else "false",
    }


def _read_hyperparameters(data: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    settings = {}
    for name in (name for name in _HYPERPARAMETERS if name in data):
        value = data[name]
        # SB3 wraps a constant clip range in a schedule. Older releases used a closure.
        text = str(_get_fields(data, name).get("value_schedule"))
        if constant := re.fullmatch(r"ConstantSchedule\(val=([-+.\de]+)\)", text):
            value = constant[1]
        if isinstance(value, dict):
            notes.append(f"The model's {name} is pickled, so it is not read. Set it to match.")
            continue
        try:
            settings[name] = SETTINGS[name].parse(value)
        except ValueError as error:
            notes.append(f"The model's {name} is not used: it {error}")
    return settings


def _describe_space(data: dict[str, Any], name: str) -> SpaceDescription:
    fields = _get_fields(data, name)
    sizes = fields.get("n") if "Discrete'" in str(fields.get(":type:")) else None
    counts = re.findall(r"\d{1,9}", str(fields.get("nvec", sizes) or ""))
    keys = re.findall(r"'([^']*)'[:,] (?:Box|Discrete|Multi)", str(fields.get("spaces")))
    return SpaceDescription(
        kind=str(fields.get(":type:")).removesuffix("'>").rpartition(".")[2][:50],
        shape=shape if isinstance(shape := fields.get("_shape"), list) else None,
        # numpy abbreviates a long array's text.
        category_counts=[] if "..." in str(fields.get("nvec")) else list(map(int, counts)),
        keys=keys,
    )
