"""`rollout` and `simulate`."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same_law, keys

import jbandits as jb
from jbandits.simulation import many_runs

KEY = jax.random.key(0)
AGENT, COINS = jb.BIMED(3), jb.envs.Bernoulli([0.3, 0.5, 0.6])
SMOOTH = jb.envs.TruncatedGaussian([0.3, 0.5, 0.6], 0.5)
SIZES = [10] * 30


class Dice(jb.envs.Environment):
    sides: jax.Array
    top: float = 6.0

    @property
    def means(self):
        return (self.sides + 1) / 2

    @property
    def bounds(self):
        return 1.0, self.top

    def sample(self, key, arms):
        return jax.random.randint(key, arms.shape, 1, self.sides[arms] + 1)


def test_regret_is_pulls_times_gaps():
    result = jb.simulate(AGENT, COINS, SIZES, runs=50)
    np.testing.assert_allclose(result.regret[:, -1], result.pulls @ [0.3, 0.1, 0], rtol=1e-5)
    np.testing.assert_array_equal(result.times, np.cumsum(SIZES))
    np.testing.assert_allclose(result.allocation[-1], result.pulls.mean(axis=0))


@pytest.mark.parametrize("env", [COINS, pytest.param(SMOOTH, marks=pytest.mark.slow)])
def test_a_run_depends_only_on_its_seed_and_number(env):
    many, few = (jb.simulate(AGENT, env, SIZES, runs, seed=7) for runs in (1100, 3))
    np.testing.assert_array_equal(many.regret[:3], few.regret)
    for run in (0, 1099):
        trace = jb.rollout(jax.random.fold_in(jax.random.key(7), run), AGENT, env, SIZES)
        np.testing.assert_array_equal(trace.pulls, many.pulls[run])
    assert (jb.simulate(AGENT, env, SIZES, 3, seed=7 + 2**32).pulls != few.pulls).any()


@pytest.mark.slow
def test_a_seed_fixes_every_bit_of_the_state():
    env = jb.envs.TruncatedGaussian([0.3, 0.5, 0.6], 0.4)
    runs = jax.jit(jax.vmap(lambda key: jb.rollout(key, jb.BIMED(3), env, [30] * 40).state))
    jax.tree.map(np.testing.assert_array_equal, runs(keys(500)), runs(keys(500)))


@pytest.mark.slow
def test_traced_sizes_and_a_mapped_bound_give_the_same_runs():
    def run(bound, sizes):
        return jb.rollout(KEY, jb.BIMED(3, bound), COINS, sizes).pulls

    mapped = jax.jit(jax.vmap(run))(jnp.array([1.0, 3.0]), jnp.array([SIZES, SIZES]))
    np.testing.assert_array_equal(mapped, [run(1, SIZES), run(3, SIZES)])


@pytest.mark.exhaustive
@pytest.mark.parametrize("most", [33, 130])
def test_a_chunk_cut_to_the_schedule_holds_the_same_rewards(most):
    sizes = [most, 7, most - 1] * 10

    def run(sizes):
        return jax.vmap(lambda key: jb.rollout(key, AGENT, SMOOTH, sizes).state)(keys(16))

    cut, full = jax.jit(lambda: run(sizes))(), jax.jit(run)(jnp.array(sizes))
    np.testing.assert_array_equal(cut.observed, full.pulls)
    np.testing.assert_allclose(cut.means, full.means, atol=1e-6)
    np.testing.assert_allclose(cut.buffer.bins.recent, full.buffer.bins.recent, atol=1e-3)


@pytest.mark.parametrize("delay", [0, 4])
def test_a_resumed_run_is_the_whole_run(delay):
    whole = jb.rollout(KEY, AGENT, COINS, SIZES, delay=delay)
    first = jb.rollout(KEY, AGENT, COINS, SIZES[:15], delay=delay)
    second = jb.rollout(
        KEY, AGENT, COINS, SIZES[15:], delay=delay, state=first.state, pending=first.pending
    )
    chex.assert_trees_all_equal(second.state[:4], whole.state[:4])
    assert whole.state.observed.sum() == 10 * (30 - delay)
    np.testing.assert_array_equal(whole.pending.sum(axis=0), whole.pulls - whole.state.observed)


@pytest.mark.exhaustive
def test_delay_has_the_law_of_a_plain_loop():
    def by_hand(key):
        def step(carry, key):
            state, held = carry
            play_key, reward_key = jax.random.split(key)
            arms, state = AGENT.batchplay(play_key, state, 10)
            state = AGENT.batchupdate(state, held[0], COINS.sample(reward_key, held[0]))
            return (state, jnp.concatenate([held[1:], arms[None]])), None

        start = jb.BIMED(3, support=(0, 1)).init(), jnp.full((5, 10), -1)
        return jax.lax.scan(step, start, jax.random.split(key, 30))[0][0].pulls

    assert_same_law(
        jb.simulate(AGENT, COINS, SIZES, 3000, delay=5).pulls,
        jax.jit(jax.vmap(by_hand))(keys(3000)),
    )


@pytest.mark.slow
def test_the_default_buffer_has_the_regret_of_the_exact_one():
    default, exact = (
        jb.simulate(agent, SMOOTH, SIZES, 1100) for agent in (AGENT, jb.BIMED(3, capacity=300))
    )
    assert (default.pulls == exact.pulls).all(axis=1).mean() > 0.95


@pytest.mark.slow
def test_a_billion_pulls_are_counted_exactly_with_the_right_variance():
    env, sizes = jb.envs.Bernoulli([0.3, 0.3, 0.0]), 2 ** np.arange(30)
    state = jax.jit(jax.vmap(lambda key: jb.rollout(key, AGENT, env, sizes).state))(keys(1000))
    assert (np.int64(state.observed).sum(axis=1) == 2**30 - 1).all()
    pulls, means = np.float64(state.pulls[:, :2]), np.float64(state.means[:, :2])
    scores = (means - np.float32(0.3)) * np.sqrt(pulls / 0.21)
    assert scores[pulls > 2**29].var() == pytest.approx(1, abs=0.2)


def test_a_users_environment_is_played_and_held_to_its_bounds():
    agent, sides = jb.BIMED(3, 6), jnp.array([2, 4, 6])
    assert jb.simulate(agent, Dice(sides), SIZES, runs=8).pulls[:, 2].mean() > 200
    with pytest.raises(ValueError, match="outside its own bounds"):
        jb.simulate(agent, Dice(sides, 5.0), SIZES, runs=8)


def test_a_prior_gives_each_run_its_own_problem():
    def prior(key):
        return jb.envs.Bernoulli(jax.random.permutation(key, jnp.array([0.0, 0.0, 1.0])))

    result = jb.simulate(AGENT, prior, SIZES, runs=40)
    assert set(result.pulls.argmax(axis=1)) == {0, 1, 2}
    np.testing.assert_array_equal(result.regret[:, -1], 300 - result.pulls.max(axis=1))


def test_regret_has_the_derivative_of_the_gaps():
    def regret(means):
        trace = jb.rollout(KEY, AGENT, jb.envs.Bernoulli(means), SIZES)
        return trace.regret[-1], trace.pulls

    slopes, pulls = jax.grad(regret, has_aux=True)(COINS.means)
    np.testing.assert_array_equal(slopes, np.array([0, 0, 300]) - pulls)


def test_no_batch_at_all():
    result = jb.simulate(jb.Uniform(3), COINS, [], runs=2)
    assert (result.pulls.sum(), result.regret.tolist(), result.times.tolist()) == (
        0,
        [[0], [0]],
        [0],
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"env": jb.envs.Gaussian([0, 0, 0])}, "exceeds the agent's bound"),
        ({"agent": jb.BIMED(3, 0.9)}, "exceeds the agent's bound"),
        ({"agent": jb.Thompson(3), "env": SMOOTH}, "below the agent's lower bound"),
        ({"agent": jb.BIMED(3, support=(0, 0.5))}, "outside the agent's support"),
        ({"agent": jb.BIMED(3, support=(0, 1)), "env": SMOOTH}, "finite support"),
        ({"agent": jb.BIMED(2)}, "2 arms but the environment has 3"),
        ({"sizes": [2**30, 2**30]}, "overflows"),
        ({"sizes": [3, -1]}, "negative"),
        ({"sizes": [1.5]}, "whole"),
        ({"runs": 0}, "runs"),
        ({"runs": 10**8}, "fewer runs or checkpoints"),
        ({"seed": -1}, "seed"),
        ({"delay": -1}, "delay"),
    ],
)
def test_bad_problems_are_refused_before_compiling(changes, cause, monkeypatch):
    monkeypatch.delattr(many_runs, "tile_function")
    with pytest.raises(ValueError, match=cause):
        jb.simulate(**{"agent": AGENT, "env": COINS, "sizes": SIZES, **changes})


@pytest.mark.parametrize("env", [COINS, SMOOTH])
def test_runs_lower_for_cuda_with_no_call_to_the_host(env):
    runs = jax.jit(jax.vmap(lambda key: jb.rollout(key, AGENT, env, [10, 1000]).regret))
    text = jax.export.export(runs, platforms=["cuda"])(jax.random.key_data(keys(64))).mlir_module()
    assert "stablehlo.while" in text
    assert "callback" not in text
