"""Runs whose agents size their batches or stop early."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import keys
from scipy import stats

import jbandits as jb

KEY = jax.random.key(0)
COINS = jb.envs.Bernoulli([0.4, 0.6])


class Race(jb.Agent):
    """Pull both arms alike until one is three successes ahead: the gambler's ruin."""

    def rule(self, key, state, size):
        return jb.rules.Fixed(jnp.array([size - size // 2, size // 2]))

    def choose_size(self, state, most):
        return 2

    def done(self, state):
        return abs(jnp.diff(state.means * state.observed)[0]) > 2.5

    def initial_memory(self):
        return 0

    def open_batch(self, key, state, size):
        return state.memory + 1


class Deciding(jb.Uniform):
    def decide(self, key, state, most):
        decision, state = super().decide(key, state, jnp.minimum(most, 10))
        return decision._replace(done=state.pulls.sum() >= 30), state


@pytest.mark.parametrize("sizes", [jb.schedules.adaptive(2000), [2] * 1000], ids=["own", "fixed"])
def test_a_race_has_the_gamblers_figures(sizes):
    result = jb.simulate(Race(2), COINS, sizes, runs=6000)
    ruin = 1 / (1 + (0.36 / 0.16) ** 3)
    assert result.stopped.all()
    assert stats.binomtest(int((result.best_arm == 0).sum()), 6000, ruin).pvalue > 1e-3
    assert stats.ttest_1samp(result.num_batches, 3 * (1 - 2 * ruin) / 0.2).pvalue > 1e-3
    np.testing.assert_allclose(result.simple_regret, 0.2 * (result.best_arm == 0), atol=1e-6)
    np.testing.assert_array_equal(result.pulls, np.stack([result.num_batches] * 2, axis=1))
    expected = 0.1 * np.minimum(result.times, 2 * result.num_batches[:, None])
    np.testing.assert_allclose(result.regret, expected, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 3])
def test_a_stopped_run_is_left_as_it_was_whatever_the_others_do(delay):
    def run(key):
        return jb.rollout(key, Race(2), COINS, jb.schedules.adaptive(40), delay=delay)

    traces = jax.jit(jax.vmap(jax.vmap(run)))(keys(400).reshape(2, 200))
    traces = jax.tree.map(lambda x: np.concatenate(x), traces)
    assert 0.5 < traces.stopped.mean() < 0.95
    np.testing.assert_array_equal(traces.stopped, traces.pulls.sum(axis=1) < 40)
    np.testing.assert_array_equal(traces.state.memory, traces.num_batches)
    np.testing.assert_array_equal(traces.pending.sum(axis=1), traces.pulls - traces.state.observed)
    for number in range(0, 400, 40):
        alone = run(keys(400)[number])
        jax.tree.map(
            lambda own, all, n=number: np.testing.assert_array_equal(own, all[n]), alone, traces
        )


@pytest.mark.slow
def test_runs_that_have_stopped_are_not_played():
    played = []

    class Counted(jb.Uniform):
        def done(self, state):  # one run in a hundred never stops
            jax.debug.callback(lambda pulls: played.append(1), state.pulls)
            return (state.pulls.sum() > 0) & (state.memory > 0.01)

        def initial_memory(self):
            return 0.0

        def open_batch(self, key, state, size):
            return jnp.where(state.pulls.sum() == 0, jax.random.uniform(key), state.memory)

    run = jax.vmap(lambda key: jb.rollout(key, Counted(2), COINS, [1] * 60).stopped)
    assert 0.97 < jax.jit(run)(keys(1000)).mean() < 1
    assert len(played) < 0.15 * 1000 * 60


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "agent", [jb.BaSE(2, [10, 90, 900]), jb.BABA(2, 1000)], ids=["BaSE", "BABA"]
)
def test_a_grid_agent_plays_its_grid_on_an_adaptive_schedule(agent):
    fixed = jb.simulate(agent, COINS, agent.sizes, runs=100)
    for horizon in (1000, 1500):
        own = jb.simulate(agent, COINS, jb.schedules.adaptive(horizon), runs=100)
        np.testing.assert_array_equal(own.pulls, fixed.pulls)
        np.testing.assert_array_equal(own.regret[:, -1], fixed.regret[:, -1])
        np.testing.assert_array_equal(
            own.allocation.sum(axis=1).round(6), np.minimum(own.times, 1000)
        )
        assert (own.num_batches == len(agent.sizes)).all() and own.batches[-1] == len(agent.sizes)
        assert (own.stopped == (horizon > 1000)).all()
    assert not fixed.stopped.any()
    assert (
        jb.simulate(agent, COINS, jb.schedules.adaptive(500), 100).pulls.sum(axis=1) == 500
    ).all()


@pytest.mark.slow
def test_an_agent_with_no_size_of_its_own_gets_growing_batches():
    sizes = [2]
    while sum(sizes) < 5000:
        sizes.append(max(sum(sizes) // 4, 2))
    fixed = jb.rollout(KEY, jb.UCB(2), COINS, jb.schedules.cut(sizes, 5000))
    own = jb.rollout(KEY, jb.UCB(2), COINS, jb.schedules.adaptive(5000))
    assert (own.pulls.tolist(), own.num_batches) == (fixed.pulls.tolist(), len(sizes))


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [jb.schedules.adaptive(100), [10] * 10], ids=["own", "fixed"])
def test_an_agents_own_decide_is_heeded(sizes):
    result = jb.simulate(Deciding(2), COINS, sizes, runs=60)
    assert result.stopped.all() and (result.num_batches == 3).all()
    assert (result.pulls.sum(axis=1) == 30).all()


@pytest.mark.exhaustive
def test_the_workbench_takes_adaptive_schedules(tmp_path):
    results = jb.compare([Race(2), jb.UCB(2)], COINS, jb.schedules.adaptive(2000), runs=60)
    assert results.stopped.mean("run").values.tolist() == [1, 0]
    np.testing.assert_allclose(results.batch[:, -1], results.num_batches.mean("run"))
    assert "adaptive batches" in jb.plot.figure(results, x="batches").get_suptitle()
    jb.storage.save(results, tmp_path / "a.nc")
    assert jb.storage.load(tmp_path / "a.nc").identical(results)


@pytest.mark.slow
def test_an_empty_horizon_plays_nothing():
    trace = jb.rollout(KEY, Race(2), COINS, jb.schedules.adaptive(0))
    assert (trace.regret.tolist(), trace.num_batches, trace.stopped) == ([0], 0, False)
