"""The contract that every agent keeps. Call `check_agent` on your own, from any test runner."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import chex
import jax
import numpy as np

from jbandits._xla.control import is_key
from jbandits.core import steps
from jbandits.core.agent import Agent
from jbandits.core.faults import Fault
from jbandits.core.rules import LeastIndex
from jbandits.core.rules.base import SHORT_WALK, WALKED
from jbandits.core.state import State
from jbandits.envs import Bernoulli, ClippedGaussian, Environment
from jbandits.simulation.many_runs import simulate
from jbandits.simulation.one_run import rollout

__all__ = ["check_agent"]

_DRAWS = 256
_SIZES = (5, 0, 3, 40, 150)
_MANY_REWARDS = 2500  # more than two of the chunks in which an update comes in


def check_agent(agent: Agent, sizes: Sequence[int] | None = None) -> None:
    """Raise `AssertionError` unless `agent` keeps the protocol.

    The agent must accept the rewards 0 and 1; unless it lists its `support`, also those between.
    `sizes` are the batches to play: by default its own grid, if it has one, and else a mix. A
    small and a large batch are added to them, unless the agent refuses those.
    """
    means = np.linspace(0.2, 0.8, agent.num_arms)
    envs: list[Environment] = [Bernoulli(means)]
    with _refusals_as_failures():
        sizes = _small_and_large(agent, sizes)
        _check_warm_start(agent)
        if agent.init().buffer.accepted is None:
            envs.append(ClippedGaussian(means, 0.3))
        for env in envs:
            _check_batches(agent, env, sizes)
            _check_chunking(agent, env)
            _check_runs(agent, env, sizes)


@contextlib.contextmanager
def _refusals_as_failures() -> Iterator[None]:
    try:
        yield
    except (ValueError, jax.errors.JaxRuntimeError) as error:
        if found := [fault.value for fault in Fault if fault.value in str(error)]:
            raise AssertionError(found[0]) from error
        raise


def _small_and_large(agent: Agent, given: Sequence[int] | None) -> list[int]:
    sizes = [int(size) for size in (getattr(agent, "sizes", _SIZES) if given is None else given)]
    more = [5] * all(not 0 < n <= SHORT_WALK for n in sizes)
    more += [150] * all(n <= WALKED for n in sizes)
    try:
        agent.check_sizes(None, np.array(sizes + more))
    except ValueError:
        return sizes
    return sizes + more


def _check_warm_start(agent: Agent) -> None:
    state = agent.init()
    chex.assert_shape([state.pulls, state.observed, state.means], (agent.num_arms,))
    state = _check_update(agent, state, [0, -1, 0], [1.0, np.nan, 0.0])
    assert state.pulls[0] == 2, "rewards for pulls never played must count as pulls"
    for arms, rewards in (([0], [np.nan]), ([agent.num_arms], [1.0]), ([0, 0], [1.0])):
        try:
            agent.batchupdate(state, arms, rewards)
        except ValueError:
            continue
        raise AssertionError(f"the update with arms {arms} and rewards {rewards} must be refused")


def _check_batches(agent: Agent, env: Environment, sizes: list[int]) -> None:
    """Play by hand, with each batch's rewards coming one batch late."""
    state = agent.init()
    late: tuple[Any, Any] = ([], [])
    for number, size in enumerate(sizes):
        key, reward_key = jax.random.split(jax.random.key(number))
        arms, played = _check_batch(agent, key, state, size)
        _check_index(agent, key, state, size)
        if size == max(sizes) and number == len(sizes) - 1 - sizes[::-1].index(size):
            _check_law(agent, key, state, size)
        state = _check_update(agent, played, *late)
        late = arms, np.asarray(env.sample(reward_key, np.resize(arms, max(sizes))))[:size]
    assert 0 <= agent.best_arm(state) < agent.num_arms, Fault.BAD_ANSWER.value


def _check_batch(agent: Agent, key: jax.Array, state: State, size: int) -> tuple[np.ndarray, State]:
    """`batchplay` and `allocate` must be pure, and count every pull."""
    padded, played = agent.padded_batchplay(key, state, size)
    arms = np.asarray(padded)[:size]
    assert ((arms >= 0) & (arms < agent.num_arms)).all(), "every pull must be of an arm"
    again = agent.padded_batchplay(key, state, size)[0]
    np.testing.assert_array_equal(again, padded, "play must be pure")
    counts = np.bincount(arms, minlength=agent.num_arms)
    np.testing.assert_array_equal(played.pulls, state.pulls + counts, "pulls must be counted")
    chex.assert_trees_all_equal_shapes(state, played)

    shared = np.asarray(_allocate_many(agent, jax.random.split(key, _DRAWS), state, size))
    assert (shared >= 0).all() and (shared.sum(axis=1) == size).all(), Fault.BAD_COUNTS.value
    return arms, played


@jax.jit
def _allocate_many(agent: Agent, keys: jax.Array, state: State, size: jax.Array) -> jax.Array:
    return jax.vmap(lambda key: agent.allocate(key, state, size)[0])(keys)


def _check_law(agent: Agent, key: jax.Array, state: State, size: int) -> None:
    keys = jax.random.split(key, _DRAWS)
    shared = np.asarray(_allocate_many(agent, keys, state, size))
    listed = np.asarray(_list_many(agent, keys, state, size))
    error = np.sqrt((listed.var(axis=0) + shared.var(axis=0)) / _DRAWS)
    agree = abs(listed.mean(axis=0) - shared.mean(axis=0)) <= 5 * error + 4 / _DRAWS
    assert agree.all(), "allocate and batchplay must have the same law"


@jax.jit(static_argnums=3)
def _list_many(agent: Agent, keys: jax.Array, state: State, size: int) -> jax.Array:
    return jax.vmap(lambda key: agent.batchplay(key, state, size)[1].pulls - state.pulls)(keys)


@jax.jit
def _rungs(agent: Agent, key: jax.Array, state: State, size: jax.Array, taken: jax.Array) -> Any:
    rule = steps.open_batch(agent, key, state, size)[0]
    if not isinstance(rule, LeastIndex):
        return None
    return jax.vmap(lambda n: rule.rung(0 * state.pulls + n))(taken)


def _check_index(agent: Agent, key: jax.Array, state: State, size: int) -> None:
    """A batch reads an index at a few counts only, so here it is read at many."""
    taken = np.linspace(0, max(size - 1, 0), 128).astype(int)
    if size and (rungs := _rungs(agent, key, state, size, taken)) is not None:
        rungs = np.asarray(rungs, float)
        assert not np.isnan(rungs).any(), Fault.NAN_INDEX.value
        highest = np.maximum.accumulate(rungs)
        rising = np.isclose(rungs, highest, rtol=1e-4, atol=1e-6 * abs(np.median(rungs)).clip(0, 1))
        assert rising.all(), Fault.FALLING_INDEX.value


def _check_update(agent: Agent, state: State, arms: Any, rewards: Any) -> State:
    """Means must be those of the rewards observed, whatever is still out."""
    updated = agent.batchupdate(state, arms, rewards)
    chex.assert_trees_all_equal_shapes(state, updated)
    real = np.asarray(arms, int) >= 0
    arms, rewards = np.asarray(arms, int)[real], np.asarray(rewards, float)[real]
    observed = np.asarray(state.observed) + np.bincount(arms, minlength=agent.num_arms)
    totals = np.asarray(state.means, float) * np.asarray(state.observed)
    totals += np.bincount(arms, rewards, agent.num_arms)
    np.testing.assert_array_equal(updated.observed, observed, "rewards must be counted")
    np.testing.assert_allclose(updated.means, totals / np.maximum(observed, 1), atol=1e-6)
    return updated


def _check_chunking(agent: Agent, env: Environment) -> None:
    """The same rewards must leave the same memory: at once, in parts, and with weights."""
    arms = np.sort(np.resize(np.arange(agent.num_arms), _MANY_REWARDS // 4))
    rewards = np.asarray(env.sample(jax.random.key(0), arms))
    weights = np.resize([1, 7, 0, 8], len(arms))
    listed = np.repeat(arms, weights), np.repeat(rewards, weights)
    in_parts = agent.init()
    for part in zip(*(np.split(x, [3, 15, 1100]) for x in listed), strict=True):
        in_parts = agent.batchupdate(in_parts, *part)
    at_once = agent.batchupdate(agent.init(), *listed)
    weighted = agent.batchupdate(agent.init(), arms, rewards, weights=weights)

    expected = jax.tree.leaves(at_once.memory)
    seeds = [is_key(leaf) or leaf.dtype == np.uint32 for leaf in expected]
    if any(seeds) and env.support is None:  # it may draw lots for the rewards between 0 and 1
        return
    message = (
        "memory must not depend on how the rewards were chunked: heed `repeats` in remember, "
        "and do once-a-batch work, such as decay, in open_batch"
    )
    for other in (in_parts, weighted):
        for seed, own, leaf in zip(seeds, jax.tree.leaves(other.memory), expected, strict=True):
            assert seed or np.allclose(np.float64(own), np.float64(leaf), 1e-3, 1e-5, True), message


def _check_runs(agent: Agent, env: Environment, sizes: list[int]) -> None:
    result = simulate(agent, env, sizes, runs=16, seed=1, delay=1)
    complete = result.pulls.sum(axis=1) == sum(sizes)
    assert (complete | result.stopped).all(), "a run that does not stop must make every pull"
    assert np.isfinite(result.regret).all(), "regret must be finite"
    trace = rollout(jax.random.fold_in(jax.random.key(1), 2), agent, env, sizes, delay=1)
    np.testing.assert_array_equal(trace.pulls, result.pulls[2], "a run must not depend on others")
