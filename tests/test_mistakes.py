"""A user's mistake is an error, never a result."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import agent_with, exhaustive_except, fed, keys
from jbandits.rules import Fixed, LargestDraw, LeastIndex, Random, Rule

import jbandits as jb

KEY = jax.random.key(0)
ARMS = jnp.arange(3)
COINS = jb.envs.Bernoulli([0.2, 0.5, 0.8])


class Beyond(Rule):
    def choose(self, key, taken):
        return jnp.array(3)


def rarely_nan(key):
    draws = jax.random.uniform(key, (3,))
    return jnp.where(draws > 0.9, jnp.nan, draws)


BROKEN = {
    "NaN index": (lambda s, size: LeastIndex(s.pulls, lambda n: n * jnp.nan), "index is NaN"),
    "one late NaN": (
        lambda s, size: LeastIndex(s.pulls, lambda n: jnp.where((ARMS == 1) & (n > 4), jnp.nan, n)),
        "index is NaN",
    ),
    "falling index": (lambda s, size: LeastIndex(s.pulls, lambda n: 1 / n), "index falls"),
    "NaN draw": (lambda s, size: LargestDraw(rarely_nan), "draw is NaN"),
    "short counts": (lambda s, size: Fixed(jnp.full(3, size // 3)), "sum to the size"),
    "negative counts": (lambda s, size: Fixed(jnp.array([size + 1, -1, 0])), "not negative"),
    "fractions": (lambda s, size: Fixed(jnp.array([size + 0.0, 0.5, -0.5])), "must be whole"),
    "unknown arm": (lambda s, size: Beyond(), "sum to the size"),
    "no arm": (lambda s, size: Random(jnp.zeros(3, bool)), "allows no arm"),
    "negative weight": (lambda s, size: Random(ARMS - 0.5), "not negative"),
    "NaN weight": (lambda s, size: Random(ARMS / ARMS), "must be finite"),
}


@pytest.mark.parametrize(
    "name", exhaustive_except(BROKEN, "NaN index", "no arm", quick=["short counts"])
)
def test_a_broken_rule_is_refused_by_every_door(name):
    make_rule, cause = BROKEN[name]
    agent = agent_with(make_rule)
    with pytest.raises(ValueError, match=cause):
        jb.stateful.Stateful(agent, seed=0).batchplay(20)
    with pytest.raises(AssertionError, match=cause):
        jb.testing.check_agent(agent, [20])
    for size in (20, 100):
        with pytest.raises(ValueError, match=cause):
            jb.simulate(agent, COINS, [size] * 3, runs=100)
    with pytest.raises(Exception, match=cause):
        run = jax.vmap(lambda key: agent.allocate(key, agent.init(), 100)[0])
        jax.jit(run)(keys(3)).block_until_ready()


@pytest.mark.slow
def test_an_index_that_dips_fails_the_contract():
    agent = agent_with(lambda s, size: LeastIndex(s.pulls, lambda n: n - 9 * (abs(n - 60) < 3)))
    with pytest.raises(AssertionError, match="index falls"):
        jb.testing.check_agent(agent, [5])


def test_an_index_need_not_be_defined_where_it_is_not_read():
    agent = agent_with(lambda s, size: LeastIndex(s.pulls, lambda n: n * s.pulls / s.pulls))
    assert agent.allocate(KEY, fed(agent, [[1], [], [1]]), 8, available=[1, 0, 1])[0].sum() == 8
    assert agent.play(KEY, agent.init())[0] == 0


def test_a_rule_that_ignores_the_mask_is_refused():
    agent = agent_with(lambda s, size: Fixed(jnp.array([size, 0, 0])))
    with pytest.raises(ValueError, match="not available"):
        agent.allocate(KEY, agent.init(), 5, available=[0, 1, 1])


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"choose_size": lambda self, state, most: -1}, "choose_size must be"),
        ({"choose_size": lambda self, state, most: most / 7}, "choose_size must be"),
        ({"best_arm": lambda self, state: jnp.array(3)}, "not one of its arms"),
        (
            {"decide": lambda self, key, state, most: (jb.Decision(ARMS + most, False), state)},
            "sum",
        ),
    ],
)
def test_a_broken_decision_is_refused(members, cause):
    agent = agent_with(lambda s, size: Random(ARMS), **members)
    with pytest.raises(ValueError, match=cause):
        jb.rollout(KEY, agent, COINS, jb.schedules.adaptive(100))


@pytest.mark.parametrize(
    ("make_rule", "cause"),
    [
        (lambda s, size: ARMS, "must return a Rule"),
        (lambda s, size: Fixed(size), "one value for each arm"),
        (lambda s, size: Random(jnp.ones(4)), "one value for each arm"),
        (lambda s, size: LeastIndex(s.pulls, jnp.sum), "one value for each arm"),
    ],
)
def test_a_rule_of_the_wrong_form_is_refused(make_rule, cause):
    agent = agent_with(make_rule)
    with pytest.raises((TypeError, ValueError), match=cause):
        agent.allocate(KEY, agent.init(), 5)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "remember",
    [
        lambda self, state, arms, rewards, repeats: state.memory / 2 + repeats.sum(),
        lambda self, state, arms, rewards, repeats: state.memory + (repeats > 0).sum(),
        lambda self, state, arms, rewards, repeats: state.memory + (rewards % 1 > 0).any(),
    ],
    ids=["decay", "no repeats", "only with continuous rewards"],
)
def test_memory_that_depends_on_chunks_fails_the_contract(remember):
    agent = agent_with(
        lambda s, size: Random(ARMS), initial_memory=lambda self: jnp.zeros(()), remember=remember
    )
    with pytest.raises(AssertionError, match="chunked"):
        jb.testing.check_agent(agent)


@pytest.mark.parametrize(
    ("agent", "other"),
    [
        (jb.IMED(3), jb.BIMED(3)),
        (jb.UCB(3), jb.Uniform(3)),
        (jb.Thompson(3), jb.Thompson(3, family="gaussian")),
        (jb.NPTS(3, alpha=0.1), jb.NPTS(3)),
        (jb.BaSE(3, [5, 9]), jb.BaSE(3, [5, 8])),
    ],
)
def test_another_agents_state_is_refused(agent, other):
    state = other.init()
    for call in (
        lambda: agent.allocate(KEY, state, 5),
        lambda: agent.batchupdate(state, [0], [1.0]),
        lambda: agent.best_arm(state),
        lambda: jb.rollout(KEY, agent, COINS, [5], state=state),
        lambda: jax.jit(agent.allocate)(KEY, state, 5)[0].block_until_ready(),
    ):
        with pytest.raises(Exception, match=r"another agent's state|(another|its own) grid"):
            call()


def test_a_state_with_rewards_above_the_bound_is_refused():
    state = fed(jb.BIMED(2, 10), [[3.0], [5.0]])
    with pytest.raises(ValueError, match="another agent's state"):
        jb.BIMED(2).allocate(KEY, state, 5)
    assert np.isfinite(jb.BIMED(2, 20).divergences(state)).all()
