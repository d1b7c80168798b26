import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import keys
from scipy import special, stats

from jbandits._numerics import binomials, compensated, reductions, sampling, streams
from jbandits._numerics.apportion import Ladders
from jbandits._numerics.omega import wright_omega
from jbandits._numerics.tournament import Tournament

DRAWS = 200_000
KEY = streams.adopt(jax.random.key(0))
binomial = jax.jit(binomials.binomial)


@pytest.mark.parametrize("length", [1, 8, 37])
def test_a_tournament_keeps_the_first_of_its_least_entries(length):
    rng = np.random.default_rng(length)
    ranks, changes = rng.integers(-3, 3, length), rng.integers([0, -3], [length, 9], (200, 2))

    def change(tree, own):
        tree = tree.changed(own[0], (own[1], own[0]))
        return tree, tree.winner

    @jax.jit
    def winners(ranks):
        def enter(place, tree):
            return tree.entered(place, (ranks[place], place))

        tree = jax.lax.fori_loop(0, length, enter, Tournament.empty(length))
        return jax.lax.scan(change, tree.played(), changes)[1]

    for winner, (place, rank) in zip(winners(ranks).tolist(), changes, strict=True):
        ranks[place] = rank
        assert winner == ranks.argmin()


def test_derived_keys_are_those_of_fold_in():
    ours = jax.random.key_data(streams.fold_in(KEY, jnp.arange(5)))
    np.testing.assert_array_equal(
        ours, [jax.random.key_data(jax.random.fold_in(KEY, i)) for i in range(5)]
    )


@pytest.mark.parametrize("along", ["counter", "stream", "key"])
def test_neighbouring_words_are_uniform_and_independent(along):
    numbers = jnp.arange(2**20)
    words = {
        "counter": lambda: streams.words(KEY, numbers),
        "stream": lambda: streams.words(KEY, 0, numbers),
        "key": lambda: streams.words(streams.derive(KEY, numbers), 0),
    }[along]()
    first, second = map(np.asarray, words)
    pairs = [(first, second), (first[::2], first[1::2]), (second[::2], second[1::2])]
    for a, b in pairs:
        for shift in (0, 12, 26):
            cells = np.bincount((a >> shift & 63) * 64 + (b >> shift & 63), minlength=4096)
            assert 1e-4 < stats.chisquare(cells).pvalue < 1 - 1e-4


def test_stirring_gives_every_order():
    labels = jnp.arange(4)
    words = jax.vmap(streams.stir, (0, None))(keys(DRAWS), labels)
    _, counts = np.unique(np.argsort(words, axis=1) @ 4 ** np.arange(4), return_counts=True)
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize(
    ("trials", "p"),
    [(1, 0.3), (36, 0.5), (37, 0.3), (40, 0.2), (47, 0.5), (1000, 0.99), (10**4, 0.3), (10**8, 0.5),
     (2**31 - 1, 0.3), (2**31 - 1, 3e-9), (10**9, 1e-7)],
)  # fmt: skip
def test_binomial_has_scipys_law(trials, p):
    yes, no = np.float32(p), np.float32(1 - p)
    draws = np.asarray(
        binomial(KEY, np.full(DRAWS, trials, np.int32), *np.full((DRAWS, 2), [yes, no]).T)
    )
    law = stats.binom(trials, float(yes) / (float(yes) + float(no)))
    edges = np.unique(law.ppf(np.linspace(0.0005, 0.9995, 60)))
    expected = DRAWS * np.diff(law.cdf(edges), prepend=0, append=1)
    observed = np.bincount(np.searchsorted(edges, draws), minlength=len(expected))
    assert stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue > 1e-4
    assert draws.var() == pytest.approx(law.var(), rel=0.02)


def test_binomial_at_the_edges():
    trials = jnp.array([0, 5, 5, 10**9, 10**9], int)
    yes = jnp.array([0.5, -0.0, 1, 0, 1])
    np.testing.assert_array_equal(binomial(KEY, trials, yes, 1 - yes), [0, 0, 5, 0, 10**9])


def test_uniform_draws_are_fine_near_zero():
    assert streams.to_uniform(jnp.uint32(0), jnp.uint32(2**20)) == pytest.approx(2.0**-44)
    assert streams.to_uniform(jnp.uint32(2**32 - 1)) < 1


def test_multinomial_sums_exactly():
    weights, trials = jnp.array([1.0, 0, 3, 2, 0]), 2**31 - 1
    draws = np.int64(
        jax.jit(
            jax.vmap(lambda k: binomials.multinomial(streams.adopt(k), jnp.int32(trials), weights))
        )(keys(4000))
    )
    assert (draws.sum(axis=1) == trials).all()
    p = np.float64(weights) / 6
    np.testing.assert_allclose(draws.var(axis=0), trials * p * (1 - p), rtol=0.1)


def test_a_multinomial_is_the_same_beside_runs_with_other_empty_rows():
    weights = np.float32(np.random.default_rng(0).integers(0, 2, (6, 9)))
    weights[:, 3:5], trials = (1, 0), np.int32([0, 1, 7, 300, 10**6, 40])
    draw = jax.jit(lambda key, *law: binomials.multinomial(streams.adopt(key), *law))
    together = jax.vmap(draw)(keys(6), trials, weights)
    np.testing.assert_array_equal(together, list(map(draw, keys(6), trials, weights)))
    np.testing.assert_array_equal(np.where(weights > 0, together, 0).sum(axis=1), trials)


@pytest.mark.parametrize("shape", [1, 2.5, 1e4, 1e8])
def test_gamma_has_scipys_law(shape):
    draws = jax.jit(sampling.gamma)(KEY, np.full(50_000, shape, np.float32))
    assert stats.kstest(np.float64(draws), stats.gamma(shape).cdf).pvalue > 1e-3


def test_equal_fractions_give_equal_floats():
    rng = np.random.default_rng(0)
    wins, count, factor = (
        rng.integers(0, 50, 5000),
        rng.integers(50, 100, 5000),
        rng.integers(2, 10**7, 5000),
    )

    @jax.jit
    def mean(wins, count):
        return compensated.quotient(compensated.product(wins, jnp.full(wins.shape, 0.75)), count)

    np.testing.assert_array_equal(
        mean(wins * factor, count * factor), np.float32(0.75 * wins / count)
    )


@pytest.mark.parametrize("length", [1, 8, 9, 13, 22, 33, 83, 100, 101, 1000, 1999])
def test_reductions_match_numpy(length):
    x = np.float32(np.random.default_rng(length).integers(0, 9, (length, 3)))
    total, least, place = jax.jit(
        lambda x: (reductions.total(x), reductions.least(x), reductions.argleast(x))
    )(x)
    np.testing.assert_array_equal([total, least, place], [x.sum(0), x.min(0), x.argmin(0)])


@pytest.mark.parametrize("length", [8, 11, 83])
def test_sums_of_several_arrays_have_derivatives(length):
    x = np.float32(np.random.default_rng(length).integers(-9, 9, (length, 3)))
    slope = jax.jit(jax.grad(lambda x: sum(reductions.sums([x, x * x])).sum()))(x)
    np.testing.assert_array_equal(slope, 1 + 2 * x)


@pytest.mark.parametrize("length", [1, 64, 65, 100])
def test_counting_up_to_a_level_is_numpys_search(length):
    rng = np.random.default_rng(length)
    rising, levels = (
        np.sort(rng.integers(0, 50, (length, 3)), axis=0),
        rng.integers(-1, 52, (40, 3)),
    )
    expected = [np.searchsorted(a, b, "right") for a, b in zip(rising.T, levels.T, strict=True)]
    np.testing.assert_array_equal(jax.jit(reductions.count_up_to)(rising, levels).T, expected)


@pytest.mark.parametrize("intervals", [2, 8, 32])
def test_a_bracket_is_that_of_numpys_search(intervals):
    rng = np.random.default_rng(intervals)
    edges = np.float32(np.sort(rng.normal(size=intervals + 1)))
    x = np.float32([*edges, *np.nextafter(edges, -np.inf), *rng.normal(size=99), -1e30, 1e30])
    number = np.searchsorted(edges[1:-1], x, "right")
    found = jax.jit(lambda x: reductions.bracket(edges, x))(x)
    np.testing.assert_array_equal(found, [number, edges[number], edges[number + 1]])


@pytest.mark.parametrize("length", [1, 7, 32, 33, 64, 100, 256, 257])
def test_ranks_count_the_entries_set(length):
    mask = np.random.default_rng(length).random((length, 20)) < np.linspace(0, 1, 20)
    np.testing.assert_array_equal(jax.jit(reductions.ranks)(mask), mask.cumsum(axis=0))


@pytest.mark.parametrize(("ladders", "height"), [(5, 12), (5, 200), (40, 12)])
@pytest.mark.parametrize("with_inverse", [True, False])
def test_climbing_takes_the_lowest_rungs(with_inverse, ladders, height):
    @jax.jit
    def climb(base, step, stop, total):
        inverse = (lambda at: (at - base) / step) if with_inverse else None
        priority = jnp.arange(ladders, dtype=np.uint32)
        return Ladders(lambda j: base + j * step, inverse).climb(
            jnp.zeros_like(stop), stop, total, priority
        )

    rng = np.random.default_rng(0)
    for _ in range(300):
        base, step, stop = (
            rng.integers(-4, 4, ladders) / 2,
            rng.integers(1, 4, ladders) / 4,
            rng.integers(0, height, ladders),
        )
        total = int(rng.integers(0, 0.8 * ladders * height))
        rungs = sorted((base[a] + j * step[a], a) for a in range(ladders) for j in range(stop[a]))
        expected = np.bincount([a for _, a in rungs[:total]], minlength=ladders)
        np.testing.assert_array_equal(climb(base, step, stop, total), expected)


def test_logarithms_are_numpys():
    x = np.float32([*np.geomspace(1e-37, 1e38, 3000), *np.linspace(0.5, 2, 3000)])
    np.testing.assert_allclose(jax.jit(compensated.finite_log)(x), np.log(np.float64(x)), rtol=1e-6)
    x = np.concatenate([x, -x[x < 1]])
    np.testing.assert_allclose(jax.jit(compensated.log1p)(x), np.log1p(np.float64(x)), rtol=1e-6)


def test_wrights_omega_is_scipys():
    x = np.float32([*np.linspace(-80, 30, 3000), *np.geomspace(30, 1e37, 100)])
    exact = special.wrightomega(np.float64(x))
    np.testing.assert_allclose(jax.jit(wright_omega)(x), exact, rtol=1e-5)


def test_inverse_erf_is_scipys():
    levels = np.float32([*np.linspace(-0.999, 0.999, 2001), *(1 - np.geomspace(6e-8, 1e-3, 200))])
    ours = jax.jit(sampling.inverse_erf)(levels)
    np.testing.assert_allclose(ours, special.erfinv(np.float64(levels)), rtol=1e-6)
    slopes = jax.vmap(jax.grad(sampling.inverse_erf))(levels[:2001])
    np.testing.assert_allclose(
        slopes, jax.vmap(jax.grad(jax.lax.erf_inv))(levels[:2001]), rtol=1e-4
    )
