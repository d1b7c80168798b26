import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import (
    allocations,
    assert_same_law,
    assert_same_mean,
    exhaustive_except,
    fed,
    keys,
    listed_counts,
    reference,
)

import jbandits as jb
from jbandits._xla import platforms
from jbandits.agents.bimed import counts as closed_forms
from jbandits.agents.bimed import fast, lots, ties
from jbandits.agents.bimed.rule import BIMEDRule, PlainBIMED
from jbandits.buffers import History

KEY = jax.random.key(0)
THREE = jb.BIMED(3)


def ownerless(state):
    return state._replace(record=None)


@pytest.mark.slow
def test_batches_are_those_of_statrl():
    for case in reference("allocations"):
        agent, plain = (kind(len(case["histories"])) for kind in (jb.BIMED, PlainBIMED))
        state = fed(agent, case["histories"])
        assert agent.batchplay(KEY, state, case["size"])[0].tolist() == case["arms"]
        assert plain.batchplay(KEY, ownerless(state), case["size"])[0].tolist() == case["arms"]
        counts, _ = agent.allocate(KEY, state, case["size"])
        assert counts.tolist() == np.bincount(case["arms"], minlength=agent.num_arms).tolist()


@pytest.mark.parametrize("case", reference("ties"))
def test_ties_have_the_law_of_statrl(case):
    agent = jb.BIMED(len(case["histories"]))
    state = fed(agent, case["histories"])
    for draw in (allocations, listed_counts):
        counts = np.asarray(draw(agent, keys(30_000), state, case["size"]))
        assert_same_mean(counts, case["mean"], case["sd"], case["draws"])
        np.testing.assert_allclose(counts.std(axis=0), case["sd"], rtol=0.1)


@pytest.mark.parametrize("case", reference("regret"))
@pytest.mark.slow
def test_regret_is_that_of_statrl(case):
    locs = case["locs"]
    env = (
        jb.envs.TruncatedGaussian(locs, case["sigma"]) if case["sigma"] else jb.envs.Bernoulli(locs)
    )
    regret = jb.simulate(jb.BIMED(len(locs)), env, case["sizes"], runs=4000).regret[:, -1]
    assert_same_mean(regret, case["mean"], case["sd"], case["runs"])


def random_state(agent, rng, draw):
    histories = [draw(int(10 ** rng.uniform(0, 3.2))) for _ in range(agent.num_arms)]
    state = fed(agent, histories)
    return state._replace(
        pulls=state.pulls + np.int32(rng.integers(0, 2) * rng.integers(0, 9, agent.num_arms))
    )


@pytest.mark.parametrize("masked", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_each_fast_form_gives_the_pulls_of_the_plain_rule_without_ties(masked):
    rng, agent, plain = np.random.default_rng(0), jb.BIMED(6), PlainBIMED(6)
    for _ in range(300):
        state = random_state(agent, rng, lambda n: rng.beta(rng.uniform(2, 3), 2, n))
        size = int(10 ** rng.uniform(0, 3))
        mask = rng.permutation(6) <= rng.integers(6) if masked else None
        arms, after = plain.padded_batchplay(KEY, ownerless(state), size, mask)
        np.testing.assert_array_equal(agent.padded_batchplay(KEY, state, size, mask)[0], arms)
        np.testing.assert_array_equal(
            agent.allocate(KEY, state, size, available=mask)[1].pulls, after.pulls
        )


@pytest.mark.slow
@pytest.mark.parametrize("size", [10, 500])
def test_many_runs_at_once_get_the_pulls_of_the_plain_rule(size):
    agent, env = jb.BIMED(4), jb.envs.TruncatedGaussian([0.3, 0.5, 0.55, 0.6], 0.3)
    states = jax.vmap(lambda key: jb.rollout(key, agent, env, [30] * 10).state)(keys(300))
    states = ownerless(states)
    quick, plain = (
        jax.vmap(lambda state, a=own: a.allocate(KEY, state, size)[0])(states)
        for own in (agent, PlainBIMED(4))
    )
    # Leaders that are tied with an arm never pulled draw lots, which the two do differently.
    untied = (states.pulls > 0).all(axis=1)
    assert 0.05 < (plain.max(axis=1) < size).mean() < 0.95
    np.testing.assert_array_equal(quick[untied], plain[untied])


@pytest.mark.parametrize("kinf", [1.5e-8, 1e-10, 1e-20])
def test_an_arm_whose_index_rises_by_less_than_a_rounding_error_is_pulled_until_it_closes(kinf):
    s, k, size = np.int32([24, 24, 63, 189]), np.float32([0.33, 0.073, kinf, 0]), jnp.array(10)
    rule = fast.Opening.of(BIMEDRule(s, k, k == 0, k >= 0, size)).prepared(10)
    # The third has the least index, and a cap of 65. The laggards follow, and then the leader.
    assert rule.share(KEY, 0 * s, size).tolist() == [1, 1, 3, 5]


@pytest.mark.parametrize(
    ("owner", "name", "size"),
    [
        (fast.FastRule, "share", 10),
        (fast.Opening, "foregone", 10),
        (closed_forms, "share", 500),
        (ties, "leap", 500),
        (lots, "single_pulls", 500),
        (fast, "barring_kinf", 10),
    ],
)
def test_each_fast_form_is_in_use(owner, name, size, monkeypatch):
    def tripwire(*args, **kwargs):
        raise LookupError(name)

    monkeypatch.setattr(BIMEDRule, "choose", lambda *_: pytest.fail("the plain rule was traced"))
    monkeypatch.setattr(owner, name, tripwire)
    arms = 13 + len(name)  # a shape that nothing has traced before
    with pytest.raises(LookupError, match=name):
        jb.simulate(jb.BIMED(arms), jb.envs.Beta([1.0] * arms, 1.0), [size], runs=100)


def test_listed_pulls_take_the_fast_form_too(monkeypatch):
    monkeypatch.setattr(fast.FastRule, "choose", lambda _, key, taken: jnp.array(11))
    agent = jb.BIMED(12, capacity=5)  # a shape that nothing else traces
    assert agent.batchplay(KEY, agent.init(), 3)[0].tolist() == [11] * 3


TIED = {
    "all failures": ([[0] * 300, [0] * 500, [0] * 900], [0, 0, 0]),
    "twins": ([[0, 1] * 200, [0, 1] * 200, [0, 0, 1] * 4], [0, 0, 0]),
    "two leaders and a close third": ([[0, 1] * 150, [0, 1] * 400, [0, 1] * 60 + [0]], [0, 0, 0]),
    "small and large leader": ([[0, 1] * 3, [0, 1] * 450, [0, 1, 0]], [0, 0, 0]),
    "twins behind": ([[0, 1] * 440, [0, 1] * 40 + [0] * 4, [0, 1] * 40 + [0] * 4], [0, 0, 0]),
    "nothing back yet": ([[], [], []], [400, 420, 400]),
    "one arm still out": ([[0, 1] * 300, [], [0, 1, 0] * 30], [0, 200, 0]),
    "unpulled beside two leaders": ([[1], [1], []], [0, 0, 0]),
    "unpulled beside one still out": ([[0, 1] * 400, [], []], [0, 1, 0]),
}


@pytest.mark.slow
@pytest.mark.parametrize("size", [7, 25, 60, 1500])
@pytest.mark.parametrize("name", TIED)
def test_each_fast_form_has_the_law_of_the_plain_rule_with_ties(name, size):
    histories, pending = TIED[name]
    state = fed(THREE, histories)
    state = state._replace(pulls=state.pulls + np.int32(pending))
    counts = allocations(THREE, keys(3000), state, size)
    assert (counts.sum(axis=1) == size).all()
    plain = listed_counts(PlainBIMED(3), keys(3000, 1), ownerless(state), size)
    assert_same_law(counts, plain)
    assert_same_law(listed_counts(THREE, keys(3000, 2), state, size), plain)


@pytest.mark.slow
@pytest.mark.parametrize(("arms", "size"), [(20, 20), (20, 400), (300, 130), (300, 900)])
def test_allocate_has_the_law_of_the_plain_rule_with_many_tied_arms(arms, size):
    agent, behind = jb.BIMED(arms, support=(0, 1)), [[0, 1] * (9 + n % 13) for n in range(arms - 7)]
    state = fed(agent, [*behind[:9], *[[1] * 30] * 5, [1] * 31, [1] * 60, *behind[9:]])
    counts = allocations(agent, keys(3000), state, size)
    assert_same_law(counts, listed_counts(PlainBIMED(arms), keys(3000, 1), ownerless(state), size))


@pytest.mark.parametrize(
    ("arms", "size"),
    [
        (33, 30),
        *(pytest.param(*own, marks=pytest.mark.exhaustive) for own in [(64, 9), (300, 900)]),
    ],
)
def test_tied_arms_get_the_same_pulls_run_by_run_as_in_step(arms, size, monkeypatch):
    agent, rng = jb.BIMED(arms, support=(0, 1)), np.random.default_rng(arms)
    pulled = rng.permuted(np.tile(np.arange(4 * arms) % arms, (60, 1)), axis=1)[:, : 3 * arms + 5]
    rewards, masks = rng.random(pulled.shape) < 0.7, rng.random((60, arms)) < 0.8
    calls, run_by_run = [], lots._run_by_run
    monkeypatch.setattr(lots, "_run_by_run", lambda *x: calls.append(1) or run_by_run(*x))
    start = agent.init()

    def counts(key, pulled, rewards, mask):
        buffer = start.buffer.add_counts(
            start.buffer.support, jnp.zeros((2, arms), int).at[rewards * 1, pulled].add(1)
        )
        return agent.allocate(key, start.with_rewards(buffer, ()), size, available=mask)[0]

    def on(platform):
        with platforms.target(platform):
            return jax.jit(jax.vmap(counts))(keys(60), pulled, rewards, masks)

    in_step = on("gpu")
    assert not calls
    np.testing.assert_array_equal(on("cpu"), in_step)
    assert calls
    assert (in_step.sum(axis=1) == size).all()
    assert not in_step[~masks].any()


@pytest.mark.parametrize(
    "kind", exhaustive_except([jb.BIMED, jb.IMED, type(jb.recommended(2))], jb.BIMED)
)
def test_skipping_the_kinf_of_barred_arms_changes_no_run(kind, monkeypatch):
    class Thorough(kind):
        def initial_cache(self, state):
            return None

    env, sizes = jb.envs.TruncatedGaussian([0.1, 0.5, 0.6, 0.65], 0.4), [10] * 200
    solve, solved = History.kinf, []

    def counting(buffer, below, *args):
        jax.debug.callback(lambda arms: solved.append(arms.sum()), below)
        return solve(buffer, below, *args)

    def pulls(agent, runs):
        return jax.jit(jax.vmap(lambda key: jb.rollout(key, agent, env, sizes).pulls))(keys(runs))

    np.testing.assert_array_equal(pulls(kind(4), 200), pulls(Thorough(4), 200))
    monkeypatch.setattr(History, "kinf", counting)
    jb.rollout(KEY, kind(4), env, sizes, checkpoints=7).pulls.block_until_ready()
    assert 0 < sum(solved) < 0.7 * 3 * len(sizes)


def test_counts_sum_to_any_size():
    rng = np.random.default_rng(1)
    for _ in range(150):
        state = random_state(THREE, rng, lambda n: rng.random(n // 100) < 0.5)
        state = state._replace(pulls=state.pulls * int(10 ** rng.uniform(0, 6)))
        size = int(10 ** rng.uniform(0, 9.3))
        counts = np.int64(THREE.allocate(KEY, state, size)[0])
        assert counts.sum() == size
        assert counts.min() >= 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scale", "shift"), [(1, -5), (2.0**-20, 0), (1e9, 0), (150, 30), (0.7, 0.1)]
)
@pytest.mark.parametrize("build", [jb.BIMED, jb.recommended])
def test_shifting_and_scaling_change_nothing(build, scale, shift):
    rng = np.random.default_rng(2)
    plain, moved = build(3), build(3, scale + shift)
    for _ in range(30):
        histories = [rng.integers(0, 2, rng.integers(0, 9)) for _ in range(3)]
        state, moved_state = (
            fed(plain, histories),
            fed(moved, [scale * h + shift for h in histories]),
        )
        np.testing.assert_allclose(
            moved.divergences(moved_state), plain.divergences(state), rtol=2e-4
        )
        np.testing.assert_array_equal(
            moved.allocate(KEY, moved_state, 50)[0], plain.allocate(KEY, state, 50)[0]
        )


def test_the_cap_still_grows_when_x_rounds_to_one():
    state = fed(THREE, [[0.5, 0.7], [0.6, 0.6 - 1e-6], [0.0]])
    state = state._replace(pulls=jnp.array([10**9, 10**8, 10**4]))
    rule = THREE.rule(KEY, state, jnp.array(1000)).prepared().batch
    excess = np.log1p(1000 / 1_100_010_000) / np.log(1_100_010_000)
    np.testing.assert_array_equal(rule.room, np.ceil(excess * np.float64(state.pulls)) + 2)


def test_indexes_follow_the_formula():
    state = fed(THREE, [[0, 1], [1, 1, 1, 0], []])
    kinf, x = 0.5 * np.log(4 / 3), np.log(16) / np.log(6)
    np.testing.assert_allclose(THREE.divergences(state), [kinf, 0, 0], rtol=1e-5)
    np.testing.assert_allclose(
        THREE.indexes(state, 10), [2 * kinf + x * np.log(2), x * np.log(4), 0], rtol=1e-5
    )


class TestWhereWeDifferFromStatrl:
    def test_late_rewards_do_not_count_as_zeros(self):
        _, state = THREE.allocate(KEY, THREE.init(), 30)
        state = THREE.batchupdate(state, [0, 0], [0.8, 0.8])
        assert state.means[0] == np.float32(0.8)
        assert (state.pulls.sum(), state.observed.sum()) == (30, 2)

    def test_a_warm_start_counts_as_pulls(self):
        assert fed(THREE, [[0.2, 0.4], [], [0.9]]).pulls.tolist() == [2, 0, 1]

    def test_update_works_on_a_fresh_state(self):
        assert THREE.update(THREE.init(), 1, 0.5).means.tolist() == [0, 0.5, 0]

    def test_a_loop_of_play_and_update_keeps_exploring(self):
        state = fed(THREE, [[0.4], [0.5], [0.0]])
        for key in keys(200):
            arm, state = THREE.play(key, state)
            state = THREE.update(state, arm, [0.9, 0.5, 0.0][arm])
        assert state.pulls[0] > 150

    def test_an_arm_with_no_reward_never_leads(self):
        divergences = THREE.divergences(fed(THREE, [[-2.0], [-1.0], []]))
        np.testing.assert_allclose(divergences, [np.log(3 / 2), 0, 0], rtol=1e-5)

    def test_a_threshold_at_the_bound_is_infinite_without_nan(self):
        state = fed(THREE, [[1, 1], [0, 1], [0.5]])
        assert THREE.indexes(state).tolist() == [pytest.approx(np.log(2)), np.inf, np.inf]
        for size in (5, 500):
            assert THREE.allocate(KEY, state, size)[0].tolist() == [size, 0, 0]

    def test_a_huge_bound_is_exact(self):
        agent = jb.BIMED(3, 1e12)
        divergences = agent.divergences(fed(agent, [[0.25, 0.75] * 50, [0.75], [0.0]]))
        np.testing.assert_allclose(divergences, [0.25e-12, 0, 0.75e-12], rtol=1e-4)

    def test_every_loose_bound_is_exact(self):
        rewards = np.float32(np.random.default_rng(0).random((3, 100)) * [[0.6], [0.8], [1]])
        gaps = rewards.mean(axis=1).max() - rewards.mean(axis=1)
        for bound in 10 ** np.arange(6, 28, 0.25):
            agent = jb.BIMED(3, bound)
            np.testing.assert_allclose(agent.divergences(fed(agent, rewards)) * bound, gaps, 1e-3)

    def test_bad_input_is_refused_at_once(self):
        with pytest.raises(ValueError, match=r"above the bound 1.0; got 1.5 at position 1"):
            THREE.batchupdate(THREE.init(), [0, 1], [0.5, 1.5])

    def test_the_key_decides_the_batch(self):
        first, again, other = (
            THREE.batchplay(jax.random.key(s), THREE.init(), 16)[0] for s in (1, 1, 2)
        )
        assert first.tolist() == again.tolist() != other.tolist()
