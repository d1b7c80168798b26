"""The two loops over a run's batches: in step with the other runs, or at its own pace."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbandits._numerics import reductions
from jbandits._xla import lanes, scatter, spans, sparse
from jbandits.core.agent import Agent
from jbandits.envs.base import Environment
from jbandits.simulation import batch
from jbandits.simulation.batch import Limits, Progress
from jbandits.simulation.matching import Schedule


class Checkpoints(NamedTuple):
    """A run at one checkpoint, or along a first axis at each."""

    pulls: Array
    regret: Array | None  # in a changing environment
    batches: Array


class Played(NamedTuple):
    end: Progress
    checkpoints: Checkpoints
    num_batches: Array  # of those that had a pull
    before: Checkpoints | None = None  # on an adaptive schedule, as each one's batch opened


def _regret(progress: Progress) -> Array | None:
    return None if progress.regret is None else progress.regret[0]


def _indexable(sizes: Array) -> Array:
    return sizes if len(sizes) else jnp.zeros(1, sizes.dtype)


def in_step(
    start: Progress, problem: tuple[Array, Agent, Environment], schedule: Schedule, limits: Limits
) -> Played:
    """Play every batch of a fixed schedule."""
    sizes, marks = _indexable(schedule.sizes), schedule.marks

    def play(number: Array, progress: Progress, sizes: Array, problem: Any) -> Progress:
        return batch.play(progress, number, lanes.row(sizes, number), problem, limits)

    end, records = spans.fold(
        play,
        lambda progress: (progress.state.pulls, _regret(progress)),
        marks,
        start,
        sizes,
        problem,
        # Tallies are small, and are read with the runs last. Other buffers have long rows.
        axis=0 if start.state.buffer.accepted is None else -1,
    )
    return Played(end, Checkpoints(*records, marks), (sizes > 0).sum(dtype=int))


class Pace(NamedTuple):
    """How far a run that may stop, or size its own batches, has come."""

    progress: Progress
    number: Array
    num_batches: Array
    place: Array  # on the scale of the schedule's marks

    @classmethod
    def of(cls, start: Progress) -> "Pace":
        return cls(start, *[jnp.zeros((), int)] * 3)

    @property
    def point(self) -> Checkpoints:
        return Checkpoints(self.progress.state.pulls, _regret(self.progress), self.number)


def busy(pace: Pace, schedule: Schedule) -> Array:
    progress = pace.progress
    sound = True if progress.fault is None else progress.fault == 0
    return (pace.place < schedule.marks[-1]) & ~jnp.asarray(progress.stopped) & sound


def step(pace: Pace, schedule: Schedule, problem: Any, limits: Limits) -> tuple[Pace, Array]:
    """The run one batch on, unless it has ended; and the pulls that it was offered."""
    (old, number, num_batches, place), going = pace, busy(pace, schedule)
    if limits.adaptive:
        size = schedule.marks[-1] - place
    else:
        size = lanes.row(_indexable(schedule.sizes), number)
    size = jnp.where(going, size, 0)
    new = batch.play(old._replace(stopped=~going), number, size, problem, limits)
    pulled = reductions.total(new.state.pulls - old.state.pulls)
    played = (going & ((pulled > 0) | ~jnp.asarray(new.stopped))).astype(int)
    new = new._replace(**batch.kept_if(~going, _verdicts(old), _verdicts(new)))
    reached = place + (pulled if limits.adaptive else played)
    return Pace(new, number + played, num_batches + (pulled > 0).astype(int), reached), size


def _verdicts(progress: Progress) -> dict[str, Any]:
    return {"stopped": progress.stopped, "fault": progress.fault}


def put_if(wanted: Array, tables: Any, slot: Array, rows: Any) -> Any:
    """Each of `tables` with its own of `rows` in `slot`, if that is `wanted`."""

    def put(table: Array, row: Array) -> Array:
        return scatter.put(table, jnp.where(wanted, slot, len(table))[None], row[None])

    return jax.tree.map(put, tables, rows)


def at_own_pace(
    start: Progress, problem: tuple[Array, Agent, Environment], schedule: Schedule, limits: Limits
) -> Played:
    """Play until the schedule ends or the agent stops."""

    # For each checkpoint, the tables hold the run around the last batch to open between the one
    # before and it.
    def advance(carry: tuple[Pace, Any], schedule: Schedule, problem: Any) -> tuple[Pace, Any]:
        old, tables = carry
        new, _ = step(old, schedule, problem, limits)
        slot = jnp.searchsorted(schedule.marks, old.place, "right", method="scan_unrolled")
        rows = old.point if limits.adaptive else None, new.point
        return new, put_if(new.number > old.number, tables, slot.astype(int), rows)

    pace = Pace.of(start)
    rows = pace.point if limits.adaptive else None, pace.point
    tables = jax.tree.map(lambda row: lax.broadcast(row, schedule.marks.shape), rows)
    end, tables = sparse.repeat_while(
        lambda carry, schedule, _: busy(carry[0], schedule),
        advance,
        (pace, tables),
        schedule,
        problem,
    )
    written = lax.cummax(jnp.where(tables[1].batches > 0, jnp.arange(len(schedule.marks)), 0))
    before, after = jax.tree.map(lambda table: table[written], tables)
    return Played(end.progress, after, end.num_batches, before)
