"""The forms that code takes for speed: each must give what the plain one does."""

import functools
import gc
import re

import chex
import equinox as eqx
import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import exhaustive_except, keys

import jbandits as jb
from jbandits._xla import lanes, platforms, scatter, spans, sparse
from jbandits.buffers import chunks
from jbandits.simulation import tiling, workers

KEY = jax.random.key(0)
MEANS = [0.3, 0.5, 0.55, 0.6]
COINS, SMOOTH = jb.envs.Bernoulli(MEANS), jb.envs.TruncatedGaussian(MEANS, 0.4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "env"), [(jb.BIMED(4), COINS), (jb.BIMED(4, capacity=100), SMOOTH)]
)
def test_the_code_for_a_gpu_plays_the_same_runs_and_lowers_for_cuda(agent, env):
    def problem():
        return jax.jit(jax.vmap(lambda key: jb.rollout(key, agent, env, [5, 80, 5, 600] * 5).pulls))

    runs = jax.random.key_data(keys(64))
    with platforms.target("gpu"):
        as_on_a_gpu = problem()(runs)
        direct = jax.export.export(problem(), platforms=["cuda"])(runs).mlir_module()
    # Its wider chunks centre the bins elsewhere, which may tip a close choice in a rare run.
    assert (as_on_a_gpu == problem()(runs)).all(axis=1).mean() >= (1 if env is COINS else 0.95)
    exported = jax.export.export(problem(), platforms=["cuda"])(runs).mlir_module()
    assert "callback" not in exported
    for operation in ("stablehlo.scatter", "stablehlo.sort", "stablehlo.gather"):
        assert exported.count(operation) == direct.count(operation)
    on_a_cpu = jax.export.export(problem(), platforms=["cpu"])(runs).mlir_module()
    assert on_a_cpu.count("stablehlo.gather") > exported.count("stablehlo.gather")


@pytest.mark.slow
@pytest.mark.parametrize("env", [COINS, SMOOTH])
def test_a_lone_run_ends_in_the_very_state_of_a_mapped_one(env):
    def run(key):
        return jb.rollout(key, jb.BIMED(4), env, [10] * 200).state

    mapped = jax.jit(jax.vmap(run))(keys(300))
    for number in range(0, 300, 10):
        chex.assert_trees_all_equal(run(keys(300)[number]), lanes.row(mapped, number))


@pytest.mark.slow
def test_exact_mode_never_copies_the_buffer():
    agent = jb.BIMED(4, capacity=7777)

    def step(state, key):
        arms, state = agent.batchplay(key, state, 10)
        return agent.batchupdate(state, arms, SMOOTH.sample(key, arms)), arms

    for program, runs in (
        (lambda own: jax.lax.scan(step, agent.init(), own)[1], 1),
        (jax.vmap(lambda key: jb.rollout(key, agent, SMOOTH, [10] * 9).regret), 20),
    ):
        text = jax.jit(program).lower(keys(20)).compile().as_text()
        shapes = re.findall(r"= f32\[([\d,]+)\]\S* copy\(", text)
        assert 0 < max(np.prod(np.int64(shape.split(","))) for shape in shapes) < 7777 * runs


@pytest.mark.parametrize("share", [0, 0.03, 0.2, 1])
def test_only_the_runs_that_need_it_change_under_nested_vmap(share):
    centred = lanes.runs_last(lambda x, shift: x - x.max(axis=0) + shift)
    scaled = sparse.where_needed(lambda x, factor: factor * x)

    def both(x, shift):
        return scaled(x[0] < share, centred(x, shift), 2 + shift)

    x, shift = np.float32(np.random.default_rng(0).random((70, 9, 3))), np.float32(range(9))
    factors = np.where(x[..., :1] < share, 2 + shift[:, None], 1)
    expected = (x - x.max(-1, keepdims=True) + shift[:, None]) * factors
    np.testing.assert_allclose(jax.vmap(jax.vmap(both), (0, None))(x, shift), expected, rtol=1e-6)


def test_expecting_the_runs_spares_a_trace_and_changes_no_result():
    traced, x = [], np.float32(np.random.default_rng(0).random((70, 3)))
    doubled = sparse.where_needed(lambda x: traced.append(x.shape) or 2 * x)

    def own_and_shared(own):
        return doubled(own[0] < 0.5, own) + doubled(True, x[0])

    with lanes.expected_runs(70), platforms.target("cpu"):
        results = jax.jit(jax.vmap(own_and_shared))(x)
    assert (3,) not in traced
    np.testing.assert_allclose(results, np.where(x[:, :1] < 0.5, 2 * x, x) + 2 * x[0], rtol=1e-6)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize("share", [0, 0.03, 0.6, 1])
def test_only_the_rows_that_need_it_change_among_very_many(platform, share):
    doubled = sparse.needed_rows(lambda row, values: jax.tree.map(lambda x: 2 * x, row.of(values)))
    table = np.float32(np.random.default_rng(0).random((4000, 7, 3)))
    values, needed = (table[..., 0], table), table[..., 1] < share
    with platforms.target(platform):
        changed = jax.jit(jax.vmap(doubled))(needed, values)
    expected = np.where(needed[..., None], 2 * table, table)
    chex.assert_trees_all_equal(changed, (expected[..., 0], expected))


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_loops_around_the_map_give_each_run_its_own_turns(platform):
    def run(turns, table):
        table = spans.repeat(
            turns, lambda number, x: x + jnp.where(number < turns, number, 0), table
        )
        return spans.if_any(turns > 5, lambda x, own: jnp.where(own > 5, -x, x), table, turns)

    turns, tables = np.arange(20) % 8, np.ones((20, 2, 3), np.int32)
    with platforms.target(platform):
        totals = jax.jit(jax.vmap(run))(turns, tables)
    expected = (1 + turns * (turns - 1) // 2) * np.where(turns > 5, -1, 1)
    np.testing.assert_array_equal(totals, expected[:, None, None] * tables)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_where_a_batch_is_cut_depends_on_its_size_alone(platform):
    sizes, most = np.array([0, 1, 128, 129, 257, 700]), 700

    def source(first, arms):
        return 1000.0 * first + 10 * jnp.arange(len(arms)) + arms

    def write(carry, chunk):
        places = jnp.where(chunk.repeats, carry[1] + jnp.arange(len(chunk.arms)), most)
        return scatter.put(carry[0], places, chunk.rewards), carry[1] + chunk.counts.sum()

    def drawn(layout, size):
        start, counts = (jnp.zeros(most), jnp.array(0)), jnp.array([size // 3, size - size // 3])
        return chunks.fold_drawn(write, start, counts, source, layout)[0]

    with platforms.target(platform):
        found = jax.jit(jax.vmap(functools.partial(drawn, chunks.Layout())))(sizes)
        narrow = jax.jit(functools.partial(drawn, chunks.Layout.of(sizes[3:5])))(129)
    np.testing.assert_array_equal(narrow, found[3])
    pulls = np.arange(most)
    for size, width, own in zip(sizes, [8, 8, 128, 72, 88, 120], found, strict=True):
        expected = 1000 * (pulls // width * width) + 10 * (pulls % width) + (pulls >= size // 3)
        np.testing.assert_array_equal(own, np.where(pulls < size, expected, 0))


@pytest.mark.parametrize("store", [lanes.jointly, lanes.stored])
def test_stored_arrays_keep_their_bits(store):
    reals = np.float32([-np.inf, -1.5, -0.0, 0.0, 3e38, np.inf, np.nan])
    whole = np.int32([-(2**31), -1, 0, 1, 2, 3, 2**31 - 1])
    values = reals, whole, whole.astype(np.uint32), whole > 0, np.ones((2, 7), np.float32)
    for given, kept in zip(values, jax.jit(store)(values), strict=True):
        np.testing.assert_array_equal(kept, given, strict=True)
        np.testing.assert_array_equal(np.signbit(kept), np.signbit(given))


@pytest.mark.parametrize("build", exhaustive_except([jb.BIMED, jb.recommended], jb.BIMED))
def test_a_large_batch_later_on_changes_no_small_one(build):
    env, sizes = jb.envs.Bernoulli(np.linspace(0.4, 0.6, 9)), [1, 5, 13, 21, 32] * 20
    times = np.cumsum(sizes).tolist()
    small, mixed = (
        jb.simulate(build(9), env, own, 200, checkpoints=times).regret[:, : len(times)]
        for own in (sizes, [*sizes, 500])
    )
    np.testing.assert_array_equal(small, mixed)


def test_simulate_frees_its_oldest_programs(monkeypatch):
    monkeypatch.setattr(workers, "_program", functools.lru_cache(1)(workers._program.__wrapped__))
    backend, held = jax.extend.backend.get_backend(), []
    for arms in (2, 3, 4):
        jb.simulate(jb.Uniform(arms), jb.envs.Bernoulli([0.5] * arms), [1], runs=1)
        assert gc.isenabled()
        gc.collect()
        held.append(len(backend.live_executables()))
    assert held[2] == held[1]


def test_simulate_keeps_its_code_no_longer_than_jax_does():
    def play():
        return jb.simulate(jb.Uniform(2), jb.envs.Bernoulli([0.5, 0.7]), [3], runs=1).pulls

    def held():
        gc.collect()
        return len(jax.extend.backend.get_backend().live_executables())

    jax.clear_caches()
    none, pulls = held(), play()
    assert held() > none
    jax.config.update("jax_transfer_guard_host_to_device", "disallow")  # for every thread
    try:
        np.testing.assert_array_equal(play(), pulls)
    finally:
        jax.config.update("jax_transfer_guard_host_to_device", "allow")
    jax.clear_caches()
    assert held() == none


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_scatters_are_numpys_alone_and_mapped(platform):
    rng = np.random.default_rng(0)
    places, entries = rng.integers(0, 6, (3, 40)), np.float32(rng.integers(0, 99, (3, 40)))

    def scatters(places, entries):
        distinct = jnp.where(places < 5, jnp.arange(40)[::-1], 40)
        table = scatter.put(jnp.zeros(40), distinct, entries)
        return (
            scatter.add(jnp.ones(5), places, entries),
            table,
        )

    with platforms.target(platform):
        mapped = jax.jit(jax.vmap(scatters))(places, entries)
        alone = list(map(jax.jit(scatters), places, entries))
    for run, (own, values) in enumerate(zip(places, entries, strict=True)):
        expected = (
            1 + np.bincount(own, values)[:5],
            np.where(own < 5, values, 0)[::-1],
        )
        chex.assert_trees_all_equal(alone[run], expected)
        chex.assert_trees_all_equal(lanes.row(mapped, run), expected)


@pytest.mark.parametrize("runs", [9, 24])
def test_rows_made_from_several_arrays_reach_their_own_run(runs):
    rng = np.random.default_rng(0)
    places, (left, right) = rng.integers(0, 6, (runs, 40)), rng.integers(0, 99, (2, runs, 40))
    add = scatter.adding(lambda a, b: jnp.stack([a, a * b], axis=-1))
    tables = jax.vmap(add)(jnp.zeros((runs, 5, 2)), places, np.float32(left), np.float32(right))
    expected = np.einsum("rnp,krn->rpk", places[..., None] == np.arange(5), [left, left * right])
    np.testing.assert_array_equal(tables, expected)


def test_an_accelerators_sums_do_not_depend_on_the_order_of_its_threads(monkeypatch):
    rng = np.random.default_rng(0)
    places, entries = rng.integers(0, 6, (100, 1)), np.float32(rng.normal(size=(100, 1, 4)))

    def sums(platform):
        with platforms.target(platform):
            return np.asarray(scatter._add(lambda x: x, jnp.ones((5, 4)), places, entries))

    forwards, at_once = (sums("gpu"), sums("cpu")), scatter._add_at_once
    monkeypatch.setattr(scatter, "_add_at_once", lambda x, i, y: at_once(x, i[::-1], y[::-1]))
    np.testing.assert_array_equal(sums("gpu"), forwards[0])
    assert (sums("cpu") != forwards[1]).any()


class Odd(jb.Agent):
    """Pulls the best mean, found in one of several ways."""

    way: str = eqx.field(static=True)

    def initial_memory(self):
        return jnp.zeros(0), jnp.array(True), jnp.ones(2, jnp.bfloat16), jax.random.key(3)

    def rule(self, key, state, size):
        best = {
            "plain": lambda: state.means.argmax(),
            "sort": lambda: jnp.argsort(state.means)[-1],
            "long sum": lambda: (
                jnp.sin(state.means[:, None] * jnp.linspace(0, 1, 5000)).sum(1).argmax()
            ),
            "product": lambda: (jnp.eye(4) @ state.means).argmax(),
        }[self.way]()
        return jb.rules.Fixed(jnp.where(jnp.arange(4) == best, size, 0))


@pytest.mark.exhaustive
@pytest.mark.parametrize("way", ["plain", "sort", "long sum", "product"])
def test_a_users_agent_runs_whatever_it_is_made_of(way):
    agent, rewards = Odd(4, way), [0.1, 0.2, 0.9, 0.3]
    state = agent.batchupdate(agent.init(), range(4), rewards)
    assert agent.batchplay(KEY, state, 3)[0].tolist() == [2] * 3
    assert jb.rollout(KEY, agent, SMOOTH, [3], state=state).pulls.tolist() == [1, 1, 4, 1]
    shell = jb.stateful.Stateful(agent)
    shell.batchupdate(range(4), rewards)
    assert shell.batchplay(3) == [2] * 3
    chex.assert_trees_all_equal(shell.state.memory[:3], state.memory[:3])
    assert shell.state.memory[3] == state.memory[3]


def test_an_eager_call_on_known_values_works_inside_a_users_vmap():
    agent = jb.BIMED(4)
    state = agent.init()
    shifted = jax.jit(jax.vmap(lambda x: agent.batchupdate(state, [1], [0.5]).means + x))
    np.testing.assert_array_equal(shifted(jnp.arange(2.0))[:, 1], [0.5, 1.5])


@pytest.mark.parametrize("cores", [2, 16])
def test_tiles_waste_few_runs(cores):
    for runs in (1000, 2048, 3000, 10_000, 100_000):
        tile = tiling.tile_size(jb.BIMED(4), COINS, chunks.Layout(), 100, runs, cores, memory=None)
        assert -(-runs // (cores * tile)) * cores * tile <= 1.2 * runs
