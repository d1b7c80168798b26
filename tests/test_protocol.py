"""Masks, weights, decisions, answers and probabilities, for every agent."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import (
    agent_with,
    allocations,
    assert_same_law,
    exhaustive_except,
    fed,
    keys,
    listed_counts,
    reference,
    slow_except,
)
from scipy import integrate, stats

import jbandits as jb
from jbandits.agents import names

KEY = jax.random.key(0)
TEXTS = [
    *names.NAMES,
    "recommended:horizon=none",
    "klucb:family=kinf",
    "npts:alpha=0.3",
    "npts:draw_per_batch=true",
]
# Their budget, clock, prior or coin flips depend on the masked arms' past too.
LEARN_FROM_ALL = jb.MomentUCB, jb.DiscountedUCB, jb.EXP3, jb.Contenders, jb.Thompson
HISTORIES = [[0.2, 0.6, 0.5], [1.0] * 40, [0.5, 0.9, 0.1, 0.3] * 3, [], [0.5, 0.4] * 4]
MASK = np.array([True, False, True, False, True])  # neither the leader nor the arm never pulled


def build(text, num_arms, size):
    sizes = jb.schedules.baba(num_arms, 500) if text == "baba" else [size, size]
    means = np.array([0.3, 0.9, 0.5, 0.7, 0.4])[MASK if num_arms == 3 else slice(None)]
    return names.build(text, num_arms, sizes=sizes, means=means), int(sizes[0])


@jax.jit
def masked_allocations(agent, batch_keys, state, size, mask):
    return jax.vmap(lambda key: agent.allocate(key, state, size, available=mask)[0])(batch_keys)


@pytest.mark.parametrize("text", exhaustive_except(TEXTS, "bimed", "base", quick=["ucb"]))
def test_a_masked_arm_gets_no_pull_and_does_not_compete(text):
    for wanted in (12, 300):
        agent, size = build(text, 5, wanted)
        state = fed(agent, HISTORIES)
        counts = np.asarray(masked_allocations(agent, keys(400), state, size, MASK))
        assert (counts.sum(axis=1) == size).all() and not counts[:, ~MASK].any()
        assert MASK[np.asarray(agent.batchplay(KEY, state, size, available=MASK)[0])].all()
        if text == "baba" or isinstance(agent, LEARN_FROM_ALL):  # BABA's grid is for five arms
            continue
        smaller, _ = build(text, 3, wanted)
        state = fed(smaller, [own for own, kept in zip(HISTORIES, MASK, strict=True) if kept])
        alone = masked_allocations(smaller, keys(400, 1), state, size, np.ones(3, bool))
        assert_same_law(counts[:, MASK], alone)


@pytest.mark.slow
@pytest.mark.parametrize("text", ["base", "baba"])
def test_a_grid_is_played_through_under_any_masks(text):
    rng, sizes = np.random.default_rng(0), jb.schedules.baba(4, 3000)
    agent = names.build(text, 4, sizes=sizes)
    for _ in range(10):
        state = agent.init()
        for size in sizes:
            mask = rng.permutation(4) <= rng.integers(3)
            counts, state = agent.allocate(KEY, state, size, available=mask)
            assert counts.sum() == size and not counts[~mask].any()
            state = agent.batchupdate(state, range(4), [0, 0.1, 0.9, 1], weights=counts)


@pytest.mark.slow
def test_bimed_splits_a_first_batch_among_the_available_arms():
    agent = jb.BIMED(5)
    counts = masked_allocations(agent, keys(1000), fed(agent, [[], [1.0]]), 300, MASK)
    assert_same_law(counts[:, MASK], np.random.default_rng(0).multinomial(300, [1 / 3] * 3, 1000))
    assert agent.play(KEY, agent.init(), available=[0, 0, 0, 1, 0])[0] == 3


@pytest.mark.parametrize(
    ("mask", "cause"),
    [([0, 0, 0], "no arm is available"), ([1, 1], "each of the 3 arms"), ([0, 1, 2], "not a list")],
)
def test_a_bad_mask_is_refused(mask, cause):
    agent = jb.UCB(3)
    with pytest.raises(ValueError, match=cause):
        agent.allocate(KEY, agent.init(), 5, available=mask)
    with pytest.raises(Exception, match=cause):
        masked_allocations(agent, keys(2), agent.init(), 5, np.array(mask)).block_until_ready()


@pytest.mark.parametrize(
    "agent",
    [jb.UCB(3), jb.BIMED(3, support=np.arange(5) / 4),
     *slow_except([jb.BIMED(3), jb.BIMED(3, capacity=900), jb.NPTS(3, alpha=0.2)])],
)  # fmt: skip
def test_a_weight_repeats_a_reward(agent):
    rng = np.random.default_rng(0)
    weighted = listed = agent.init()
    for most in (3, 9, 200):
        arms, rewards = rng.integers(-1, 3, 16), rng.integers(0, 5, 16) / 4
        weights = rng.integers(0, most, 16)
        unread = np.where(weights > 0, rewards, np.nan)
        weighted = agent.batchupdate(weighted, arms, unread, weights=weights)
        listed = agent.batchupdate(listed, np.repeat(arms, weights), np.repeat(rewards, weights))
        chex.assert_trees_all_equal(weighted[:3], listed[:3])
        if hasattr(agent, "divergences"):
            np.testing.assert_allclose(agent.divergences(weighted), agent.divergences(listed), 1e-3)
            if listed.points().exact.all():
                chex.assert_trees_all_equal(weighted.points(), listed.points())


@pytest.mark.slow
def test_weights_of_a_billion_are_exact():
    for agent in (jb.BIMED(2), jb.Thompson(2)):
        state = agent.batchupdate(agent.init(), [0, 0, 1], [1, 0, 1], weights=[10**9, 10**8 + 1, 7])
        assert state.observed.tolist() == state.pulls.tolist() == [1_100_000_001, 7]
        assert state.means[0] == np.float32(10**9 / 1_100_000_001)
    assert state.memory.heads.tolist() == [10**9, 7]


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, 0.5], "whole"),
        ([1, -1], "negative"),
        ([1], "lengths differ"),
        ([2**30] * 2, "overflows"),
    ],
)
def test_bad_weights_are_refused(weights, cause):
    agent = jb.UCB(2)
    for update in (agent.batchupdate, jax.jit(agent.batchupdate)):
        with pytest.raises(Exception, match=cause):
            state = update(agent.init(), np.arange(2), np.ones(2), weights=np.array(weights))
            jax.block_until_ready(state)


def test_an_agent_with_no_size_of_its_own_takes_what_is_offered():
    agent = jb.BIMED(3)
    decision, state = agent.decide(KEY, agent.init(), 50)
    assert not decision.done
    np.testing.assert_array_equal(decision.counts, agent.allocate(KEY, agent.init(), 50)[0])
    np.testing.assert_array_equal(decision.counts, state.pulls)


def test_a_grid_agent_decides_on_its_grid_and_then_is_done():
    agent = jb.BaSE(2, [4, 10, 30])
    state, taken = agent.init(), []
    for most in (100, 7, 100, 100):
        decision, state = agent.decide(KEY, state, most)
        taken.append((int(decision.counts.sum()), bool(decision.done)))
    assert taken == [(4, False), (7, False), (30, False), (0, True)]


def test_the_best_arm_has_the_largest_observed_mean():
    agent = jb.UCB(4)
    assert agent.best_arm(fed(agent, [[], [-2.0], [-1.0], []])) == 2
    assert agent.best_arm(fed(agent, [[1], [1, 1], [0], []])) == 1
    assert jb.Oracle([0.1, 0.7]).best_arm(jb.Oracle([0.1, 0.7]).init()) == 1


def test_random_draws_by_its_weights():
    weights = np.array([3, 0, 1e-3, 1]) * 1e30
    agent = agent_with(lambda state, size: jb.rules.Random(weights), 4)
    np.testing.assert_allclose(agent.probabilities(agent.init()), weights / weights.sum(), 1e-6)
    masked = agent.probabilities(agent.init(), available=[0, 1, 1, 1])
    np.testing.assert_allclose(masked, [0, 0, 1 / 1001, 1000 / 1001], 1e-6)
    for draw, size in ((allocations, 20), (allocations, 4000), (listed_counts, 100)):
        theirs = np.random.default_rng(0).multinomial(size, weights / weights.sum(), 3000)
        assert_same_law(draw(agent, keys(3000), agent.init(), size), theirs)


def thompson_chances(wins, losses, **options):
    agent, arms = jb.Thompson(len(wins)), np.arange(len(wins))
    rewards = np.repeat([1, 0], len(wins))
    state = agent.batchupdate(agent.init(), [*arms, *arms], rewards, weights=[*wins, *losses])
    return agent.probabilities(state, **options)


@pytest.mark.slow
def test_thompsons_chances_are_scipys():
    for case in reference("chance_best"):
        chances = thompson_chances(case["successes"], case["failures"])
        np.testing.assert_allclose(chances, case["chances"], atol=2e-4)


@pytest.mark.parametrize(
    ("wins", "losses"),
    [
        ([600, 494], [400, 506]),
        ([10**7, 3], [10**7, 30]),
        ([0, 12], [9000, 4400]),
        ([20, 0], [0, 2]),
    ],
)
def test_a_tiny_chance_keeps_its_size(wins, losses):
    laws = [stats.beta(1 + a, 1 + b) for a, b in zip(wins, losses, strict=True)]
    weak, strong = sorted(laws, key=lambda law: law.mean())
    ends = strong.ppf(1e-12), strong.isf(1e-12)
    exact = integrate.quad(lambda x: strong.pdf(x) * weak.sf(x), *ends, epsabs=0, limit=200)[0]
    assert 1e-7 < exact < 1e-3
    assert thompson_chances(wins, losses).min() == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize(
    "text",
    exhaustive_except(
        ["thompson", "thompson:family=gaussian", "npts", "npts:alpha=0.3"], "thompson"
    ),
)
def test_probabilities_are_those_of_the_pulls(text):
    agent = names.build(text, 4)
    state = fed(agent, [[0, 1, 1], [1] * 9, [0.5, 0.25] * 5, [1, 0] * 20])
    mask = np.array([True, False, True, True])
    chances = np.float64(agent.probabilities(state, available=mask))
    counts = np.bincount(agent.batchplay(KEY, state, 8000, available=mask)[0], minlength=4)
    assert chances[1] == 0
    assert stats.chisquare(counts[mask], 8000 * chances[mask] / chances.sum()).pvalue > 1e-3


def test_only_independent_draws_have_probabilities():
    assert jb.Uniform(4).probabilities(jb.Uniform(4).init()).tolist() == [0.25] * 4
    with pytest.raises(ValueError, match="not independent draws"):
        jb.UCB(2).probabilities(jb.UCB(2).init())


@pytest.mark.exhaustive
def test_once_a_batch_work_happens_once_a_batch():
    agent = agent_with(
        lambda state, size: jb.rules.Random(jnp.ones(3, bool)),
        initial_memory=lambda self: 0.0,
        open_batch=lambda self, key, state, size: state.memory / 2,
        remember=lambda self, state, arms, rewards, repeats: state.memory + repeats.sum(),
    )
    assert jb.rollout(KEY, agent, jb.envs.Beta([1.0] * 3, 1.0), [1000] * 2).state.memory == 1500
    jb.testing.check_agent(agent)
