"""The other agents, against plain versions of their rules, statrl and published figures."""

import itertools
import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import (
    allocations,
    assert_same_law,
    assert_same_mean,
    exact_kinf,
    exhaustive_except,
    fed,
    keys,
)
from scipy import stats
from scipy.optimize import brentq
from scipy.special import rel_entr

import jbandits as jb
from jbandits.agents import names

KEY = jax.random.key(0)
KL = {
    "bernoulli": lambda p, q: rel_entr(p, q) + rel_entr(1 - p, 1 - q),
    "gaussian": lambda p, q: (p - q) ** 2 / 2,
    "poisson": lambda p, q: rel_entr(p, q) + q - p,
    "exponential": lambda p, q: p / q - 1 - np.log(p / q),
}


@pytest.mark.parametrize("name", exhaustive_except(names.NAMES, "bimed", quick=["uniform"]))
def test_every_agent_keeps_the_contract(name):
    sizes = jb.schedules.baba(3, 700) if name == "baba" else [5, 0, 40, 150]
    support = {"support": (0, 1)} if name in ("recommended", "imed", "npts", "med") else {}
    agent = names.build(name, 3, sizes=sizes, means=[0.2, 0.5, 0.8])
    kind = jb.SmoothedIMED if name == "recommended" else type(agent)
    jb.testing.check_agent(kind(3, **support) if support else agent, sizes)


def divergence(family, history, mean):
    return exact_kinf(history, mean, 1) if family == "kinf" else KL[family](np.mean(history), mean)


def plain_index(agent, histories):
    """The index to minimise, in float64, as a function of arm and count."""
    means, log_time = [np.mean(h) for h in histories], np.log(sum(map(len, histories)))
    if isinstance(agent, jb.UCB):
        return lambda arm, n: -means[arm] - np.sqrt(2 * log_time / n)
    if isinstance(agent, jb.IMED):
        k = [divergence(agent.family, history, max(means)) for history in histories]
        return lambda arm, n: n * k[arm] + np.log(n)
    budget = log_time + float(agent.c) * np.log(log_time)
    top = 1 - 1e-12 if agent.family in ("kinf", "bernoulli") else 1e9
    return lambda arm, n: (
        -brentq(lambda q: n * divergence(agent.family, histories[arm], q) - budget, means[arm], top)
    )


@pytest.mark.parametrize(
    "text",
    ["ucb", "imed", "imed:family=bernoulli", "imed:family=exponential",
     "klucb", "klucb:family=kinf",
     "klucb:family=gaussian:c=3", "klucb:family=poisson", "klucb:family=exponential"],
)  # fmt: skip
def test_index_agents_follow_their_rule(text):
    rng, agent = np.random.default_rng(0), names.build(text, 3)
    for _ in range(12):
        histories = [np.float64(np.float32(rng.beta(2, 2, rng.integers(2, 60)))) for _ in range(3)]
        index, pulls = plain_index(agent, histories), np.array([len(h) for h in histories])
        indexes, size = [index(arm, pulls[arm]) for arm in range(3)], int(rng.integers(33, 300))
        for _ in range(size):
            arm = np.argmin(indexes)
            pulls[arm] += 1
            indexes[arm] = index(arm, pulls[arm])
        np.testing.assert_array_equal(
            agent.allocate(KEY, fed(agent, histories), size)[1].pulls, pulls
        )


@pytest.mark.parametrize("name", ["imed", "ucb", "klucb", "recommended"])
def test_index_agents_split_a_first_batch_evenly_at_any_size(name):
    agent = names.build(name, 3)
    assert agent.padded_batchplay(KEY, agent.init(), 3)[0][:3].tolist() == [0, 1, 2]
    assert agent.allocate(KEY, agent.init(), 3000)[0].tolist() == [1000] * 3
    counts = np.int64(agent.allocate(KEY, agent.init(), 2**31 - 1)[0])
    assert counts.sum() == 2**31 - 1
    np.testing.assert_allclose(counts, 2**31 / 3, rtol=1e-5)


@pytest.mark.slow
def test_arms_whose_index_never_moves_share_a_batch_at_random():
    agent = jb.KLUCB(3)
    counts = allocations(agent, keys(2000), fed(agent, [[1], [1, 1, 1], [0, 1]]), 100)
    assert_same_law(counts[:, 0], np.random.default_rng(0).binomial(100, 0.5, 2000))


def test_thompson_draws_from_its_posteriors():
    histories, rng = [[1, 0, 0], [1, 1, 0, 0, 1], [0] * 4], np.random.default_rng(0)
    draws = {
        "beta": rng.beta([2, 4, 1], [3, 3, 5], (10**6, 3)),
        "gaussian": rng.normal([1 / 3, 0.6, 0], 1 / np.sqrt([3, 5, 4]), (10**6, 3)),
    }
    for family, theirs in draws.items():
        agent = jb.Thompson(3, family=family)
        counts = agent.allocate(KEY, fed(agent, histories), 50_000)[0]
        assert stats.chi2_contingency([counts, np.bincount(theirs.argmax(axis=1))]).pvalue > 1e-3


@pytest.mark.slow
def test_thompson_flips_a_coin_for_each_reward_anew_in_each_run():
    agent, env = jb.Thompson(1, lower=-1, bound=3), jb.envs.Categorical([0.0], [[1.0]])

    def by_hand(key):
        arms, state = agent.batchplay(key, agent.init(), 30)
        return agent.batchupdate(state, arms, np.zeros(30)).memory.heads[0]

    for heads in (by_hand, lambda key: jb.rollout(key, agent, env, [10, 20]).state.memory.heads[0]):
        assert_same_law(
            jax.jit(jax.vmap(heads))(keys(2000)), np.random.default_rng(0).binomial(30, 0.25, 2000)
        )


@pytest.mark.exhaustive
@pytest.mark.parametrize("alpha", [1, 0.3])
def test_npts_past_its_capacity_draws_as_on_the_exact_history(alpha):
    rng = np.random.default_rng(1)
    histories = [rng.beta(2, 2, 300), rng.beta(2.1, 2, 150), rng.beta(2, 2, 5)]
    scores = []
    for history in histories:
        values = np.sort([*history, 1])
        ends = np.minimum(rng.dirichlet(np.ones(len(values)), 20_000).cumsum(axis=1), alpha)
        scores.append(np.diff(ends, prepend=0) @ values)
    agent = jb.NPTS(3, alpha=alpha)
    counts = agent.allocate(KEY, fed(agent, histories), 20_000)[0]
    assert stats.chi2_contingency([counts, np.bincount(np.argmax(scores, axis=0))]).pvalue > 1e-3


def test_bcb_measures_regret_in_cvar():
    env = jb.envs.Categorical(
        [0, 0.5, 1], [[0.3, 0, 0.7], [0, 1, 0]]
    )  # the first is better on average
    result = jb.simulate(jb.NPTS(2, alpha=0.4), env, [10] * 30, runs=8)
    np.testing.assert_allclose(result.regret[:, -1], 0.25 * result.pulls[:, 0], rtol=1e-4)
    assert result.pulls[:, 1].mean() > 200


def statrl_pulls(agent, means, sizes, runs, seed=0):
    rng, pulls = np.random.default_rng(seed), np.zeros((runs, len(means)))
    np.random.seed(0)  # noqa: NPY002 (statrl draws from the global generator)
    for run in range(runs):
        agent.reset()
        for size in sizes:
            arms = agent.batchplay(int(size))
            agent.batchupdate(arms, 1.0 * (rng.random(size) < np.array(means)[arms]))
            pulls[run] += np.bincount(arms, minlength=len(means))
    return pulls


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("family", "means"),
    [
        ("bernoulli", [0.4, 0.6, 0.5]),
        ("bernoulli", [0.02, 0.98, 0.3]),
        ("gaussian", [0.1, 0.9, 0.6]),
    ],
)
def test_baba_agrees_with_statrl(family, means):
    theirs = pytest.importorskip("statrl.settings.bandits.stochastic.batch.agents.BABA")
    agent = jb.BABA(3, 3000, family=family)
    ours = jb.simulate(agent, jb.envs.Bernoulli(means), agent.sizes, runs=2000).pulls
    # statrl serves the arms in the order of the list, so it gets them in every order.
    peer, sizes = theirs.BABA(3, 3000, kl_type=family), np.asarray(agent.sizes)
    shuffled = [
        statrl_pulls(peer, np.take(means, order), sizes, 50, seed)[:, np.argsort(order)]
        for seed, order in enumerate(itertools.permutations(range(3)))
    ]
    assert_same_law(ours, np.concatenate(shuffled))


@pytest.mark.slow
def test_npts_with_one_draw_per_batch_agrees_with_statrls_bcb():
    theirs = pytest.importorskip("statrl.settings.bandits.stochastic.batch.agents.BCB")
    means, sizes = [0.4, 0.6, 0.5], [10] * 30
    ours = jb.simulate(
        jb.NPTS(3, draw_per_batch=True), jb.envs.Bernoulli(means), sizes, runs=2000
    ).pulls
    assert_same_law(ours, statrl_pulls(theirs.BCB(3), means, sizes, 1000))


def test_base_eliminates_and_then_commits():
    agent = jb.BaSE(3, [301, 100, 1000])
    counts, state = agent.allocate(KEY, agent.init(), 301)
    assert sorted(counts.tolist()) == [100, 100, 101]
    width = np.sqrt(np.log(1401 * 3) / 100)
    state = agent.batchupdate(
        state,
        np.repeat([0, 1, 2], 100),
        np.repeat([0.9 - 1.01 * width, 0.9, 0.9 - 0.99 * width], 100),
    )
    counts, state = agent.allocate(KEY, state, 100)
    assert counts.tolist() == [0, 50, 50]
    counts, state = agent.allocate(KEY, state, 1000)
    assert counts.tolist() == [0, 1000, 0]
    with pytest.raises(ValueError, match="past the end"):
        agent.allocate(KEY, state, 1000)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: jb.simulate(jb.BABA(2, 100), jb.envs.Bernoulli([0, 1]), [10] * 10), "own grid"),
        (lambda: jb.BaSE(2, [4, 4]).batchplay(KEY, jb.BaSE(2, [4, 4]).init(), 5), "own grid"),
        (lambda: jb.IMED(2, family="bernouli"), "did you mean 'bernoulli'"),
        (lambda: jb.Thompson(2, family="poisson"), "unknown family"),
        (lambda: fed(jb.KLUCB(2), [[-0.1]]), "below the lower bound"),
        (lambda: fed(jb.IMED(2, family="poisson"), [[-1]]), "below the lower bound"),
        (lambda: fed(jb.Thompson(2), [[1.5]]), "above the bound"),
        (lambda: jb.NPTS(2, alpha=0), "alpha"),
        (lambda: names.build("tompson", 2), "did you mean 'thompson'"),
        (lambda: names.build("npts:alfa=0.3", 2), "did you mean 'alpha'"),
        (lambda: names.build("oracle", 2), "means"),
    ],
)
def test_an_agent_refuses_what_it_cannot_handle(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("row", "horizon", "runs"),
    [(0, 20_000, 256), (2, 20_000, 16), (4, 1000, 1024), (5, 1000, 1024)],
)
def test_published_regrets(row, horizon, runs):
    script = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "paper_tables.py"))
    _, agent, arms, paper = script["ROWS"][row]
    regrets = script["final_regrets"](agent, arms, [horizon], runs)[:, 0]
    assert_same_mean(regrets, paper[horizon], 0.0125 * paper[horizon], 1)


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", ["bernoulli", "kinf"])
@pytest.mark.parametrize("rewards", [10_000, 1_000_000])
def test_klucb_tells_means_near_the_bound_apart(family, rewards):
    agent = jb.KLUCB(3, family=family)
    weights = [rewards, rewards - 1, 1, rewards - 3, 3]
    state = agent.batchupdate(agent.init(), [0, 1, 1, 2, 2], [1, 1, 0, 1, 0], weights=weights)
    for size in (20, 300):
        assert agent.allocate(KEY, state, size)[0].tolist() == [size, 0, 0]
        assert agent.allocate(KEY, state, size, available=[0, 1, 1])[0].tolist() == [0, size, 0]


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", ["gaussian", "kinf"])
def test_klucb_is_unmoved_by_a_large_offset(family):
    def counts(offset):
        options = {"sigma": 0.25} if family == "gaussian" else {"bound": offset + 4}
        agent = jb.KLUCB(2, family=family, **options)
        return agent.allocate(KEY, fed(agent, offset + np.array([[0, 1] * 9, [1, 0.5] * 9])), 5000)[
            0
        ]

    np.testing.assert_allclose(counts(2.0**20), counts(0.0), atol=1)


@pytest.mark.exhaustive
@pytest.mark.parametrize("agent", [jb.BABA(4, 1000), jb.BaSE(4, [6, 994]), jb.BaSE(4, [3, 10, 20])])
def test_an_arms_place_in_the_list_does_not_matter(agent):
    result = jb.simulate(agent, jb.envs.Bernoulli([0.5] * 4), agent.sizes, runs=8000)
    assert_same_mean(result.pulls, np.sum(agent.sizes) / 4, 0, 1)
    assert stats.chisquare(np.bincount(result.best_arm)).pvalue > 1e-3


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (jb.IMED, {"sigma": 9}),
        (jb.IMED, {"lower": -1}),
        (jb.IMED, {"family": "gaussian", "bound": 5}),
        (jb.KLUCB, {"capacity": 5000}),
        (jb.KLUCB, {"family": "poisson", "sigma": 2}),
        (jb.Thompson, {"sigma": 2}),
        (jb.Thompson, {"family": "gaussian", "lower": -1}),
        (jb.BABA, {"horizon": 100, "sigma": 2}),
        (jb.BIMED, {"support": (0, 1), "capacity": 5000}),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(kind, options):
    with pytest.raises(ValueError, match=f"{list(options)[-1]} has no effect"):
        kind(3, **options)


@pytest.mark.slow
def test_the_recommended_agent_halves_bimeds_regret_on_statrls_six_arms():
    env, sizes = jb.envs.Bernoulli([0.2, 0.6, 0.8, 0.8, 0.95, 0.9]), [10] * 1000
    ours, bimed = (
        jb.simulate(agent, env, sizes, 1024).regret[:, -1].mean()
        for agent in (jb.recommended(6), jb.BIMED(6))
    )
    assert ours < 0.5 * bimed
