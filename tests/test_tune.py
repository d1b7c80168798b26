import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.stats import binom, norm

import jbandits as jb
from jbandits.core.rules import Fixed

COIN = jb.envs.Bernoulli([0.4, 0.6])


def prior(key):
    return jb.envs.Bernoulli(jax.random.uniform(key, (2,), minval=0.4, maxval=0.6))


class Splitter(jb.Agent):
    """Gives arm 0 a share of each batch that is least at `scale=0.03, shift=-1`."""

    scale: jax.Array
    shift: jax.Array

    def rule(self, key, state, size):
        miss = jnp.log(self.scale / 0.03) ** 2 + (self.shift + 1) ** 2
        wasted = (size * miss / (miss + 4)).astype(int)
        return Fixed(jnp.stack([wasted, size - wasted]))


@pytest.mark.exhaustive
def test_a_tuned_grid_beats_the_classical_ones_on_unseen_runs():
    agent, runs = jb.BIMED(2), 8000
    tuned = jb.tune.grid(agent, prior, 4, 10_000, steps=50, runs=512)
    assert len(tuned.sizes) == 4 and tuned.sizes.sum() == 10_000 and len(tuned.history) == 50

    def regret(sizes):
        return jb.simulate(agent, prior, sizes, runs).regret[:, -1]

    ours = regret(tuned.sizes)
    assert tuned.regret == pytest.approx(ours.mean(), abs=5 * tuned.stderr)
    assert tuned.stderr == pytest.approx(ours.std() / np.sqrt(4 * 512), rel=0.3)
    # The geometric grid, with its batch of 10, needs a compilation of its own and is the worst.
    for shape in (jb.schedules.arithmetic, jb.schedules.minimax):
        gain = regret(shape(4, 10_000)) - ours
        assert gain.mean() > 4 * gain.std() / np.sqrt(runs)


class Sharer(jb.Agent):
    share: jax.Array

    def rule(self, key, state, size):
        first = jnp.clip((size * self.share).astype(int), 1, size - 1)
        return Fixed(jnp.stack([first, size - first]))

    def done(self, state):
        return state.means[0] > 0.5


def test_simple_regret_wants_the_even_split_that_regret_does_not():
    def tuned(objective):
        agent, ranges = Sharer(2, jnp.array(0.02)), {"share": (0.01, 0.99)}
        options = {"objective": objective, "steps": 30}
        return jb.tune.parameters(agent, jb.envs.Gaussian([0.0, 0.3]), [100, 1], ranges, **options)

    simple = tuned("simple_regret")
    assert 0.3 < simple.agent.share < 0.7
    assert simple.regret == pytest.approx(0.3 * norm.cdf(-1.5), abs=4 * simple.stderr)
    assert 0.98 < simple.unstopped <= 1
    with pytest.raises(ValueError, match="did you mean 'simple_regret'"):
        tuned("simple regret")


def test_two_batches_of_base_find_the_best_explore_then_commit():
    horizon = 3000

    def exact_regret(first):
        each = first // 2
        wins = np.arange(each + 1)
        worse = binom.sf(wins, each, 0.4) + binom.pmf(wins, each, 0.4) / 2
        return 0.2 * (first / 2 + (horizon - first) * binom.pmf(wins, each, 0.6) @ worse)

    least = min(map(exact_regret, range(2, 1000, 2)))
    tuned = jb.tune.grid(jb.BaSE(2, [1]), COIN, 2, horizon, steps=40)
    assert exact_regret(tuned.sizes[0]) < 1.05 * least < tuned.start_regret
    np.testing.assert_array_equal(tuned.agent.sizes, tuned.sizes)


def test_parameters_reach_a_known_optimum_and_repeat():
    def tune():
        ranges = {"scale": (1e-3, 100), "shift": (-3, 5)}
        return jb.tune.parameters(Splitter(2, 10.0, 4.0), COIN, [10_000], ranges, runs=64)

    tuned = tune()
    assert tuned.agent.scale == pytest.approx(0.03, rel=0.15)
    assert tuned.agent.shift == pytest.approx(-1, abs=0.15)
    assert tuned.regret < 0.05 * tuned.start_regret
    np.testing.assert_array_equal(tuned.history, tune().history)


def test_a_search_that_goes_uphill_returns_its_start():
    agent, uphill = Splitter(2, 0.03, -0.5), optax.scale(1.0)
    tuned = jb.tune.parameters(
        agent, COIN, [10_000], {"shift": (-3, 9)}, steps=3, runs=64, optimizer=uphill
    )
    assert tuned.history[-1] > 2 * tuned.history[0]
    assert tuned.agent.shift == pytest.approx(-0.5, abs=1e-5)
    assert tuned.regret == tuned.start_regret


@pytest.mark.parametrize(("batches", "horizon"), [(6, 6), (3, 2**31 - 1)])
@pytest.mark.exhaustive
def test_every_batch_gets_a_pull_and_none_is_lost(batches, horizon):
    agent = Splitter(2, 0.03, -1.0)  # no regret, and so no gradient
    sizes = jb.tune.grid(agent, COIN, batches, horizon, steps=2, runs=8).sizes
    assert len(sizes) == batches and sizes.sum() == horizon and sizes.min() >= 1


@pytest.mark.parametrize(
    ("agent", "arguments", "cause"),
    [
        (jb.BIMED(2), {"batches": 0}, "batches must be at least 1"),
        (jb.BIMED(2), {"batches": 101}, "horizon must be at least 101"),
        (jb.BIMED(2), {"batches": 2, "steps": 0}, "steps"),
        (jb.BIMED(2), {"batches": 2, "runs": 1}, "runs must be at least 2"),
        (jb.BIMED(3), {"batches": 2}, "3 arms"),
        (jb.BABA(2, 100), {"batches": 2}, "its own grid"),
    ],
)
def test_bad_grid_searches_are_refused(agent, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        jb.tune.grid(agent, COIN, horizon=100, **arguments)


@pytest.mark.parametrize(
    ("agent", "ranges", "cause"),
    [
        (jb.UCB(2), {}, "at least one"),
        (jb.UCB(2), {"rnage": (1, 2)}, "did you mean 'range'"),
        (jb.UCB(2), {"range": (2, 1)}, "low first"),
        (jb.UCB(2), {"range": (1, np.inf)}, "finite"),
        (jb.UCB(2), {"range": (-1, 1)}, "range must be above 0"),
        (jb.BaSE(2, [10]), {"gamma": (0, 1)}, "gamma must be above 0"),
        (jb.BIMED(2), {"bound": (0.5, 2)}, "exceeds the agent's bound"),
        (jb.BIMED(2), {"capacity": (1, 2)}, "unknown numeric parameter"),
        (jb.Uniform(2), {"bound": (1, 2)}, "no numeric parameter"),
    ],
)
def test_bad_ranges_are_refused(agent, ranges, cause):
    with pytest.raises(ValueError, match=cause):
        jb.tune.parameters(agent, COIN, [10], ranges)
