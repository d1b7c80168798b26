"""What the author of an agent relies on: `jb.klinf` over `state.points()`, and no gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import exact_kinf, fed

import jbandits as jb

kinfs = jax.vmap(jb.klinf, in_axes=(0, None, None, 0))


class ByPoints(jb.BoundedAgent):
    def rule(self, key, state, size):
        values, weights, _ = state.points()
        best, behind = state.standings()
        kinf = jnp.where(behind, kinfs(values, best, self.bound, weights), 0)
        return jb.rules.LeastIndex(state.pulls, lambda n: n * kinf + jnp.log(n))


@pytest.mark.parametrize(
    ("agent", "shift"),
    [
        (ByPoints(3), 0),
        (ByPoints(3, -4.0), -5),  # the padding's zeros are then above the bound
        (ByPoints(3, capacity=2), 0),
        (ByPoints(3, support=(0, 0.25, 0.5, 1)), 0),
        (jb.NPTS(3, alpha=0.5), 0),
    ],
    ids=["raw", "negative", "bins", "counts", "clusters"],
)
def test_an_arm_with_no_reward_has_kinf_0_in_every_buffer(agent, shift):
    def divergences(state):
        values, weights, _ = state.points()
        return kinfs(values, 0.75 + shift, agent.bound, weights)

    assert divergences(agent.init()).tolist() == [0, 0, 0]
    rewards = np.array([0, 0.25, 0.5, 1])
    state = fed(agent, [[], rewards + shift, [1 + shift]])
    np.testing.assert_allclose(divergences(state), [0, exact_kinf(rewards, 0.75, 1), 0], rtol=1e-3)


@pytest.mark.parametrize(
    "env",
    [
        jb.envs.Bernoulli([0.3, 0.5, 0.7]),
        pytest.param(jb.envs.Beta([2, 3, 4], [3, 3, 3]), marks=pytest.mark.exhaustive),
    ],
    ids=["counts", "bins"],
)
def test_a_rule_on_the_points_plays_as_imed_from_the_first_batch(env):
    ours, theirs = (
        jb.simulate(agent, env, [2] * 100, runs=32, delay=1).pulls
        for agent in (ByPoints(3), jb.IMED(3))
    )
    assert (np.asarray(ours) == np.asarray(theirs)).all(axis=1).mean() > 0.9  # but for near ties


def test_a_state_without_rewards_says_who_keeps_them():
    with pytest.raises(ValueError, match="BoundedAgent"):
        jb.UCB(2).init().points()


@pytest.mark.parametrize("agent", [jb.UCB(2), pytest.param(jb.IMED(2), marks=pytest.mark.slow)])
def test_gradients_stop_at_an_agent(agent):
    def loss(rewards):
        state = agent.batchupdate(agent.init(), jnp.array([0, 1]), rewards)
        counts, state = agent.allocate(jax.random.key(0), state, 10)
        return counts @ rewards + state.means.sum(), counts

    slopes, counts = jax.jit(jax.grad(loss, has_aux=True))(jnp.array([0.2, 0.7]))
    np.testing.assert_array_equal(slopes, counts)
