"""The steps behind an agent's methods, on input that is already checked.

Each step that follows a rule also gives a code of `faults`, or None for the library's own agents.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jbandits._numerics import reductions, streams
from jbandits._xla import lanes
from jbandits.buffers import Chunk, chunks
from jbandits.core import faults, walk
from jbandits.core.counting import SizeRange, counts_of
from jbandits.core.faults import Fault
from jbandits.core.hooks import Hooks
from jbandits.core.rules import Rule
from jbandits.core.state import Record, State

Code = Array | None


class Decision(NamedTuple):
    """An agent's answer to an offer of pulls.

    Attributes:
        counts: its pulls of each arm.
        done: whether it wants no more after these.
    """

    counts: Array
    done: Array


def watched(agent: Hooks) -> bool:
    """Whether to look for faults. The library's own agents have tests instead."""
    return not type(agent).__module__.startswith("jbandits.")


def init(agent: Hooks, support: Array | None) -> State:
    zeros = functools.partial(jnp.zeros, agent.num_arms)
    memory = jax.tree.map(jnp.asarray, agent.initial_memory())
    record = Record.new(agent.state_kind, agent.num_arms)
    return State(zeros(int), zeros(int), zeros(float), agent.empty_buffer(support), memory, record)


def open_batch(agent: Hooks, key: Array, state: State, size: Array) -> tuple[Rule, Array, State]:
    """The batch's rule, the key of its pulls, and the state with its memory renewed."""
    memory_key, rule_key, pulls_key = (streams.derive(key, part) for part in range(3))
    state = state._replace(memory=agent.open_batch(memory_key, state, size))
    if state.cache is not None:
        state = state._replace(cache=agent.renewed_cache(state, size))
    rule = agent.rule(rule_key, state, size)
    if not isinstance(rule, Rule):
        raise TypeError(f"rule must return a Rule, such as rules.Fixed(counts); got {rule!r:.60}")
    return (rule if state.mask is None else rule.among(state.mask)), pulls_key, state


def fault_in(counts: Array, fits: Array, state: State) -> Array:
    """What is wrong with `counts`, given whether their sum `fits` the request."""
    return faults.code(
        {
            Fault.BAD_COUNTS: (counts < 0) | ~fits,
            Fault.MASKED_ARM: (counts > 0) & ~state.available,
        }
    )


def _commit(
    agent: Hooks, rule: Rule, key: Array, state: State, counts: Array, size: Array
) -> tuple[Array, State, Code]:
    fault = None
    if watched(agent):
        own = jnp.where(size > 0, faults.code(rule.faults(key, counts, size)), 0)
        fault = faults.first(own, fault_in(counts, reductions.total(counts) == size, state))
        counts = jnp.where(fault > 0, 0, counts)
    return counts, state._replace(pulls=state.pulls + counts, mask=None), fault


def allocate(
    agent: Hooks, key: Array, state: State, size: Array, sizes: SizeRange, exactly: bool = True
) -> tuple[Array, State, Code]:
    rule, key, state = open_batch(agent, key, state, size)
    if not exactly and (counts := rule.cut_short(key, size)) is not None:
        return _commit(agent, rule, key, state, counts, jnp.minimum(reductions.total(counts), size))
    counts = counts_of(rule, key, state.pulls, size, sizes)
    return _commit(agent, rule, key, state, counts, size)


def batchplay(
    agent: Hooks, key: Array, state: State, size: Array, length: int, scan: bool
) -> tuple[Array, State, Code]:
    """The arms in order, padded with -1 to `length`."""
    rule, key, state = open_batch(agent, key, state, size)
    arms, counts = walk.pulls(rule.prepared(), key, jnp.zeros_like(state.pulls), size, length, scan)
    return arms, *_commit(agent, rule, key, state, counts, size)[1:]


def decide(
    agent: Hooks, key: Array, state: State, most: Array, sizes: SizeRange, exactly: bool
) -> tuple[Decision, State, Code]:
    """Answer a request for at `most` so many pulls, or for `exactly` so many unless it is done."""
    wanted = most if exactly else jnp.asarray(agent.choose_size(state, most))
    size = jnp.clip(wanted.astype(int), 0, most)
    done = jnp.asarray(agent.done(state), bool) | ((size == 0) & (most > 0))
    counts, opened, fault = allocate(agent, key, state, jnp.where(done, 0, size), sizes, exactly)
    if fault is not None:
        whole = (wanted >= 0) & (wanted == jnp.round(wanted))
        fault = faults.first(faults.code({Fault.BAD_SIZE: ~whole}), jnp.where(done, 0, fault))
    memory = jax.tree.map(functools.partial(jnp.where, done), state.memory, opened.memory)
    return Decision(counts, done), opened._replace(memory=memory), fault


def _taking_in(agent: Hooks, state: State) -> Callable[[Any, Chunk], Any]:
    bound = jnp.asarray(agent.bounds[1], float)

    def add(kept: tuple[Any, Any], chunk: Chunk) -> tuple[Any, Any]:
        buffer, memory = kept
        arms = lanes.stored(jnp.where(chunk.arms < agent.num_arms, chunk.arms, 0))
        memory = agent.remember(state._replace(memory=memory), arms, chunk.rewards, chunk.repeats)
        return buffer.add(chunk, bound), memory

    return add


def batchupdate(
    agent: Hooks, state: State, arms: Array, rewards: Array, weights: Array | None, ordered: bool
) -> State:
    if len(arms) == 0:
        return state
    repeats = arms >= 0 if weights is None else jnp.where(arms >= 0, weights, 0)
    add, start = _taking_in(agent, state), (state.buffer, state.memory)
    return state.with_rewards(
        *chunks.fold_listed(add, start, arms, rewards, repeats, agent.num_arms, ordered)
    )


def observe(
    agent: Hooks, state: State, counts: Array, rewards_of: chunks.Source, layout: chunks.Layout
) -> State:
    """Take in `counts` rewards of each arm."""
    add, start = _taking_in(agent, state), (state.buffer, state.memory)
    return state.with_rewards(*chunks.fold_drawn(add, start, counts, rewards_of, layout))


def observe_counts(agent: Hooks, state: State, values: Array, counts: Array) -> State:
    """Take in rewards of finite support, as `counts` of shape (values, arms)."""
    arms, rewards = jnp.meshgrid(jnp.arange(agent.num_arms), values)
    memory = agent.remember(state, arms.ravel(), rewards.ravel(), counts.ravel())
    return state.with_rewards(state.buffer.add_counts(values, counts), memory)


def probabilities(agent: Hooks, state: State) -> tuple[Array, Code]:
    key, size = streams.adopt(jnp.zeros(2, jnp.uint32)), jnp.ones((), int)
    rule, key, state = open_batch(agent, key, state, size)
    if (chances := rule.probabilities()) is None:
        raise ValueError(
            f"{agent.state_kind} has no probabilities: its pulls are not independent draws"
        )
    one_pull = (jnp.arange(agent.num_arms) == chances.argmax()).astype(int)
    return chances, _commit(agent, rule, key, state, one_pull, size)[2]
