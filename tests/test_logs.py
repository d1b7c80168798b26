"""What a run records: its log, checkpoints in pulls, and metrics."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import keys
from scipy import stats

import jbandits as jb

KEY = jax.random.key(3)
COINS = jb.envs.Bernoulli([0.3, 0.5, 0.6])
SMOOTH = jb.envs.ClippedGaussian([0.3, 0.5, 0.6], 0.2)
SWITCH = jb.envs.Piecewise([COINS, jb.envs.Bernoulli([1.0, 0.0, 0.0])], changes=[100])
SIZES = [2, 40, 0, 158, 300]


class Quitter(jb.Uniform):
    def done(self, state):
        return state.means[2] * state.observed[2] >= 20


def prior(key):
    return jb.envs.Bernoulli(jax.random.uniform(key, (3,)))


slow, exhaustive = pytest.mark.slow, pytest.mark.exhaustive


@pytest.mark.parametrize(
    ("agent", "env", "sizes", "delay"),
    [
        (jb.UCB(3), SMOOTH, SIZES, 1),
        pytest.param(Quitter(3), COINS, jb.schedules.adaptive(500), 0, marks=slow),
        pytest.param(Quitter(3), SMOOTH, [10] * 50, 2, marks=slow),
        pytest.param(jb.BIMED(3), SMOOTH, [1] * 500, 0, marks=exhaustive),
        pytest.param(jb.BIMED(3), SWITCH, SIZES, 1, marks=exhaustive),
        pytest.param(jb.recommended(3), COINS, [10] * 50, 0, marks=slow),
        pytest.param(jb.Thompson(3), SMOOTH, jb.schedules.adaptive(500), 1, marks=exhaustive),
        pytest.param(jb.BaSE(3, [50, 150, 300]), COINS, [50, 150, 300], 0, marks=slow),
    ],
)
def test_the_log_is_that_of_the_run_played_without_it(agent, env, sizes, delay):
    options = {"delay": delay, "checkpoints": [7, 42, 100]}
    plain = jb.rollout(KEY, agent, env, sizes, **options)
    logged = jb.rollout(KEY, agent, env, sizes, log=True, **options)
    assert plain.log is None
    chex.assert_trees_all_equal(logged._replace(log=None), plain)

    frame = logged.log.to_frame()
    by_arm = frame.astype({"reward": float}).groupby("arm").reward
    np.testing.assert_array_equal(by_arm.size(), plain.pulls)
    np.testing.assert_array_equal(by_arm.count(), plain.state.observed)
    np.testing.assert_allclose(by_arm.mean(), plain.state.means, 1e-6)
    assert frame.batch.is_monotonic_increasing and frame.batch.nunique() == plain.num_batches
    assert frame.reward.isna().is_monotonic_increasing
    assert (logged.log.arms[len(frame) :] == -1).all() and len(logged.log.arms) == 500


@slow
def test_a_resumed_log_goes_on_as_the_whole_one():
    def run(sizes, **resume):
        return jb.rollout(KEY, jb.Uniform(3), SMOOTH, sizes, delay=1, log=True, **resume)

    whole, first = run([40] * 4), run([40] * 2)
    rest = run([40] * 2, state=first.state, pending=first.pending)
    np.testing.assert_array_equal(rest.log.arms, whole.log.arms[80:])
    np.testing.assert_allclose(rest.log.rewards, whole.log.rewards[80:], 1e-6)


@pytest.mark.slow
def test_weighting_by_the_logged_chances_removes_the_bias_of_adaptive_data():
    def run(key):
        return jb.rollout(key, jb.Thompson(3), COINS, [4] * 5, log=True).log

    logs = jax.jit(jax.vmap(run))(keys(4000))
    np.testing.assert_allclose(logs.probabilities[:, 0], 1 / 3, 1e-3)
    frame = logs.to_frame()
    frame["weighted"] = frame.reward / frame.probability
    worst = frame[frame.arm == 0].groupby("run")
    assert stats.ttest_1samp(worst.weighted.sum() / 20, 0.3).pvalue > 0.01
    assert stats.ttest_1samp(worst.reward.mean(), 0.3).statistic < -5
    # Within a batch, the order tells nothing of the arm.
    assert stats.chisquare(np.bincount(logs.arms[:, 0])).pvalue > 0.01


@slow
def test_first_pulls_in_turn_are_logged_as_certain():
    log = jb.rollout(KEY, jb.Thompson(3), COINS, [1, 1, 2], log=True).log
    np.testing.assert_array_equal(log.probabilities[:2], np.eye(3)[:2])
    assert 0.5 < log.probabilities[2, 2] < 1 and log.probabilities[2].sum() == pytest.approx(1)


def test_next_batch_reads_the_log():
    trace = jb.rollout(KEY, jb.UCB(3), SMOOTH, SIZES, delay=1, checkpoints=[7, 42, 100], log=True)
    frame = trace.log.to_frame()
    assert frame.probability.isna().all()
    plan = jb.experiment.next_batch(frame, "arm", "reward", size=10, blank="pending")
    table = plan.table.sort_values("arm")
    np.testing.assert_allclose(table["mean"], trace.state.means, 1e-5)


@pytest.mark.parametrize("sizes", [SIZES, jb.schedules.adaptive(500)])
def test_listed_checkpoints_count_pulls_and_end_at_the_horizon(sizes):
    stubborn = jb.Oracle([1, 0, 0])
    result = jb.simulate(stubborn, COINS, sizes, 2, checkpoints=[0, 1, 1, 42, 50, 60])
    assert result.times.tolist() == [0, 1, 42, 50, 60, 500]
    np.testing.assert_allclose(result.regret[0], 0.3 * result.times, 1e-5)
    np.testing.assert_array_equal(result.allocation[:, 0], result.times)
    if sizes is SIZES:
        assert result.batches.tolist() == [0, 1, 2, 4, 4, 5]


@slow
def test_a_checkpoint_inside_a_batch_has_its_share_of_the_batchs_regret():
    by_batch = jb.simulate(jb.UCB(3), SWITCH, SIZES, 5)
    spaced = jb.simulate(jb.UCB(3), SWITCH, SIZES, 5, checkpoints="log:6")
    assert spaced.times.tolist() == [1, 3, 12, 42, 144, 500]
    expected = [np.interp(spaced.times, [0, *by_batch.times], [0, *r]) for r in by_batch.regret]
    np.testing.assert_allclose(spaced.regret, expected, 1e-5)
    np.testing.assert_allclose(spaced.allocation.sum(axis=1), spaced.times)


@slow
def test_traced_sizes_take_listed_checkpoints():
    def run(sizes):
        return jb.rollout(KEY, jb.Uniform(3), COINS, sizes, checkpoints=[7, 500]).regret

    np.testing.assert_allclose(jax.jit(run)(jnp.array(SIZES)), run(SIZES), 1e-6)
    with pytest.raises(Exception, match="last checkpoint must be their sum"):
        jax.jit(run)(jnp.array(SIZES) + 1).block_until_ready()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"checkpoints": [10, 501]}, "past the horizon 500"),
        ({"checkpoints": [10, 5]}, "must not fall"),
        ({"checkpoints": [1.5]}, "whole"),
        ({"checkpoints": [-1]}, "negative"),
        ({"checkpoints": []}, "at least one"),
        ({"checkpoints": "log:x"}, "'log:30'"),
        ({"log": "all"}, "log must be"),
        ({"log": True, "sizes": [10**9]}, "the limit is"),
    ],
)
def test_bad_requests_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        jb.rollout(KEY, jb.Uniform(3), COINS, **{"sizes": SIZES} | options)


@pytest.mark.exhaustive
def test_metrics_and_means_are_those_of_the_rebuilt_run():
    class Keyed(jb.Uniform):
        def initial_memory(self):
            return jax.random.key(1)

    metrics = {
        "error": lambda trace, env: trace.state.means - env.means,
        "curve": lambda trace: trace.regret,
        "text": lambda trace: len(f"{trace.regret[-1]:.1f}"),
        "plain": lambda trace, env: stats.entropy(np.asarray(trace.pulls)) + float(env.means[0]),
    }
    agent, seed = Keyed(3), 2**40 + 5
    result = jb.simulate(agent, prior, [10] * 5, 1100, seed, metrics=metrics)
    np.testing.assert_array_equal(result.metrics["curve"], result.regret)
    for run in (0, 1099):
        key, env = jb.catalogue.rebuild(prior, run, seed)
        trace = jb.rollout(key, agent, env, [10] * 5)
        np.testing.assert_array_equal(result.means[run], env.means)
        np.testing.assert_array_equal(result.regret[run], trace.regret)
        assert result.metrics["text"][run] == metrics["text"](trace)
        for name in ("error", "plain"):
            np.testing.assert_allclose(result.metrics[name][run], metrics[name](trace, env), 1e-6)


@slow
def test_metrics_can_read_each_runs_log():
    metrics = {
        "rewards": lambda trace: trace.log.rewards,
        "weighted": lambda trace: trace.log.to_frame().eval("reward / probability").sum(),
    }
    result = jb.simulate(jb.Uniform(3), prior, SIZES, 20, metrics=metrics, log=True)
    key, env = jb.catalogue.rebuild(prior, 19)
    trace = jb.rollout(key, jb.Uniform(3), env, SIZES, log=True)
    np.testing.assert_array_equal(result.regret[19], trace.regret)
    np.testing.assert_array_equal(result.metrics["rewards"][19], trace.log.rewards)
    np.testing.assert_allclose(result.metrics["weighted"][19], 3 * trace.log.rewards.sum(), 1e-5)


@pytest.mark.parametrize(
    ("metrics", "cause"),
    [
        ({"early": lambda trace: trace.log.rewards[0]}, "needs log=True"),
        ({"typo": lambda trace: trace.regert}, "'typo' fails on a trace.*regert"),
        ({"nothing": lambda trace: None}, "a number or an array"),
        ({"number": 3}, "names to functions"),
        ([len], "must be a dict"),
        ({"vast": lambda trace: jnp.zeros(10**7)}, "the limit is"),
    ],
)
def test_a_bad_metric_is_refused_before_any_run(metrics, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        jb.simulate(jb.Uniform(3), COINS, SIZES, metrics=metrics, progress=pytest.fail)
