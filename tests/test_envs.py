import jax
import numpy as np
import pytest
from scipy import stats

from jbandits import envs

KEY = jax.random.key(0)
ARMS = np.zeros(100_000, int)


def truncated(loc, sigma):
    return (
        envs.TruncatedGaussian([loc], sigma),
        stats.truncnorm((-1 - loc) / sigma, (1 - loc) / sigma, loc, sigma),
        None,
    )


CASES = {
    "bernoulli": (envs.Bernoulli([0.3]), stats.bernoulli(0.3), None),
    "binomial": (envs.Binomial(12, [0.3]), stats.binom(12, 0.3), None),
    "categorical": (
        envs.Categorical([5, -1, 2], [[0.2, 0.5, 0.3]]),
        stats.rv_discrete(values=([-1, 2, 5], [0.5, 0.3, 0.2])),
        None,
    ),
    "empirical": (
        envs.Empirical([[1, 1, 4, 7], [9]]),
        stats.rv_discrete(values=([1, 4, 7], [0.5, 0.25, 0.25])),
        None,
    ),
    "poisson": (envs.Poisson([3.0]), stats.poisson(3), None),
    "large poisson": (envs.Poisson([1e5]), stats.poisson(1e5), None),
    "beta": (envs.Beta([2.0], [5.0]), stats.beta(2, 5), None),
    "spiky beta": (envs.Beta([0.1], [0.6]), stats.beta(0.1, 0.6), None),
    "gaussian": (envs.Gaussian([2.0], 3), stats.norm(2, 3), None),
    "exponential": (envs.Exponential([2.0]), stats.expon(scale=2), None),
    "clipped exponential": (envs.ClippedExponential([0.7]), stats.expon(scale=0.7), (0, 1)),
    "clipped gaussian": (envs.ClippedGaussian([0.2], 0.4), stats.norm(0.2, 0.4), (0, 1)),
    "clipped from outside": (envs.ClippedGaussian([1.3], 0.4), stats.norm(1.3, 0.4), (0, 1)),
    "truncated": truncated(0.9, 0.5),
    "truncated, wide": truncated(0.3, 1000),
    "truncated, far tail": truncated(-4.0, 0.5),
    "truncated, very far tail": truncated(5.0, 0.1),
}


@pytest.mark.parametrize("name", CASES)
def test_rewards_means_and_cvars_are_scipys(name):
    env, law, clip = CASES[name]
    quantiles = np.clip(law.ppf((np.arange(20_000) + 0.5) / 20_000), *(clip or (-np.inf, np.inf)))
    mean = quantiles.mean() if clip else law.mean()
    assert env.means[0] == pytest.approx(mean, rel=1e-6, abs=1e-5)

    rewards = np.asarray(env.sample(KEY, ARMS))
    assert env.bounds[0] <= rewards.min() <= rewards.max() <= env.bounds[1]
    levels = np.float32(quantiles[100::200])
    expected = np.where(levels >= (clip or [np.inf])[-1], 1, law.cdf(np.float64(levels)))
    observed = np.searchsorted(np.sort(rewards), levels, side="right") / len(rewards)
    assert abs(observed - expected).max() < 2 / np.sqrt(len(rewards))  # Kolmogorov, level 1e-3
    if np.isfinite(env.bounds[1]):
        assert env.cvars(0.3)[0] == pytest.approx(quantiles[:6000].mean(), abs=3e-4)


@pytest.mark.parametrize("name", ["gaussian", "poisson", "exponential"])
def test_deviations_are_scipys(name):
    env, law, _ = CASES[name]
    assert env.deviations[0] == pytest.approx(law.std(), rel=1e-6)


def test_each_arm_has_its_own_law():
    locs = np.linspace(-2, 2, 11)
    env = envs.TruncatedGaussian(locs, np.linspace(0.2, 1, 11))
    rewards = env.sample(KEY, np.tile(np.arange(11), (20_000, 1)))
    np.testing.assert_allclose(rewards.mean(axis=0), env.means, atol=0.015)


def test_data_with_few_values_has_a_support():
    assert envs.Empirical([[0, 1], [1]]).support.tolist() == [0, 1]
    assert envs.Empirical([np.arange(100)]).support is None


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: envs.Bernoulli([]), "at least one arm"),
        (lambda: envs.Bernoulli([1.2]), "at most 1"),
        (lambda: envs.Bernoulli([np.nan]), "finite"),
        (lambda: envs.Categorical([0, 1], [[0.5, 0.6]]), "sum to 1"),
        (lambda: envs.Categorical([1, 1], [[0.5, 0.5]]), "distinct"),
        (lambda: envs.Gaussian([0, 1], [1, 2, 3]), "sigma"),
        (lambda: envs.TruncatedGaussian([0], 0), "sigma"),
        (lambda: envs.ClippedGaussian([0], 1, 1, 0), "low must be below high"),
        (lambda: envs.Empirical([[1], []]), "at least one reward"),
        (lambda: envs.Empirical([[1, np.nan]]), "finite"),
        (lambda: envs.Bernoulli([0.5]).sample(KEY, [1]), "unknown arm"),
    ],
)
def test_bad_input(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


@pytest.mark.parametrize(
    "build",
    [
        lambda base: envs.Gaussian([base, base + 1]),
        lambda base: envs.ClippedGaussian([base, base + 1], 1, base - 64, base + 64),
        lambda base: envs.Empirical([[base, base + 1], [base + 2]]),
    ],
)
def test_arms_that_float32_would_merge_are_refused(build):
    with pytest.raises(ValueError, match="subtract a common offset"):
        build(1e8)
    assert np.diff(build(1e4 + 0.1).means) >= 0.99
    with jax.enable_x64(True):
        assert np.diff(build(1e8).means) >= 0.99


def test_means_that_are_as_good_as_equal_are_taken():
    assert np.ptp(envs.Gaussian([0.3, 0.1 + 0.2], 0).means) == 0
    assert np.ptp(envs.Gaussian([0.5, 0.5 + 1e-9], 1).means) == 0
