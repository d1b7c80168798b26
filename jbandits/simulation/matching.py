"""Whether an agent, an environment and a schedule go together."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbandits._base import checks
from jbandits.core.agent import Agent
from jbandits.core.counting import ANY_SIZE, SizeRange
from jbandits.core.state import State
from jbandits.envs.base import MAX_TALLIED, Environment
from jbandits.schedules import Adaptive
from jbandits.simulation import checkpoints


class Schedule(NamedTuple):
    """A checked schedule.

    Attributes:
        sizes: the batch sizes; None if the agent chooses them.
        marks: where the run is recorded: in batches, or with no `sizes` in pulls.
        inside: the checkpoints, if they are not the marks themselves.
    """

    sizes: Any
    marks: Any
    inside: checkpoints.Inside | None = None

    def size_range(self, env: Environment) -> SizeRange:
        return ANY_SIZE if self.sizes is None else SizeRange.of(self.sizes, not tallied(env))


def check_schedule(
    agent: Agent, sizes: Any, request: checkpoints.Request, state: State | None = None
) -> Schedule:
    if not isinstance(agent, Agent):
        raise TypeError(f"agent must be an Agent, such as BIMED(num_arms); got {agent!r:.60}")
    held = 0 if state is None else state.pulls
    counted = checkpoints.counted(request)
    if isinstance(sizes, Adaptive):
        marks = (checkpoints.even if counted else checkpoints.in_pulls)(request, sizes.horizon)
        return Schedule(None, checks.fitting(marks, held, checks.counts(sizes.horizon, "horizon")))
    sizes = checks.counts(sizes, "a batch size", 1)
    sizes = agent.check_sizes(state, checks.fitting(sizes, held, sizes))
    if counted:
        return Schedule(sizes, checkpoints.even(request, len(sizes)))
    times = checkpoints.in_pulls(request, sizes.sum())
    return Schedule(sizes, *checkpoints.among_batches(times, sizes))


def tallied(env: Environment) -> bool:
    """Whether keeping counts of the environment's values pays."""
    return env.probabilities is not None and np.shape(env.probabilities)[-1] <= MAX_TALLIED


def tallied_support(env: Environment) -> Array | None:
    return jnp.asarray(env.support, float) if tallied(env) else None


def check_match(value: Any, agent: Agent, env: Environment, state: State | None = None) -> Any:
    """Return `value`, or raise if `env` can give a reward that the agent cannot take."""
    if not isinstance(env, Environment):
        raise TypeError(
            f"env must be an Environment, such as envs.Bernoulli(means); got {env!r:.60}"
        )
    if env.num_arms != agent.num_arms:
        raise ValueError(
            f"the agent has {agent.num_arms} arms but the environment has {env.num_arms}"
        )
    low, high, floor, bound = (checks.reals(x, "bounds") for x in (*env.bounds, *agent.bounds))
    for ok, reached, limit, name in (
        (high <= bound, high, bound, "exceeds the agent's bound"),
        (low >= floor, low, floor, "goes below the agent's lower bound"),
    ):
        shown = "" if checks.traced(limit) else f" {limit!s}"
        value = checks.require(value, ok, f"the environment's support {name}{shown}", reached)
    declared = getattr(agent, "support", None) if state is None else state.buffer.accepted
    if declared is None:
        return value
    if env.support is None:
        raise ValueError(
            "the agent or its state has a finite support, but the environment has none"
        )
    message = "the environment has a reward outside the agent's support"
    return checks.require(
        value, checks.among(checks.reals(env.support, "support"), declared), message
    )
