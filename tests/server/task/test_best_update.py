"""Evaluation during training: the best update, its checkpoint, and early stopping."""

from contextlib import closing

import pytest

from ppo_core.spec.config import Config
from ppo_server.client import RefusedError
from ppo_server.storage.checkpoint_repository import MAX_CHECKPOINTS, Checkpoint
from ppo_server.storage.store import Store
from ppo_server.storage.stored_run import StoredRun
from tests.support.reference import compute_reference_fingerprints

EVALUATED = {"eval_freq": 32, "n_eval_episodes": 2, "learning_rate": 0.03}
# Lever's evaluation is 0, 1 or 2, so it soon stops improving.
EARLY_STOPPED = {"env": "Lever-v0", "eval_freq": 320, "max_no_improvement_evals": 1}


def get_eval_returns(api, run_id):
    return {
        record["update"]: record["scalars"]["eval_return"]
        for record in api.get_records(run_id)
        if "eval_return" in record["scalars"]
    }


def find_best_update(eval_returns, updates):
    return max(updates, key=eval_returns.get)


def test_best_selects_the_policy_with_the_highest_evaluation(scope, api):
    run = scope.run(api.train_run(20, **EVALUATED))
    returns = get_eval_returns(api, run.id)
    best_update = find_best_update(returns, returns)
    assert run.state.best_update == best_update
    evaluation = run.evaluate(2, update="best")
    assert (evaluation.update, evaluation.mean) == (best_update, returns[best_update])
    best_policy, same_policy = (
        b"".join(scope.download("policy", run, update=update)) for update in ("best", best_update)
    )
    assert best_policy == same_policy
    assert run.fork("best", total_timesteps=1).state.forked_at == best_update


def test_an_evaluation_reports_progress_and_gives_the_same_result(scope, api):
    run, counts = scope.run(api.train_run(1)), []
    assert run.evaluate(3, on_progress=counts.append) == run.evaluate(3)
    assert counts[0] == 0


def test_best_needs_an_evaluation(scope, api):
    with pytest.raises(RefusedError, match="eval_freq is not set"):
        scope.run(api.train_run(1)).evaluate(update="best")


def test_a_fork_has_the_best_update_of_its_shared_history(scope, api):
    parent = scope.run(api.train_run(20, **EVALUATED))
    returns, at = get_eval_returns(api, parent.id), parent.state.best_update - 1
    fork = parent.fork(at, total_timesteps=1).wait()
    parent.delete()
    assert fork.state.best_update == find_best_update(returns, range(1, at + 1))
    assert fork.evaluate(2, update="best").mean == returns[fork.state.best_update]


def test_an_environment_retune_restarts_the_search_for_the_best(api):
    journal = [{"from_update": 4, "changes": {"env_kwargs": {"max_episode_steps": 3}}}]
    run_id = api.train_run(6, journal=journal, **EVALUATED)
    returns = get_eval_returns(api, run_id)
    assert returns[1] > returns[4]
    assert api.get_run(run_id)["best_update"] == 4


def test_thinning_keeps_the_best_checkpoints_and_the_fork_point(tmp_path):
    with closing(Store(tmp_path / "store")) as store:
        parent = store.runs.add(StoredRun(config=Config(), best_update=8))
        store.runs.add(StoredRun(config=Config(), parent_id=parent.id, forked_at=6, best_update=5))
        for update in range(1, 2 * MAX_CHECKPOINTS):
            # The early ones are the closest together, so they are dropped first.
            store.checkpoints.add(parent.id, Checkpoint(update, update**2, b"x"))
        retained = {store.checkpoints.find_nearest(parent.id, at).update for at in range(1, 12)}
    assert retained == {1, 5, 6, 8}


def test_an_early_stop_is_exact_and_can_be_extended_forked_and_reproduced(scope, api, tmp_path):
    run = scope.run(api.start_run(**EARLY_STOPPED)).wait()
    stop_update = run.state.update
    assert (run.state.status, stop_update) == ("finished", run.state.best_update + 20)
    assert "max_no_improvement_evals is 1" in run.state.stop_reason
    assert "resume" not in run.state.allowed_commands

    control = run.fork(stop_update - 3).wait()
    assert (control.state.update, control.state.stop_reason) == (stop_update, run.state.stop_reason)
    fork = run.fork(pace=100)
    api.wait_for_run(fork.id, update=stop_update + 1)

    run.extend(5 * 32).wait()
    assert (run.state.update, run.state.stop_reason) == (stop_update + 5, None)
    assert api.get_fingerprints(run.id) == compute_reference_fingerprints(api.get_run(run.id))
    copy = scope.start(file=scope.export("recipe", run, to=tmp_path)[0]).wait()
    assert api.get_fingerprints(copy.id) == api.get_fingerprints(run.id)


@pytest.mark.slow
def test_the_best_policy_of_an_inexact_run_survives_a_kill(private_server):
    server = private_server()
    run_id = server.api.start_run(env="NoisyWalk-v0", **EVALUATED)
    stopped_id = server.api.wait_for_run(server.api.start_run(**EARLY_STOPPED), "finished")["id"]
    server.api.wait_for_run(run_id, update=30)
    server.kill()
    api = server.start().api
    returns = get_eval_returns(api, run_id)
    best_update = find_best_update(returns, returns)
    assert api.get_run(run_id)["best_update"] == best_update
    assert api.send_command(run_id, "evaluate", update="best")["update"] == best_update
    assert api.get_run(stopped_id)["stop_reason"]
