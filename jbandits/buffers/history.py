"""The default buffer: the rewards themselves while they fit, and weighted points after."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbandits._numerics import compensated, reductions
from jbandits._numerics.reductions import look_up
from jbandits._xla import control, lanes, scatter, spans, sparse
from jbandits._xla.sparse import Row
from jbandits.buffers.base import Buffer
from jbandits.buffers.bins import POINTS, Bins
from jbandits.buffers.chunks import Chunk, Layout, fold_drawn
from jbandits.buffers.points import Points
from jbandits.buffers.sums import Sums
from jbandits.stats import kinf as solver

T = TypeVar("T")
_Block = tuple[Array, Array]  # values and weights

_SETTLE_EVERY = 4096
_MANY_ARMS = 256


class History(Buffer):
    """A padded row of raw rewards for each arm, and bins that take over when it is full."""

    sums: Sums
    raw: Array  # (arms, capacity)
    bins: Bins

    @classmethod
    def empty(cls, num_arms: int, capacity: int) -> "History":
        """The buffer before any reward."""
        return cls(Sums.empty(num_arms), jnp.zeros((num_arms, capacity)), Bins.empty(num_arms))

    def summary(self) -> tuple[Array, Array]:
        return self.sums.summary()

    def add(self, chunk: Chunk, bound: Array) -> "History":
        num_arms = len(self.raw)
        before, sums = self.sums.count, self.sums.add(chunk, bound)
        after, means = sums.summary()
        binned, fed = _binned(after, self.raw), chunk.counts > 0
        raw = spans.if_any(fed & ~binned, _store, self.raw, before, chunk)
        stale = binned & (~_binned(before, self.raw) | self.bins.off_centre(means))
        bins = _recentre(stale, self.bins, self.sums, raw, means, jnp.full_like(means, bound))
        bins = spans.if_any(fed & binned, _bin, bins, binned, chunk)
        # Runs in step share the moment when their totals pass a mark, and so the cost.
        marks = (before, after) if num_arms > _MANY_ARMS else map(reductions.total, (before, after))
        due = jnp.not_equal(*(count // _SETTLE_EVERY for count in marks))
        return History(sums, raw, spans.if_any(due, Bins.settle, bins, costly=True))

    def points(self) -> Points:
        capacity, count = self.raw.shape[1], self.sums.count

        def widen(x: Array) -> Array:
            return jnp.pad(x, ((0, 0), (0, max(capacity, POINTS) - x.shape[1])))

        exact = ~_binned(count, self.raw)
        values, weights = map(widen, jax.vmap(Bins.points)(self.bins, self.sums))
        filled = lax.broadcasted_iota(count.dtype, values.shape, 1) < count[:, None]
        return Points(
            jnp.where(exact[:, None], widen(self.raw), values),
            jnp.where(exact[:, None], filled.astype(float), weights),
            exact,
        )

    def kinf(self, below: Array, thresholds: Array, bound: Array) -> solver.Solution:
        unsolved = solver.Solution.unknown(below.shape)
        limits = (jnp.full(below.shape, x, float) for x in (thresholds, bound))
        return _solve(below, unsolved, self, *limits)


def _binned(count: Array, raw: Array) -> Array:
    return count > raw.shape[1]


def _bin(bins: Bins, binned: Array, chunk: Chunk) -> Bins:
    """Add the rewards of the arms that are `binned`."""
    weights = chunk.repeats.astype(float) if chunk.weighted else None
    return bins.add(binned, chunk.arms, chunk.rewards, weights)


def _store(raw: Array, before: Array, chunk: Chunk) -> Array:
    """Append the rewards of the arms that have room for all of them."""
    capacity = raw.shape[1]
    kept = jnp.where(chunk.counts <= capacity - before, chunk.counts, 0)
    if not chunk.weighted:
        firsts = jnp.where(
            kept > 0, capacity * jnp.arange(len(raw)) + before - chunk.starts, raw.size
        )
        places = look_up(lanes.stored(firsts), chunk.arms) + jnp.arange(len(chunk.arms))
        places = jnp.where(chunk.repeats, places, raw.size)
        return scatter.put(raw.ravel(), places, chunk.rewards).reshape(raw.shape)

    ends, skipped = jnp.cumsum(chunk.repeats), chunk.starts - (jnp.cumsum(kept) - kept)

    def written_out(first: Array, arms: Array) -> Array:
        ranks = first + jnp.arange(POINTS) + look_up(skipped, arms)
        return look_up(chunk.rewards, jnp.searchsorted(ends, ranks, "right", method="compare_all"))

    def append(stored: tuple[Array, Array], plain: Chunk) -> tuple[Array, Array]:
        return _store(*stored, plain), stored[1] + plain.counts

    return fold_drawn(append, (raw, before), kept, written_out, Layout(POINTS))[0]


class _Arm(NamedTuple):
    """One arm of a history. Its bins and raw rewards stay in their tables until they are needed."""

    sums: Sums
    bins: Bins
    raw: Array
    row: Row

    def raw_block(self, number: Any) -> _Block:
        capacity, count = self.raw.shape[1], self.sums.count
        width = min(POINTS, capacity)
        start = jnp.minimum(number * POINTS, capacity - width)
        corner = self.row.in_tables, start
        values = lax.dynamic_slice(self.raw, corner, (1, width), allow_negative_indices=False)
        slots = start + jnp.arange(POINTS)
        filled = (number * POINTS <= slots) & (slots < count) & ~self.binned
        return lanes.jointly((jnp.pad(values[0], (0, POINTS - width)), filled.astype(float)))

    @property
    def binned(self) -> Array:
        return _binned(self.sums.count, self.raw)

    def fold_later_blocks(self, step: Callable[..., T], start: T) -> T:
        """Fold `step` over the values and weights of the other blocks that it fills."""
        capacity, count = self.raw.shape[1], self.sums.count
        if capacity <= POINTS:
            return start
        blocks = control.highest(jnp.where(self.binned, 1, -(-count // POINTS)))
        return control.fori_loop(1, blocks, lambda n, x: step(x, *self.raw_block(n)), start)


def _or_points(first: _Block, arm: _Arm) -> _Block:
    """An arm's `first` raw rewards, or the points that stand for all of them."""
    points = arm.row.of(arm.bins).points(arm.sums)
    return jax.tree.map(functools.partial(jnp.where, arm.binned), points, first)


@functools.partial(sparse.needed_rows, one_in=64)
def _recentre(row: Row, bins: Bins, sums: Sums, raw: Array, means: Array, bounds: Array) -> Bins:
    """Bin an arm's points afresh, around its new mean."""
    sums, mean, bound = row.of((sums, means, bounds))
    arm = _Arm(sums, bins, raw, row)

    def absorb(new: Bins, values: Array, weights: Array) -> Bins:
        return new.add(jnp.ones(1, bool), jnp.where(weights > 0, 0, 1), values, weights).settle()

    new = Bins.empty(1)._replace(centre=control.kept_apart(mean)[None], bound=bound[None])
    new = arm.fold_later_blocks(absorb, absorb(new, *_or_points(arm.raw_block(0), arm)))
    return jax.tree.map(lambda x: x[0], new)


@sparse.needed_rows
def _solve(
    row: Row, _: solver.Solution, history: History, thresholds: Array, bounds: Array
) -> solver.Solution:
    sums, threshold, bound = row.of((history.sums, thresholds, bounds))
    arm, share = _Arm(sums, history.bins, history.raw, row), 1 / sums.count.astype(float)

    def over(values: Array, weights: Array) -> solver.Expectation:
        return solver.over_points(solver.shortfalls(values, threshold, bound), weights * share)

    # An arm that is far behind has few rewards in every run, so whole groups skip the bins.
    over_first = over(*control.if_any(arm.binned, _or_points, arm.raw_block(0), arm))

    def expect(terms: solver.Terms, dual: Array) -> tuple[Array, ...]:
        def add(totals: compensated.Pair, values: Array, weights: Array) -> compensated.Pair:
            added = jnp.stack(over(values, weights)(terms, dual))
            return compensated.two_sum(totals[0], added + totals[1])

        first = jnp.stack(over_first(terms, dual))
        return tuple(arm.fold_later_blocks(add, (first, jnp.zeros_like(first)))[0])

    return solver.solve(expect, jnp.array(True), threshold, bound)
