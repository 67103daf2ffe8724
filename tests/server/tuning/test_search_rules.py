"""A search's space, sampler and pruner, without a server."""

import random
from statistics import median

import numpy as np
import optuna
import pytest

from ppo_core.errors import SettingsError
from ppo_server.schemas.searches import Choices, Range
from ppo_server.storage.stored_search import StoredTrial
from ppo_server.tuning.search import pruning
from ppo_server.tuning.search.sampling import compute_importances, sample_values
from ppo_server.tuning.search.space import parse_space


def create_range(low, high, log=False, integer=False):
    return Range(low=low, high=high, log=log, integer=integer)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("learning_rate", " LOG : 1e-5 : 1e-2 ", create_range(1e-5, 1e-2, log=True)),
        ("gae_lambda", "0:1", create_range(0, 1)),
        ("batch_size", "log:32:1e3", create_range(32, 1000, log=True, integer=True)),
        ("env_kwargs.size", "4:10", create_range(4, 10, integer=True)),
        ("env_kwargs.wind", "-1:0.5", create_range(-1, 0.5)),
        ("n_epochs", "4,10", Choices(values=[4, 10])),
        ("target_kl", "none, 0.01", Choices(values=[None, 0.01])),
        ("device", "cpu, cuda:0", Choices(values=["cpu", "cuda:0"])),
        ("net_arch", "[8], [16, 16]", Choices(values=[[8], [16, 16]])),
        ("env_kwargs.map", "{a: 1}, {a: 2}", Choices(values=[{"a": 1}, {"a": 2}])),
    ],
)
def test_ranges_and_choices_are_parsed(name, text, expected):
    assert parse_space({name: text}) == {name: expected}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("clip_range", "0.4:0.1", "LOW below HIGH"),
        ("ent_coef", "log:0:0.1", "positive LOW"),
        ("gamma", "0.9:1.5", "from 0 to 1"),
        ("gamma", "0,9:0,99", "decimals with a point"),
        ("gamma", "0.9:0.99:0.01", "log:LOW:HIGH"),
        ("gamma", "0.9", "got one value"),
        ("n_steps", "10,240 20,480", "comma within a number"),
        ("learning_rate", "lin_0.1:0.2", "numbers as bounds"),
        ("learningrate", "0.1:0.2", "learning_rate"),
        ("env_kwargs.wind", "0:1", "0.0:1.0"),
        ("env_kwargs.wind", "0:nan", "must be a number"),
        ("total_timesteps", "10:20", "one budget"),
    ],
)
def test_an_invalid_dimension_is_refused_under_its_name(name, text, message):
    with pytest.raises(SettingsError, match=message) as error:
        parse_space({name: text})
    assert error.value.problems[0].field == name


@pytest.mark.parametrize(("sign", "direction"), [(1, "maximize"), (-1, "minimize")])
def test_pruning_agrees_with_optunas_successive_halving(sign, direction):
    generator, trials = random.Random(0), []
    pruner = optuna.pruners.SuccessiveHalvingPruner(1, pruning.REDUCTION_FACTOR)
    study = optuna.create_study(direction=direction, pruner=pruner)
    for _ in range(100):
        reference = study.ask()
        trials.append(trial := StoredTrial({}))
        for rung_index in range(len(pruning.RUNG_FRACTIONS)):
            trial.rung_scores.append(generator.randrange(8))  # Few values, so that there are ties.
            reference.report(trial.rung_scores[-1], pruning.REDUCTION_FACTOR**rung_index)
            is_pruned = pruning.should_prune(trial, trials, sign)
            assert is_pruned == reference.should_prune()
            if is_pruned:
                break
    assert {len(trial.rung_scores) for trial in trials} == {1, 2, 3}


def test_a_rung_score_ignores_later_updates_and_absent_values():
    steps = np.arange(10.0, 101, 10)
    assert pruning.compute_rung_score(steps, steps, 55) == 50
    sparse = np.where(steps == 20, 7, np.nan)
    assert pruning.compute_rung_score(steps, sparse, 55) == 7
    assert pruning.compute_rung_score(steps, sparse, 10) is None
    unscored = StoredTrial({}, rung_scores=[None])
    assert not pruning.should_prune(unscored, [StoredTrial({}, rung_scores=[1]), unscored], 1)


def test_candidates_are_distinct_and_ranked_by_progress_before_score():
    trials = [
        StoredTrial({"a": 0}, status="pruned", rung_scores=[99]),
        StoredTrial({"a": 1}, status="complete", score=5),
        StoredTrial({"a": 1}, status="complete", score=4),
        StoredTrial({"a": 2}, status="diverged"),
        StoredTrial({"a": 3}, status="pruned", rung_scores=[1, 1]),
        StoredTrial({"a": 4}, status="discarded", rung_scores=[100, 100]),
    ]
    assert list(pruning.rank_trials(trials, 1)) == [1, 2, 4, 0, 3]
    assert pruning.select_candidates(trials, 1) == [1, 4]
    assert pruning.select_candidates(trials, 1, {"a": 1}) == [4, 0]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("first_score", "expected"), [(3, [1, 2]), (9, [1, 0])])
def test_a_better_pruned_trial_replaces_a_weak_complete_candidate(sign, first_score, expected):
    outcomes = [([1, 2], first_score), ([5, 9], 10), ([4, 8], None), ([0], None)]
    trials = [
        StoredTrial(
            {"a": index},
            status="pruned" if score is None else "complete",
            rung_scores=[sign * value for value in rung_scores],
            score=score and sign * score,
        )
        for index, (rung_scores, score) in enumerate(outcomes)
    ]
    assert pruning.select_candidates(trials, sign) == expected


@pytest.mark.parametrize("sign", [1, -1])
def test_sampling_concentrates_near_the_optimum_and_finds_the_important_setting(sign):
    space = parse_space({"gamma": "0:1", "ent_coef": "log:1e-5:1", "net_arch": "[8], [16]"})
    trials = []
    for seed in range(40):
        [values] = sample_values(space, trials, sign, seed, 1)
        assert 1e-5 <= values["ent_coef"] <= 1
        score = -sign * abs(values["gamma"] - 0.8)
        trials.append(StoredTrial(values, status="complete", score=score))
    # The median distance of uniform samples is 0.3.
    assert median(abs(trial.score) for trial in trials[20:]) < 0.15
    importances = compute_importances(space, trials, sign)
    assert next(iter(importances)) == "gamma"
    assert sum(importances.values()) == pytest.approx(1)
    tied = [StoredTrial(trial.values, status="complete", score=1) for trial in trials]
    assert compute_importances(space, tied, sign) == {}
