"""One run of an agent in an environment."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbandits._base import checks
from jbandits._numerics import reductions, streams
from jbandits._xla import control, lanes
from jbandits.core import calls, faults, steps
from jbandits.core.agent import Agent
from jbandits.core.counting import ANY_SIZE, SizeRange
from jbandits.core.faults import Fault
from jbandits.core.state import Record, State
from jbandits.envs.base import Environment
from jbandits.simulation import batch, checkpoints, logs, loops
from jbandits.simulation.batch import Progress
from jbandits.simulation.checkpoints import DEFAULT, Request
from jbandits.simulation.matching import Schedule, check_match, check_schedule, tallied_support

MAX_DELAY = 100_000

_LOTS_STREAM = 2**32 - 1  # no batch has it


class Trace(NamedTuple):
    """What one run did. A resumed run's pulls and regret include those before it.

    Attributes:
        pulls: each arm's pulls at the end.
        regret: the pseudo-regret at each checkpoint; the last is the end of the run.
        times: the number of pulls at each checkpoint.
        allocation: each arm's pulls at each checkpoint.
        state: the agent's state at the end.
        pending: the pulls of the last `delay` batches, whose rewards are still out.
        batches: the batches that this call had opened by each checkpoint.
        best_arm: the agent's answer at the end.
        simple_regret: how far that arm was below the best, in the last batch.
        num_batches: how many of this call's batches had a pull.
        stopped: whether the agent stopped before the schedule's end.
        log: every pull, if `rollout` was asked for it: `arms`, `rewards`, `batches` and
            `probabilities`. `log.to_frame()` gives them as a DataFrame.
    """

    pulls: Array
    regret: Array
    times: Array
    allocation: Array
    state: State
    pending: Array
    batches: Array
    best_arm: Array
    simple_regret: Array
    num_batches: Array
    stopped: Array
    log: logs.Log | None = None


def _start(agent: Agent, env: Environment, state: State, pending: Array, paced: bool) -> Progress:
    return Progress(
        state._replace(record=None, cache=agent.initial_cache(state)),
        pending,
        regret=None if env.steady else (jnp.zeros(()), jnp.zeros(())),
        gaps=None if env.steady else batch.gaps_in(agent, env.at(state.pulls.sum())),
        stopped=jnp.array(False) if paced else None,
        fault=jnp.zeros((), int) if steps.watched(agent) or not env.vouched_for else None,
    )


def _regret(record: Record, before: Array, gaps: Array, points: loops.Checkpoints) -> Array:
    """Steady gaps are applied outside the loop, so that regret has their derivative.

    Pulls from outside any rollout are scored as this one begins.
    """
    if points.regret is None:
        return record.regret + batch.regret_of(points.pulls - record.scored[None], gaps)
    return record.regret + batch.regret_of((before - record.scored)[None], gaps) + points.regret


def _curves(
    played: loops.Played, schedule: Schedule, first: Array, regret: Callable[..., Array]
) -> tuple[Array, Array, Array]:
    """Each arm's pulls, the regret and the batches opened, at each checkpoint."""
    before, after, times = played.before, played.checkpoints, schedule.marks
    if (inside := schedule.inside) is not None:
        before, after = (jax.tree.map(operator.itemgetter(rows), after) for rows in inside[1:])
        times = inside.times
    if before is None:
        return after.pulls, regret(after), after.batches
    pulls, share = checkpoints.part_way(first + times, before.pulls, after.pulls)
    low, high = regret(before), regret(after)
    return pulls, jnp.where(share == 1, high, low + share * (high - low)), after.batches


def _fault(end: Progress, best_arm: Array) -> Array | None:
    if end.fault is None:
        return None
    means = end.state.means
    return faults.first(
        faults.code({Fault.BROKEN_PROMISE: ~jnp.isfinite(means)}),
        end.fault,
        faults.code({Fault.BAD_ANSWER: (best_arm < 0) | (best_arm >= len(means))}),
    )


@calls.compiled("delay", "sizes", "room")
def run(
    key: Array,
    agent: Agent,
    env: Environment,
    schedule: Schedule,
    state: State | None,
    pending: Array | None,
    *,
    delay: int,
    sizes: SizeRange,
    room: logs.Room | None = None,
) -> tuple[Trace, Array | None]:
    """`rollout`, on input that is already checked, and the code of any fault."""
    key, adaptive = streams.adopt(key), schedule.sizes is None
    # XLA rounds what it works out while compiling differently, so it must not know these.
    agent, env = lanes.computed_once((agent, env))
    state = steps.init(agent, tallied_support(env)) if state is None else state
    record, before = state.record or Record.new(agent.state_kind, agent.num_arms), state.pulls

    limits = batch.Limits(sizes, sizes if pending is None else ANY_SIZE, adaptive)
    pending = jnp.zeros((delay, agent.num_arms), int) if pending is None else pending
    paced = adaptive or batch.overrides(agent, "decide", "done")
    start = _start(agent, env, state, pending, paced or room is not None)
    if room is None:
        loop = loops.at_own_pace if paced else loops.in_step
        played, log = loop(start, (key, agent, env), schedule, limits), None
    else:
        played, log = logs.play(start, (key, agent, env), schedule, limits, room)

    end, gaps = played.end, batch.gaps_in(agent, env.at(before.sum()))
    scored = functools.partial(_regret, record, before, gaps)
    allocation, regret, batches = _curves(played, schedule, before.sum(), scored)
    lots = jax.random.key_data(streams.derive(key, 0, jnp.uint32(_LOTS_STREAM)))
    record = record._replace(lots=lots, regret=regret[-1], scored=end.state.pulls)
    state = end.state._replace(record=record, cache=None)
    best_arm = jnp.asarray(agent.best_arm(state)).astype(int)
    reached = (state.pulls - before).sum() if adaptive else batches[-1]
    return Trace(
        pulls=state.pulls,
        regret=regret,
        times=reductions.total(allocation, axis=1),
        allocation=allocation,
        state=state,
        pending=jnp.roll(end.pending, -batches[-1], axis=0) if delay else end.pending,
        batches=batches,
        best_arm=best_arm,
        simple_regret=lanes.row(gaps if end.gaps is None else end.gaps, best_arm),
        num_batches=played.num_batches,
        stopped=reached < schedule.marks[-1],
        log=log,
    ), _fault(end, best_arm)


def rollout(
    key: Array,
    agent: Agent,
    env: Environment,
    sizes: Any,
    *,
    delay: int = 0,
    checkpoints: Request = DEFAULT,
    state: State | None = None,
    pending: Any = None,
    log: bool | str = False,
) -> Trace:
    """Play one run. It is pure: yours to `jit` and `vmap`, over any argument's arrays.

    Args:
        key: the run's randomness.
        agent: the learner.
        env: the arms.
        sizes: the batch sizes, any sequence of ints; or `schedules.adaptive(horizon)`.
        delay: how many batches each batch's rewards are held back.
        checkpoints: where to record regret. A number is the most points, evenly spread over the
            batches, or over the pulls of an adaptive schedule. A list counts this call's pulls,
            and gains the horizon. `"log"` or `"log:30"` spaces up to 100, or 30, on a log scale.
        state: where to resume, such as an earlier `trace.state`.
        pending: that earlier `trace.pending`, if it had a delay.
        log: whether to keep every pull as `trace.log`; the run stays the same. `"rewards"` leaves
            out the probabilities, which take long where they are estimated from draws.
    """
    streams.check_key(key)
    delay = checks.static_count(delay, "delay", most=MAX_DELAY)
    if state is not None:
        agent.check_state(state)
    schedule = check_schedule(agent, sizes, checkpoints, state)
    room = logs.room_for(log, schedule, agent.num_arms)
    if pending is not None:
        pending = checks.counts(pending, "pending", 2)
        if pending.shape != (delay, agent.num_arms):
            raise ValueError(f"pending must have shape (delay, arms); got {pending.shape}")
    key = check_match(key, agent, env, state)
    problem = key, agent, env, schedule, state, pending
    if not checks.traced(schedule.sizes) or len(schedule.sizes) == 0:
        return faults.refuse(*run(*problem, delay=delay, sizes=schedule.size_range(env), room=room))
    return faults.refuse(*_run_traced_sizes(*problem, delay=delay))


@control.varying_alike
def _run_traced_sizes(*problem: Any, delay: int) -> tuple[Trace, Array | None]:
    """Code that is ready for any size is about twice as slow on small batches."""
    small, large = (
        functools.partial(run, *problem, delay=delay, sizes=sizes)
        for sizes in (SizeRange.of(np.array([1, lanes.VECTOR])), ANY_SIZE)
    )
    return control.cond(control.highest(problem[3].sizes) <= lanes.VECTOR, small, large)
