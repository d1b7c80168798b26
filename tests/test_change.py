"""Environments that change with time, and resumed runs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbandits as jb
from jbandits.envs import Bernoulli, Categorical, Changing, Gaussian, Piecewise

KEY = jax.random.key(0)
FIRST, SECOND = Bernoulli([0.9, 0.1]), Bernoulli([0.2, 0.7])
STUBBORN = jb.Oracle([1, 0])


class Fading(Changing):
    start: jax.Array

    def at(self, time):
        return Bernoulli(self.start * jnp.array([1 - time / 1000, 1]))


def test_regret_is_summed_batch_by_batch():
    env = Piecewise([FIRST, SECOND, FIRST], changes=[500, 750])  # the batch from 700 is in SECOND
    result = jb.simulate(STUBBORN, env, [100] * 10, runs=60)
    np.testing.assert_allclose(result.regret[7], [0] * 5 + [50, 100, 150, 150, 150], rtol=1e-6)
    assert not result.simple_regret.any()
    assert jb.rollout(KEY, STUBBORN, env, [100] * 8).simple_regret == pytest.approx(0.5)


@pytest.mark.slow
def test_a_users_environment_changes_with_time():
    def prior(key):
        return Fading(jnp.array([0.8, 0.4]) + 0 * jax.random.uniform(key))

    gaps = np.maximum(0.4 - 0.8 * (1 - np.arange(0, 1000, 10) / 1000), 0)
    for env in (prior(KEY), prior):
        result = jb.simulate(STUBBORN, env, [10] * 100, runs=60)
        np.testing.assert_allclose(result.regret[0], 10 * gaps.cumsum(), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 3])
@pytest.mark.parametrize(
    "later", [Categorical([0, 5], [[0, 1], [1, 0]]), Gaussian([5.0, 0.0], 0.0)], ids=["few", "any"]
)
def test_a_late_reward_is_that_of_the_time_of_its_pull(later, delay):
    env = Piecewise([Bernoulli([1, 0]), later], [40])
    state = jb.rollout(KEY, STUBBORN, env, [10] * (6 + delay), delay=delay).state
    assert state.means[0] == pytest.approx((40 + 5 * 20) / 60)


@pytest.mark.exhaustive
def test_equal_pieces_play_as_the_steady_environment():
    for env in (FIRST, jb.envs.Beta([2.0, 3.0], 2.0)):
        steady, pieces = (
            jb.simulate(jb.BIMED(2), own, [10] * 30, 60)
            for own in (env, Piecewise([env] * 3, [7, 99]))
        )
        np.testing.assert_array_equal(pieces.pulls, steady.pulls)
        np.testing.assert_allclose(pieces.regret, steady.regret, rtol=1e-6)


def test_changes_and_pieces_can_be_mapped():
    def regret(change, mean):
        env = Piecewise([FIRST, Bernoulli(jnp.array([0, mean]))], change[None])
        return jb.rollout(KEY, STUBBORN, env, [10] * 10).regret[-1]

    mapped = jax.jit(jax.vmap(regret))(jnp.array([20, 90]), jnp.array([0.5, 1.0]))
    np.testing.assert_allclose(mapped, [40, 10])


@pytest.mark.slow
@pytest.mark.parametrize("stored", [False, True])
def test_resuming_elsewhere_is_a_change_at_that_time(stored, tmp_path):
    agent, sizes = jb.UCB(2), [10] * 50
    whole = jb.rollout(KEY, agent, Piecewise([FIRST, SECOND], [500]), sizes * 2)
    state = jb.rollout(KEY, agent, FIRST, sizes).state
    if stored:
        jb.storage.save_state(agent, state, tmp_path / "s.npz")
        state = jb.storage.load_state(agent, tmp_path / "s.npz")
    for env in (SECOND, Piecewise([FIRST, SECOND], [500])):
        rest = jb.rollout(KEY, agent, env, sizes, state=state)
        np.testing.assert_allclose(rest.regret, whole.regret[50:], rtol=1e-5)


def test_pulls_from_outside_a_rollout_are_scored_as_it_begins():
    state = STUBBORN.batchupdate(STUBBORN.init(), [1] * 5, [1] * 5)
    state = state._replace(buffer=jb.rollout(KEY, STUBBORN, FIRST, []).state.buffer)
    trace = jb.rollout(KEY, STUBBORN, Piecewise([FIRST, SECOND], [15]), [10, 10], state=state)
    np.testing.assert_allclose(trace.regret, [4, 9], rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Piecewise([], []), "empty"),
        (lambda: Piecewise([FIRST, SECOND], []), "2 pieces need 1 changes"),
        (lambda: Piecewise([FIRST] * 3, [5, 5]), "must increase"),
        (lambda: Piecewise([FIRST] * 2, [0.5]), "whole number"),
        (lambda: Piecewise([FIRST, Bernoulli([0.5])], [5]), "same number of arms"),
        (lambda: Piecewise([FIRST, [0.5, 0.5]], [5]), "steady Environment"),
        (lambda: jb.simulate(jb.BIMED(2), Piecewise([FIRST, Gaussian([0, 0])], [9]), [1]), "bound"),
    ],
)
def test_bad_pieces_are_refused(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()


def test_an_environment_that_outgrows_its_bounds_is_refused():
    class Growing(Changing):
        def at(self, time):
            return Categorical(jnp.array([0, 1 + time / 10]), np.full((2, 2), 0.5))

    with pytest.raises(ValueError, match="outside its own bounds"):
        jb.simulate(jb.BIMED(2), Growing(), [10] * 3, runs=2)
