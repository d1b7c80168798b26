"""One batch of a run: the request, the agent's decision, the rewards and the regret."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jbandits._base import checks
from jbandits._numerics import binomials, compensated, reductions, streams
from jbandits._xla import lanes
from jbandits.buffers import Chunk, chunks
from jbandits.core import faults, steps
from jbandits.core.agent import Agent
from jbandits.core.counting import SizeRange
from jbandits.core.faults import Fault
from jbandits.core.state import State
from jbandits.envs.base import Environment, rewards_or_nan

T = TypeVar("T")


class Progress(NamedTuple):
    """A run between two batches. What it has no use for is None, and costs nothing."""

    state: State
    pending: Array  # a ring of the last `delay` batches' counts
    regret: compensated.Pair | None  # in a changing environment, that of these batches
    gaps: Array | None  # and the gaps in the last of them
    stopped: Array | None
    fault: Array | None


class Limits(NamedTuple):
    """What is known of the batches when compiling."""

    played: SizeRange
    delivered: SizeRange
    adaptive: bool


def overrides(agent: Agent, *methods: str) -> bool:
    return any(getattr(type(agent), name) is not getattr(Agent, name) for name in methods)


def gaps_in(agent: Agent, env: Environment) -> Array:
    worth = jnp.asarray(agent.worth(env), float)
    return worth.max() - worth


@jax.custom_jvp
@lanes.runs_last
def regret_of(pulls: Array, gaps: Array) -> Array:
    """For each row of `pulls`."""
    # `abs` changes no value, but keeps a product from being fused into the sum, which would
    # round a lone run differently.
    return reductions.total(abs(pulls.astype(float) * gaps[None]), axis=1)


regret_of.defjvps(None, lambda change, _, pulls, gaps: pulls.astype(float) @ change)


_total = lanes.runs_last(reductions.total)


def keys(key: Array, time: Array, number: Array, size: Array) -> tuple[Array, Array]:
    """A batch's keys, for the agent and for the rewards.

    They follow the pulls so far, so a resumed run goes on as the whole run would have.
    """
    stream = jnp.where(size == 0, 2 * number + 2, 0)
    agent_words, env_words = lanes.jointly([streams.words(key, time, stream + n) for n in (0, 1)])
    return streams.wrap(agent_words), streams.wrap(env_words)


def play(
    progress: Progress,
    number: Array,
    size: Array,
    problem: tuple[Array, Agent, Environment],
    limits: Limits,
) -> Progress:
    """Play batch `number`, which has `size` pulls or, on an adaptive schedule, at most so many."""
    (key, agent, env), (state, pending, regret, gaps, stopped, fault) = problem, progress
    time = _total(state.pulls)
    agent_key, env_key = keys(key, time, number, size)

    if stopped is None:
        counts, state, found = steps.allocate(agent, agent_key, state, size, limits.played)
    else:
        (counts, done), opened, found = _decide(agent, agent_key, state, size, limits)
        state = opened._replace(memory=kept_if(stopped, state.memory, opened.memory))
        stopped |= done
    codes = [] if found is None else [found]

    if regret is not None and gaps is not None:
        gaps = jnp.where(counts.any(), gaps_in(agent, env.at(time)), gaps)
        regret = compensated.add(regret, (regret_of(counts[None], gaps)[0], jnp.zeros(())))
        if not env.vouched_for:
            codes.append(faults.code({Fault.BROKEN_PROMISE: ~_keeps_promises(env, time, state)}))

    # A run that stops with no pull gets no late reward either.
    idle = None if stopped is None else stopped & ~counts.any()
    if delay := len(pending):
        time -= reductions.total(pending.ravel())  # when the rewards now due were earned
        later = lanes.with_row(pending, number % delay, counts)
        counts = lanes.row(pending, number % delay)
        if idle is not None:
            counts, later = jnp.where(idle, 0, counts), jnp.where(idle, pending, later)
        pending = later
    after = _deliver(agent, env.at(time), env_key, state, counts, limits.delivered)
    if idle is not None:
        after = after._replace(memory=kept_if(idle, state.memory, after.memory))
    fault = None if fault is None else faults.first(fault, *codes)
    return Progress(after, pending, regret, gaps, stopped, fault)


def kept_if(condition: Array, old: Any, new: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, condition), old, new)


def _decide(
    agent: Agent, key: Array, state: State, most: Array, limits: Limits
) -> tuple[steps.Decision, State, steps.Code]:
    if limits.adaptive and not overrides(agent, "choose_size", "decide"):
        most = jnp.minimum(most, jnp.maximum(reductions.total(state.pulls) // 4, agent.num_arms))
    if not overrides(agent, "decide"):
        return steps.decide(agent, key, state, most, limits.played, exactly=not limits.adaptive)

    decision, after = agent.decide(key, state, most)
    counts, done = jnp.asarray(decision.counts).astype(int), jnp.asarray(decision.done, bool)
    size = reductions.total(counts)
    fits = (size == most) | ((size < most) & (done | limits.adaptive))
    fault = steps.fault_in(counts, fits, state)
    counts = jnp.where((fault > 0) | (most == 0), 0, counts)
    done |= (size == 0) & (most > 0)
    return steps.Decision(counts, done), after._replace(pulls=state.pulls + counts), fault


def _keeps_promises(env: Environment, time: Array, state: State) -> Array:
    now = env.at(time)
    kept = (now.bounds[0] >= env.bounds[0]) & (now.bounds[1] <= env.bounds[1])
    kept &= jnp.isfinite(jnp.asarray(now.means)).all()
    if state.buffer.accepted is None:
        return kept
    support = jnp.asarray(jnp.nan if now.support is None else now.support, float)
    return kept & checks.among(support, state.buffer.accepted).all()


def _tallies(
    env: Environment, key: Array, state: State, counts: Array, sizes: SizeRange
) -> Array | None:
    """How often each value came from each arm, if the rewards are drawn as counts."""
    if state.buffer.accepted is None or env.probabilities is None:
        return None
    chances = jnp.asarray(env.probabilities, float).T
    return binomials.multinomial(key, counts, chances, most=sizes.most)


def _draws(env: Environment, key: Array, first: Array, arms: Array) -> Array:
    return rewards_or_nan(env, streams.derive(key, first), arms)


def _deliver(
    agent: Agent, env: Environment, key: Array, state: State, counts: Array, sizes: SizeRange
) -> State:
    """Draw the rewards of `counts` pulls and hand them to the agent."""
    if (drawn := _tallies(env, key, state, counts, sizes)) is not None:
        return steps.observe_counts(agent, state, jnp.asarray(env.support, float), drawn)
    return steps.observe(agent, state, counts, functools.partial(_draws, env, key), sizes.layout)


def fold_rewards(
    step: Callable[[T, Chunk], T],
    start: T,
    env: Environment,
    key: Array,
    state: State,
    counts: Array,
    sizes: SizeRange,
) -> T:
    """Fold `step` over the very rewards that `_deliver` draws, in order of arm."""
    fold = functools.partial(chunks.fold_drawn, step, start, layout=sizes.layout)
    if (drawn := _tallies(env, key, state, counts, sizes)) is None:
        return fold(counts, functools.partial(_draws, env, key))
    values = jnp.tile(jnp.asarray(env.support, float), len(counts))
    return fold(drawn.T.ravel(), lambda _, cells: values[cells])
