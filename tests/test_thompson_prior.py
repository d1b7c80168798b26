"""Thompson sampling from a prior, against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import fed, keys, listed_counts
from scipy import integrate, special, stats

import jbandits as jb
from jbandits.agents.names import build

HISTORIES = [[], [0.0, 0.0, 0.0], [1.0, 0.0, 1.0, 1.0]]
WINS, SEEN = np.array([0, 0, 3]), np.array([0, 3, 4])


def beta_chances(a, b):
    """Over log odds, where tails that no float can hold as odds are plain exponentials."""
    stretched = np.linspace(-9, 9, 40_001)
    x, a, b = np.sinh(stretched), np.float64(a)[:, None], np.float64(b)[:, None]
    density = np.exp(-a * np.logaddexp(0, -x) - b * np.logaddexp(0, x) - special.betaln(a, b))
    lower = np.where(x < -600, density / a, special.betainc(a, b, special.expit(x)))
    upper = np.where(x > 600, density / b, special.betainc(b, a, special.expit(-x)))
    below = np.where(x < 0, lower, 1 - upper)
    rivals = np.array([np.delete(below, arm, 0).prod(0) for arm in range(len(a))])
    return integrate.trapezoid(density * rivals * np.cosh(stretched), stretched)


def normal_chances(means, deviations):
    def best(arm):
        def rivals_below(level):
            draw = stats.norm.ppf(level, means[arm], deviations[arm])
            return np.delete(stats.norm.cdf(draw, means, deviations), arm).prod()

        return integrate.quad(rivals_below, 0, 1, epsabs=1e-6, limit=200)[0]

    return np.array([best(arm) for arm in range(len(means))])


def assert_plays_by(chances, agent, state):
    """The stated chances are these, and so are those of the draws, from the very first pull."""
    np.testing.assert_allclose(agent.probabilities(state), chances, atol=2e-4)
    counts = np.asarray(listed_counts(agent, keys(40_000), state, 1)).sum(0)
    assert stats.chisquare(counts, chances / chances.sum() * counts.sum()).pvalue > 1e-3


@pytest.mark.parametrize(
    "prior", [(0.5, 0.5), (1, 1), (0.01, 0.01), (0.03, 0.97), ([2, 0.2, 30], [5, 0.4, 50])]
)
def test_a_beta_prior_gives_scipys_chances(prior):
    agent = jb.Thompson(3, prior=[np.broadcast_to(part, 3) for part in prior])
    a, b = np.add(prior[0], WINS), np.add(prior[1], SEEN - WINS)
    assert_plays_by(beta_chances(a, b), agent, fed(agent, HISTORIES))


def test_small_shapes_keep_their_chances_beside_any_rival():
    rng = np.random.default_rng(0)
    start = jb.Thompson(3).init()
    for _ in range(60):
        seen = rng.choice([0, 0, 1, 3, 30, 1000, 20_000], 3)
        wins = rng.binomial(seen, rng.choice([0, 0.02, 0.5, 0.98, 1], rng.choice([1, 3])))
        a, b = np.float32(10 ** rng.uniform(-2, 0, (2, 3)) + [wins, seen - wins])
        chances = jb.Thompson(3, prior=(a, b)).probabilities(start)
        np.testing.assert_allclose(chances, beta_chances(a, b), atol=5e-4)


@pytest.mark.parametrize(
    ("means", "deviations", "offset"),
    [([0.5, 1, 0], [1, 0.2, 3], 0), ([0, 0, 0], [4, 1e6, 1e6], 0), ([0.5, 1, 0], [1, 1, 1], 2e6)],
)
def test_a_gaussian_prior_gives_scipys_chances(means, deviations, offset):
    sigma, means, precisions = 2.0, np.array(means), np.float64(deviations) ** -2
    agent = jb.Thompson(3, family="gaussian", sigma=sigma, prior=(means + offset, deviations))
    after = precisions + SEEN / sigma**2
    chances = normal_chances((precisions * means + WINS / sigma**2) / after, after**-0.5)
    assert_plays_by(chances, agent, fed(agent, [np.add(own, offset) for own in HISTORIES]))


def test_only_a_prior_lets_an_arm_go_untried():
    key, sure = jax.random.key(0), jb.Thompson(3, prior=([1, 1, 900], [900, 900, 1]))
    assert sure.allocate(key, sure.init(), 1000)[0].tolist() == [0, 0, 1000]
    masked = sure.probabilities(sure.init(), available=[True, True, False])
    np.testing.assert_allclose(masked, [0.5, 0.5, 0], atol=2e-4)
    assert jb.Thompson(3).allocate(key, sure.init(), 3)[0].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("options", "best"),
    [
        ({}, 2),
        ({"prior": ([9, 1, 1], [1, 1, 1])}, 0),
        ({"prior": ([1, 90, 1], [1, 1, 1])}, 1),
        ({"prior": ([3, 1, 1], [2, 1, 1])}, 2),  # 3/5 against 4/6
        ({"prior": ([3, 1, 1], [2, 1, 1]), "bound": 2}, 0),  # 3/5 against 2.5/6
        ({"prior": ([0.7, 0, 0], 1), "family": "gaussian"}, 0),  # against 3/5
        ({"prior": ([0.5, 0, 0], 1), "family": "gaussian"}, 2),
    ],
)
def test_the_answer_has_the_largest_posterior_mean(options, best):
    agent = jb.Thompson(3, **options)
    assert agent.best_arm(fed(jb.Thompson(3, family=agent.family), HISTORIES)) == best


def test_a_prior_may_be_swept_or_named():
    state = fed(jb.Thompson(3), HISTORIES)
    sweep = jax.jit(jax.vmap(lambda shape: jb.Thompson(3, prior=shape).probabilities(state)))
    for shape, chances in zip([0.5, 4], sweep(jnp.array([0.5, 4])), strict=True):
        exact = beta_chances(shape + WINS, shape + SEEN - WINS)
        np.testing.assert_allclose(chances, exact, atol=2e-4)
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="shape must be at least"):
        sweep(jnp.array([0.5, 0.0])).block_until_ready()
    assert build("thompson:prior=0.5", 3).prior == (0.5, 0.5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prior": (1, 1, 1)}, "a pair, two shapes"),
        ({"prior": 1, "family": "gaussian"}, "a pair, a mean and a deviation"),
        ({"prior": "jeffreys"}, "real numbers"),
        ({"prior": (0, 1)}, "shape must be at least 0.01"),
        ({"prior": (1, 1e12)}, "shape must be at most"),
        ({"prior": (1, np.nan)}, "finite"),
        ({"prior": ([1, 2], 1)}, "each of the 3 arms"),
        ({"prior": (0, 0), "family": "gaussian"}, "deviation must be above 0"),
        ({"prior": (0, 1e12), "family": "gaussian"}, "within a factor"),
    ],
)
def test_a_bad_prior_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        jb.Thompson(3, **options)


@pytest.mark.exhaustive
@pytest.mark.parametrize("options", [{"prior": 0.5}, {"prior": (0.5, 1), "family": "gaussian"}])
def test_it_keeps_the_contract(options):
    jb.testing.check_agent(jb.Thompson(3, **options), sizes=[5, 100])


@pytest.mark.exhaustive
def test_regret_under_jeffreys_prior_is_that_of_a_numpy_loop():
    rng, means, runs = np.random.default_rng(0), np.array([0.1, 0.2, 0.4]), 4000
    wins, losses = np.zeros((2, runs, 3))
    for size in (sizes := [1, 4, 15, 60, 120]):
        arms = rng.beta(wins + 0.5, losses + 0.5, (size, runs, 3)).argmax(-1)
        pulls = (arms[..., None] == np.arange(3)).sum(0)
        won = rng.binomial(pulls, means)
        wins, losses = wins + won, losses + pulls - won
    ours = jb.simulate(jb.Thompson(3, prior=0.5), jb.envs.Bernoulli(means), sizes, runs=runs)
    gaps = means.max() - means
    assert stats.ks_2samp(np.asarray(ours.pulls) @ gaps, (wins + losses) @ gaps).pvalue > 1e-3
