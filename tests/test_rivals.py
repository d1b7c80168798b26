"""MED, EXP3, discounted UCB and batched Thompson sampling, against plain loops of their rules."""

import jax
import numpy as np
import pytest
from helpers import assert_same_law, exact_kinf, fed, keys
from scipy.special import softmax

import jbandits as jb
from jbandits.stats.moments import Moments

KEY = jax.random.key(0)


def test_med_draws_by_kinf():
    histories = [[0.25, 0.5, 0.75, 0.125], [0.5, 0.875], [0.5] * 9]
    agent = jb.MED(3)
    expected = softmax([-len(history) * exact_kinf(history, 0.6875, 1) for history in histories])
    np.testing.assert_allclose(agent.probabilities(fed(agent, histories)), expected, rtol=1e-4)


@pytest.mark.parametrize("horizon", [None, 50])
def test_exp3_weighs_each_reward_by_its_chance(horizon):
    rng, agent = np.random.default_rng(0), jb.EXP3(3, horizon=horizon, lower=-1, bound=3)
    state, gains = agent.init(), np.zeros(3)
    for number, key in enumerate(keys(20)):
        gamma = min(1, np.sqrt(3 * np.log(3) / (np.e - 1) / (horizon or max(5 * number, 1))))
        chances = (1 - gamma) * softmax(gamma * gains / 3) + gamma / 3
        np.testing.assert_allclose(agent.probabilities(state), chances, rtol=1e-4)
        arms, state = agent.batchplay(key, state, 5)
        arms = np.asarray(arms)
        scaled = rng.random(5) * (arms + 1) / 3
        state = agent.batchupdate(state, arms, 4 * scaled - 1)
        np.add.at(gains, arms, scaled / chances[arms])


def test_discounted_ucb_plays_as_in_its_paper():
    rng, agent = np.random.default_rng(0), jb.DiscountedUCB(3, discount=0.95, xi=0.05)
    state, counts, sums = agent.init(), np.zeros(3), np.zeros(3)
    for time in range(200):
        arm, state = agent.play(KEY, state)
        if time >= 3:
            indexes = sums / counts + 2 * np.sqrt(0.05 * np.log(counts.sum()) / counts)
            assert arm == indexes.argmax()
        reward = rng.random() * (1 if int(arm) == time // 70 else 0.4)
        state, pulled = agent.update(state, arm, reward), np.arange(3) == int(arm)
        counts, sums = 0.95 * counts + pulled, 0.95 * sums + pulled * reward
    assert agent.best_arm(state) == 2


@pytest.mark.parametrize("most", [10**6, 25, 3])
def test_batched_thompson_ends_a_batch_when_a_count_reaches_a_power_of_two(most):
    rng, agent = np.random.default_rng(0), jb.BatchedThompson(3)
    wins, losses, runs = np.array([20, 3, 9]), np.array([20, 5, 9]), 4000
    state = fed(agent, [[1] * w + [0] * n for w, n in zip(wins, losses, strict=True)])
    room = np.array([64, 16, 32]) - wins - losses

    draws = rng.beta(1 + wins, 1 + losses, (runs, room.sum(), 3)).argmax(axis=2)
    counts = np.eye(3)[draws].cumsum(axis=1)
    ends = np.minimum((counts == room).any(axis=2).argmax(axis=1), most - 1)
    ours = np.asarray(decisions(agent, keys(runs), state, most))
    assert ((ours == room).any(axis=1) | (ours.sum(axis=1) == most)).all()
    assert (ours <= room).all() and ours.sum(axis=1).max() <= most
    assert_same_law(ours, counts[np.arange(runs), ends])


@jax.jit
def decisions(agent, batch_keys, state, most):
    return jax.vmap(lambda key: agent.decide(key, state, most)[0].counts)(batch_keys)


@pytest.mark.exhaustive
def test_batched_thompson_needs_few_batches_for_little_more_regret():
    env, sizes = jb.envs.Bernoulli([0.8, 0.9]), jb.schedules.adaptive(20_000)
    result = jb.simulate(jb.BatchedThompson(2), env, sizes, 2000)
    assert (result.pulls.sum(axis=1) == 20_000).all() and result.num_batches.max() <= 30
    assert result.regret[:, -1].mean() < 1.5 * 11.2  # Thompson's, by Baudry, Kaufmann and Maillard


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-25, 0), (1e25, 0), (1, 1e6)])
@pytest.mark.parametrize("num_arms", [3, 20])
def test_moments_agree_with_numpy_however_the_rewards_come(scale, offset, num_arms):
    rng = np.random.default_rng(0)
    arms, repeats = rng.integers(num_arms - 1, size=(40, 16)), rng.integers(4, size=(40, 16))
    rewards = np.float32(offset + scale * rng.normal(arms / num_arms))
    found = Moments.empty(num_arms)
    for chunk in zip(arms, rewards, repeats, strict=True):
        found = added(found, *chunk)
    for arm in range(num_arms - 1):
        own = np.repeat(np.float64(rewards[arms == arm]), repeats[arms == arm])
        weight, leading, rest, deviation = np.float64(found)[:, arm]
        assert weight == len(own) and abs(leading + rest - own.mean()) < 1e-5 * scale
        assert deviation == pytest.approx(own.std(), rel=1e-4)
    assert not np.float64(found)[:, -1].any()


added = jax.jit(Moments.added)
