import json
from collections import OrderedDict

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ppo_core import Config, SettingsError
from ppo_core.spec.config import SETTINGS
from ppo_core.spec.journal import JournalEntry
from ppo_server.cli.assignments import parse_set_options
from ppo_server.importers import rl_zoo
from ppo_server.importers.settings_file import read_settings
from ppo_server.importers.settings_sources import merge_sources

CLEAN = {"env": "CartPole-v1", "total_timesteps": 100_000, "learning_rate": 0.0003}
PLAIN = "env: CartPole-v1\ntotal_timesteps: 100000\nlearning_rate: 0.0003\n"
KEYED = """
default:
  n_timesteps: !!float 7e3
  policy: 'MlpPolicy'
atari:
  policy: 'CnnPolicy'
Rover-v2: &shared
  normalize: true
  n_timesteps: !!float 3e4
  learning_rate: lin_2e-3
  policy_kwargs: "dict(log_std_init=-1.5,
                       activation_fn=nn.LeakyReLU, ortho_init=False,
                       net_arch=dict(pi=[32], vf=[16, 8]))"
Crawler-v0:
  <<: *shared
  learning_rate: 5e-4
  normalize: "{'norm_obs': False}"
Wobbler-v0:
  <<: *shared
  use_sde: True
  frame_stack: 3
  env_wrapper: [some.module.Wrapper]
"""
ROVER = {
    "normalize_observations": True,
    "normalize_rewards": True,
    "total_timesteps": 30_000,
    "learning_rate": "lin_0.002",
    "log_std_init": -1.5,
    "activation_fn": "leaky_relu",
    "ortho_init": False,
    "net_arch": {"pi": [32], "vf": [16, 8]},
}


def get_problems(source, env=None):
    with pytest.raises(SettingsError) as error:
        read_settings(source, env)
    return {problem.field: problem.message for problem in error.value.problems}


@pytest.mark.parametrize(
    "source",
    [
        PLAIN,
        "\ufeff" + PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("0.0003", "3e-4").replace("100000", "1e5"),
        PLAIN.replace("100000", "100_000"),
        PLAIN.replace("100000", "0100000"),
        PLAIN.replace(": ", " :   ").replace("\n", "  \n"),
        f"---\n{PLAIN}---\n",
        json.dumps(CLEAN, separators=(",", ":")),
        json.dumps(CLEAN, indent="\t"),
        json.dumps({f" {key} ": f" {value} " for key, value in CLEAN.items()}),
        json.dumps({"settings": CLEAN}),
        yaml.dump(OrderedDict(CLEAN)),
    ],
)
def test_settings_as_people_save_them_read_as_clean_ones(source):
    assert read_settings(source).settings == CLEAN


@pytest.mark.parametrize(
    ("source", "field", "cause"),
    [
        ("gamma: 0,99", "gamma", "with a point"),
        ("total_timesteps: 100.000", "total_timesteps", "without a point"),
        ("n_steps: 1:30", "n_steps", "whole number"),
        ("gamma: .nan", "gamma", "from 0 to 1"),
        ("gama: 0.9", "gama", "Did you mean gamma?"),
        ("gamma: 0.9\nseed: 1\ngamma: 0.8", "file", "line 3: gamma is given twice"),
        ('{"gamma": 0.9, "gamma": 0.8}', "file", "gamma is given twice"),
        ("a: &a {seed: 1}\nb: {<<: *a, gamma: 1, gamma: 0}", "file", "gamma is given twice"),
        ("n_timesteps: 5\ntotal_timesteps: 6", "total_timesteps", "already set"),
        ('// tuned\n{"gamma": 0.9}', "file", "line 1 has a // comment"),
        ('{\n"name": "a//b",\n"gamma": 0.9 // tuned\n}', "file", "line 3 has a // comment"),
        ('{"seed": 1, /* tuned */ "gamma": 0.9}', "file", "line 1 has a /* comment"),
        ('{"name": "\\ud83d"}', "file", "invalid Unicode"),
        ("!!python/object/apply:collections.OrderedDict [[[a, 1], [a, 2]]]", "file", "distinct"),
        ("env_kwargs: {a: {b: ['0.5']}}", "env_kwargs", "'0.5' (in env_kwargs.a.b)"),
        ("settings: {seed: 1}\nremarks: x", "remarks", "not a key of a recipe"),
        ("settings: {seed: 1}\ngamma: 0.9", "gamma", "indented under settings"),
        ("gamma:0.9", "file", "space after the colon"),
        ("", "file", "must hold settings"),
        ("seed: 1\n---\nseed: 2", "file", "second document"),
        ("seed: 1\n  gamma: 2", "file", "line 2"),
        ("# café\nseed: 1".encode("cp1252"), "file", "UTF-8"),
        ("settings: {seed: 1}\njurnal: []", "jurnal", "Did you mean journal?"),
        ("journal: [{from_update: 0, changes: {}}]", "journal", "entry 1: from_update must"),
        ("journal: [{from_update: 2, changes: {n_envs: 2}}]", "journal", "n_envs cannot change"),
        ("journal: [{at: 2}]", "journal", "from_update and changes"),
    ],
)
def test_what_cannot_be_read_is_rejected_with_its_cause(source, field, cause):
    assert cause in get_problems(source)[field]


@pytest.mark.parametrize(
    ("source", "field"),
    [
        ("env: os:CartPole-v1", "env"),
        ("env_kwargs: {xml_file: /tmp/model.xml}", "env_kwargs"),
        ("env_kwargs: {files: [../model]}", "env_kwargs"),
        ("env_kwargs: {config: {vehicle: some.module.Car}}", "env_kwargs"),
        ("env_kwargs: {config: {../model: 1}}", "env_kwargs"),
        ("policy_kwargs: {activation_fn: !!python/name:os.getcwd ''}", "file"),
        ("seed: !!python/object/apply:builtins.int ['3']", "file"),
        ("policy_kwargs: dict(net_arch=[int('3')])", "policy_kwargs.net_arch"),
        ("policy_kwargs: dict(**dict(ortho_init=True))", "policy_kwargs"),
        ("normalize: print(1)", "normalize"),
        ("policy: some.module.Policy", "policy"),
        ("tensorboard_log: logs", "tensorboard_log"),
    ],
)
def test_a_file_cannot_run_code_or_name_a_path(source, field):
    assert list(get_problems(source)) == [field]


def test_limits():
    doubling = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    deepening = "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000))
    assert "with its aliases" in get_problems("a0: &a0 x\n" + doubling)["file"]
    assert "with its aliases" in get_problems(f"a: &a {'x' * 10**5}\nb: [{'*a, ' * 1000}]")["file"]
    assert "nested" in get_problems("a0: &a0 x\n" + deepening)["file"]
    assert "nested" in get_problems("[" * 100)["file"]
    assert "no whole anchor" in get_problems("a: &a [*a]")["file"]
    assert "larger than" in get_problems("#" * 2**21)["file"]
    assert "more keys" in get_problems("".join(f"k{n}: 1\n" for n in range(999)))["file"]
    assert "short expression" in get_problems(f"policy_kwargs: dict(a={'(' * 900}")["policy_kwargs"]


def test_env_kwargs_keep_their_types():
    text = "env_kwargs: {a: 1e-3, b: '12', c: 12, d: [true, null], e: 4x4, f: no}"
    keywords = read_settings(text).settings["env_kwargs"]
    expected = {"a": 0.001, "b": "12", "c": 12, "d": [True, None], "e": "4x4", "f": False}
    assert json.dumps(keywords) == json.dumps(expected)


def test_env_kwargs_may_hold_nested_mappings():
    expected = {"config": {"lanes_count": 3, "observation": {"type": "Kinematics"}}}
    text = "{lanes_count: 3, observation: {type: Kinematics}}"
    assert read_settings(f"env_kwargs: {{config: {text}}}").settings["env_kwargs"] == expected
    assert parse_set_options([f"env_kwargs.config={text}"])["env_kwargs"] == expected


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(), st.booleans())
def test_any_json_string_is_read_exactly(text, ensure_ascii):
    name = f"\N{ROCKET}{text}\N{ROCKET}"
    assert read_settings(json.dumps({"name": name}, ensure_ascii=ensure_ascii)).name == name


def test_the_config_that_rl_zoo_saves_beside_a_model_is_read():
    text = """!!python/object/apply:collections.OrderedDict
- - - n_timesteps
    - 30000.0
  - - policy
    - MlpPolicy
  - - policy_kwargs
    - activation_fn: !!python/name:torch.nn.modules.activation.ReLU ''
      net_arch: !!python/tuple [8, 4]
"""
    expected = {"total_timesteps": 30_000, "activation_fn": "relu", "net_arch": [8, 4]}
    assert read_settings(text, "Rover-v2").settings == expected | {"policy": "MlpPolicy"}


def test_the_device_and_the_policy_pass_through():
    assert read_settings("settings: {device: 'cuda:1'}").settings == {"device": "cuda:1"}
    assert read_settings("device: null").settings == {"device": "auto"}
    assert "auto, cpu, cuda or cuda:N" in get_problems("Rover-v2: {device: mps}")["device"]
    values = parse_set_options(["device=cuda", "policy=CnnPolicy"])
    expected = {"device": "cuda", "policy": "CnnPolicy"}
    assert merge_sources(None, None, None, values).settings == expected
    assert read_settings(KEYED, "ALE/Pong-v5").settings["policy"] == "CnnPolicy"


def test_an_absent_device_is_refused_before_the_run_exists(api):
    reply = api.post("/api/runs", json={"config": {"device": "cuda:99"}})
    assert reply.status_code == 422
    assert [problem["field"] for problem in reply.json()["problems"]] == ["device"]


def test_a_recipe_has_a_name_and_a_journal_in_order():
    recipe = read_settings(
        "name: 2024\nsettings: {seed: 3}\njournal:\n"
        "- {from_update: 9, changes: {target_kl: null, total_timesteps: 2e5}}\n"
        "- {from_update: 4, changes: {clip_range: 5e-2}}\n"
    )
    assert (recipe.name, recipe.settings) == ("2024", {"seed": 3})
    assert recipe.journal == [
        JournalEntry(from_update=4, changes={"clip_range": 0.05}),
        JournalEntry(from_update=9, changes={"target_kl": None, "total_timesteps": 200_000}),
    ]


def test_a_value_that_the_journal_overrides_is_pointed_out(tmp_path):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("journal: [{from_update: 1, changes: {gamma: 0.5}}]")
    assert merge_sources(None, None, recipe, {"seed": 1}).notes == []
    assert "changes gamma" in merge_sources(None, None, recipe, {"gamma": 0.9}).notes[0]


def test_zoo_entries_are_translated():
    assert read_settings(KEYED, "Rover-v2").settings == ROVER | {"env": "Rover-v2"}
    assert read_settings(KEYED, "Crawler-v0").settings == ROVER | {
        "env": "Crawler-v0",
        "learning_rate": 0.0005,
        "normalize_observations": False,
    }


def test_a_fallback_entry_is_announced():
    assert read_settings(KEYED, "Rover-v2").notes == []
    newer, unlisted = read_settings(KEYED, "Rover-v3"), read_settings(KEYED, "Other-v0")
    assert newer.settings == ROVER | {"env": "Rover-v3"}
    assert "its Rover-v2 entry" in newer.notes[0]
    assert unlisted.settings == {"env": "Other-v0", "total_timesteps": 7000, "policy": "MlpPolicy"}
    assert "its default entry" in unlisted.notes[0]


def test_a_keyed_file_needs_an_environment_unless_it_has_one_entry():
    assert "must be named" in get_problems(KEYED)["env"]
    assert read_settings("Rover-v2: {seed: 2}").settings == {"env": "Rover-v2", "seed": 2}
    assert "Did you mean Rover-v2?" in get_problems("Rover-v2: {seed: 2}", "Rovr-v2")["env"]


def test_unsupported_features_are_rejected_by_key():
    assert set(get_problems(KEYED, "Wobbler-v0")) == {"env_wrapper"}
    assert set(get_problems("normalize: dict(clip_obs=5)")) == {"normalize.clip_obs"}
    assert set(get_problems("policy_kwargs: dict(activation_fn=nn.Mish)")) == {"activation_fn"}
    assert set(get_problems("policy_kwargs: {optimizer_class: x}")) == {
        "policy_kwargs.optimizer_class"
    }


def test_keys_that_ask_for_default_behaviour_pass():
    text = "use_sde: false\nsde_sample_freq: 4\nframe_stack: 1\nnormalize: dict(clip_obs=10.0)\n"
    assert read_settings(text + "policy_kwargs: dict(net_arch=[dict(pi=[8])])").settings == {
        "use_sde": False,
        "sde_sample_freq": 4,
        "frame_stack": 1,
        "normalize_observations": True,
        "normalize_rewards": True,
        "net_arch": {"pi": [8], "vf": []},
    }


KEYS = st.sampled_from(
    [*SETTINGS, *rl_zoo.KEYS, "settings", "journal", "name", "from_update", "changes", "pi", "<<"]
)
WORDS = [*"[]{}(),:-'\"#|>?=\n\t ", "dict(", "nn.ReLU", "&a ", "*a", "!!float ", "lin_", "1e999"]
FRAGMENTS = st.lists(KEYS | st.sampled_from([*WORDS, ": ", "0.5", "3"]), max_size=12).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | FRAGMENTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
ENTRIES = st.dictionaries(KEYS, VALUES, max_size=3)
JOURNALS = st.lists(st.fixed_dictionaries({"from_update": VALUES | st.just(1), "changes": ENTRIES}))
DOCUMENTS = ENTRIES | st.fixed_dictionaries({"A-v0": ENTRIES}) | st.builds(dict, journal=JOURNALS)


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.binary(max_size=20) | FRAGMENTS | DOCUMENTS.map(yaml.safe_dump))
def test_any_input_gives_valid_settings_or_a_error(source):
    try:
        read = read_settings(source)
    except SettingsError as error:
        assert error.problems
    else:
        clean = Config.parse(read.settings).model_dump()
        assert read.settings == {key: clean[key] for key in read.settings}


def test_the_form_reads_a_file_through_the_api(api):
    reply = api.post("/api/settings/read", json={"text": KEYED, "env": "Rover-v2"})
    assert reply.json()["settings"] == ROVER | {"env": "Rover-v2"}
    error = api.post("/api/settings/read", json={"text": KEYED, "env": "Wobbler-v0"})
    assert error.status_code == 422
    assert "env_wrapper" in [problem["field"] for problem in error.json()["problems"]]


def test_an_entry_with_wrappers_and_an_lstm_is_translated():
    text = """
Racer-v0:
  env_wrapper:
    - rl_zoo3.wrappers.FrameSkip:
        skip: 2
    - gymnasium.wrappers.transform_observation.GrayscaleObservation:
        keep_dim: true
  frame_stack: 2
  policy: CnnLstmPolicy
  n_steps: 16
  policy_kwargs: "dict(lstm_hidden_size=32, enable_critic_lstm=True)"
"""
    assert read_settings(text).settings == {
        "env": "Racer-v0",
        "env_wrapper": ["FrameSkip(skip=2)", "GrayscaleObservation(keep_dim=True)"],
        "frame_stack": 2,
        "policy": "CnnLstmPolicy",
        "n_steps": 16,
        "batch_size": 128,
        "lstm_hidden_size": 32,
    }


def test_a_wrappers_argument_cannot_name_a_path(api):
    reply = api.post("/api/runs", json={"config": {"env_wrapper": "Recorder(path='a/b')"}})
    assert reply.status_code == 422
    assert "env_wrapper.path" in reply.json()["detail"]
