"""The agents behind `recommended`: their formulas, their invariances and their regret."""

import chex
import jax
import numpy as np
import pytest
from helpers import exact_kinf, exhaustive_except, fed, reference

import jbandits as jb
from jbandits.agents import names
from jbandits.envs import Bernoulli, Gaussian, Piecewise

KEY = jax.random.key(0)
KINDS = {
    "plain": {},
    "horizon": {"horizon": 5000},
    "no bound": {"bound": None},
    "drift": {"drift": True},
    "all three": {"bound": None, "horizon": 5000, "drift": True},
}


def regrets(agent, env, sizes, runs):
    return jb.simulate(agent, env, sizes, runs, seed=11, checkpoints=1).regret[:, -1]


def growing(horizon):
    return jb.schedules.cut(lambda number: int(np.ceil(2 * 1.2**number)), horizon)


def random_histories(rng, count=40):
    for _ in range(count):
        yield [np.float64(np.float32(rng.beta(2, 2, rng.integers(2, 40)))) for _ in range(3)]


def greedy_counts(index, pulls, size):
    counts = np.array(pulls)
    for _ in range(size):
        counts[np.argmin(index(counts))] += 1
    return counts - pulls


@pytest.mark.parametrize("kind", exhaustive_except(["horizon", "no bound", "drift", "all three"]))
def test_each_keeps_the_contract(kind):
    jb.testing.check_agent(jb.recommended(3, **KINDS[kind]))


@pytest.mark.parametrize("dropped", [None, "shrinkage", "doubt", "boost", "thrift"])
def test_smoothed_imed_follows_its_formula_and_needs_each_correction(dropped):
    settings = {"shrinkage": 2, "doubt": 0.7, "boost": 1, "thrift": 2.25}
    settings |= {dropped: int(dropped == "thrift")}
    agent, agreed = jb.recommended(3), []
    for histories in random_histories(np.random.default_rng(0)):
        pulls, means = np.array([len(h) for h in histories]), [h.mean() for h in histories]
        (second, best), leaders = np.sort(means)[-2:], pulls[np.argmax(means)]
        target = np.average([best, second], weights=[leaders, settings["shrinkage"]])
        targets = target - (1 - target) * settings["doubt"] / pulls
        k = np.array([exact_kinf(*pair, 1) for pair in zip(histories, targets, strict=True)])
        k *= leaders / (leaders + pulls) * (1 + settings["boost"] / np.log(pulls.sum()))
        handicaps = np.where(k > 0, settings["thrift"], 1)
        expected = greedy_counts(lambda n, k=k, h=handicaps: n * k + np.log(n * h), pulls, 1000)
        counts = agent.allocate(KEY, fed(agent, histories), 1000)[0]
        agreed.append(abs(counts - expected).max() <= 1)  # two leaders may tie
    assert np.mean(agreed) < 0.6 if dropped else all(agreed)


@pytest.mark.parametrize(
    ("horizon", "size", "ahead"),
    [(5000, 20, lambda t: 5000 - t), (5000, 3000, lambda t: 5000 - t), (5, 300, lambda t: 8 * t)],
)
def test_moment_ucb_follows_its_formula(horizon, size, ahead):
    agent = jb.recommended(3, horizon=horizon)
    for histories in random_histories(np.random.default_rng(1), 10):
        pulls, shortfalls = np.array([len(h) for h in histories]), [1 - h for h in histories]
        typical = sum((y**2).mean() for y in shortfalls) / sum(y.mean() for y in shortfalls)
        first, second = (
            np.array([((y**p).sum() + typical**p) / (len(y) + 2.3) for y in shortfalls])
            for p in (1, 2)
        )
        half, spread = ahead(pulls.sum() + size) / 2, second / first**2

        def index(n, first=first, spread=spread, half=half):
            x = np.log1p(half / (n + 2.3))
            k = x**2 / (x + 7) / (n + 2.3)
            return np.log(first) - np.sqrt(2 * (spread - 1) * k) - spread * k

        counts = agent.allocate(KEY, fed(agent, histories), size)[0]
        np.testing.assert_array_equal(counts, greedy_counts(index, pulls, size))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_each_is_unchanged_by_shift_and_scale(kind):
    def counts(histories, scale, shift):
        bound = KINDS[kind].get("bound", scale + shift)
        agent = jb.recommended(3, **KINDS[kind] | {"bound": bound})
        moved = [np.round(256 * history) / 256 * scale + shift for history in histories]
        return agent.allocate(KEY, fed(agent, moved), 2000)[0]

    # SmoothedIMED reads means in plain floats, of which a large offset leaves few digits.
    far = 8 if kind == "plain" else 2**15
    for histories in random_histories(np.random.default_rng(2), 4):
        for scale, shift in ((2.0**-70, 0), (2.0**80, 0), (1, far), (3, -far)):
            np.testing.assert_allclose(
                counts(histories, scale, shift), counts(histories, 1, 0), atol=2
            )


@pytest.mark.parametrize("kind", KINDS)
def test_each_splits_evenly_what_it_cannot_tell_apart(kind):
    agent = jb.recommended(3, **KINDS[kind])
    for state in (agent.init(), fed(agent, [[1.0] * 5] * 3), fed(agent, [[0.0]] * 3)):
        assert agent.allocate(KEY, state, 3000)[0].tolist() == [1000] * 3
    counts = np.int64(agent.allocate(KEY, agent.init(), 2**31 - 1)[0])
    assert counts.sum() == 2**31 - 1
    np.testing.assert_allclose(counts, 2**31 / 3, rtol=1e-4)


@pytest.mark.parametrize("kind", exhaustive_except(KINDS, quick=["all three"]))
def test_a_masked_arm_plays_no_part(kind):
    three, two = (jb.recommended(arms, **KINDS[kind] | {"horizon": None}) for arms in (3, 2))
    for histories in random_histories(np.random.default_rng(3), 4):
        state = fed(three, [*histories[:2], np.ones(9)])
        masked = three.allocate(KEY, state, 500, available=[True, True, False])[0]
        np.testing.assert_array_equal(
            masked, [*two.allocate(KEY, fed(two, histories[:2]), 500)[0], 0]
        )


@pytest.mark.exhaustive
def test_counts_of_values_and_the_rewards_themselves_give_the_same_batch():
    env = jb.envs.Binomial(4, [0.45, 0.5, 0.4])
    agent = jb.recommended(3, env.bounds[1], horizon=10**5)
    tallied = jb.rollout(KEY, agent, env, [300]).state
    values, weights, _ = map(np.ravel, tallied.points())
    listed = agent.batchupdate(agent.init(), np.repeat(range(3), 5), values, weights=weights)
    counts = [agent.allocate(KEY, state, 5000)[0] for state in (tallied, listed)]
    np.testing.assert_allclose(*counts, atol=1)
    assert np.count_nonzero(counts[0]) > 1


@pytest.mark.exhaustive
@pytest.mark.parametrize("horizon", [None, 10**7])
def test_it_does_not_lock_in(horizon):
    agents, env = (jb.recommended(2, horizon=horizon), jb.IMED(2)), Bernoulli([0.5, 0.6])
    ours, imed = (regrets(agent, env, growing(10**7), 100_000).mean() for agent in agents)
    assert ours < 1.05 * imed


@pytest.mark.parametrize("number", exhaustive_except(range(4), quick=[1]))
def test_with_a_horizon_it_is_near_the_exact_optimum(number):
    case = reference("bayes")[number]
    agent = jb.recommended(2, horizon=sum(case["sizes"]))
    found = regrets(
        agent, lambda key: Bernoulli(jax.random.uniform(key, (2,))), case["sizes"], 10**5
    )
    assert 0.985 < found.mean() / case["regret"] < 1.06


def test_in_few_batches_of_its_own_it_beats_thompson_one_pull_at_a_time():
    env = Bernoulli([0.1, 0.01, 0.01, 0.01, 0.03, 0.03, 0.03, 0.05, 0.05, 0.05])
    agent = jb.recommended(10, horizon=20_000)
    result = jb.simulate(agent, env, jb.schedules.adaptive(20_000), 1000)
    assert (result.pulls.sum(axis=1) == 20_000).all() and result.num_batches.mean() < 20
    assert result.regret[:, -1].mean() < 94.2  # Baudry, Kaufmann and Maillard 2020


def test_a_batch_of_its_own_size_ends_at_the_horizon():
    agent = jb.recommended(3, horizon=100)
    decision, _ = agent.decide(KEY, fed(agent, [[0.0, 1.0] * 15] * 3), 10**6)
    assert decision.counts.sum() == 10


@pytest.mark.parametrize("kind", ["horizon", "all three"])
def test_a_saved_state_opens_whole(kind, tmp_path):
    agent = jb.recommended(3, **KINDS[kind])
    state = fed(agent, [[0.2, 0.4], [0.9], []])
    jb.storage.save_state(agent, state, tmp_path / "state.npz")
    chex.assert_trees_all_equal(jb.storage.load_state(agent, tmp_path / "state.npz"), state)


@pytest.mark.exhaustive
@pytest.mark.parametrize("means", [[0.15, 0.25, 0.85], [0.1, 0.9, 0.5]])
def test_it_costs_no_more_than_imed_where_the_best_arm_is_plain(means):
    agents, sizes = (jb.recommended(3), jb.IMED(3)), jb.schedules.exp(10_000)
    ours, imed = (regrets(agent, Bernoulli(means), sizes, 20_000).mean() for agent in agents)
    assert ours < imed


@pytest.mark.exhaustive
def test_with_no_bound_it_matches_an_agent_that_is_told_sigma():
    env, sizes = Gaussian([-3e5, -3e5 + 20, -3e5 + 50], 40.0), [25] * 200
    agents = jb.recommended(3, None), jb.IMED(3, family="gaussian", sigma=40.0)
    ours, told = (regrets(agent, env, sizes, 1000).mean() for agent in agents)
    assert ours < 1.1 * told


def test_with_no_bound_one_bad_reward_does_not_write_an_arm_off():
    agent = jb.recommended(2, None)
    state = fed(agent, [np.tile([0.99, 1.01], 500), [-50.0]])
    assert agent.allocate(KEY, state, 100)[0][1] > 0


@pytest.mark.parametrize("bound", exhaustive_except([1.0, None], quick=[1.0]))
def test_with_drift_it_follows_the_best_arm_and_pays_little_if_that_stays(bound):
    phases = [Bernoulli(np.roll([0.3, 0.5, 0.7], turn)) for turn in range(4)]
    agent, sizes = jb.recommended(3, bound, drift=True), [25] * 480
    moving, steady = (
        jb.simulate(agent, Piecewise(pieces, changes=[3000, 6000, 9000]), sizes, 256)
        for pieces in (phases, phases[:1] * 4)
    )
    assert moving.regret[:, -1].mean() < 250  # staying on the first best arm loses 1,800
    assert moving.simple_regret.mean() < 0.005 and steady.regret[:, -1].mean() < 70


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"horizon": 0}, "horizon must be at least 1"),
        ({"horizon": 10.5}, "whole number"),
        ({"horizon": 2**31}, "overflows"),
        ({"goal": "best"}, "unknown goal"),
        ({"delta": 0.1}, "delta has no effect"),
        ({"goal": "best_arm", "horizon": 9, "drift": True}, "no one best arm"),
        ({"drift": 1000}, "True or False"),
        ({"bound": np.nan, "drift": True}, "bound must be finite"),
    ],
)
def test_it_refuses_what_makes_no_sense(facts, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        jb.recommended(3, **facts)


def test_by_name_it_is_told_the_horizon_and_a_missing_bound():
    agent = names.build("recommended", 3, bound=None, sizes=[30, 70])
    assert agent.horizon == 100 and agent.bound is None
    assert isinstance(names.build("recommended:horizon=none", 3, sizes=[9]), jb.SmoothedIMED)
    assert isinstance(names.build("recommended:drift=true", 3), jb.RestartingUCB)
