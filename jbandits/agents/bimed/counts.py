"""BIMED's batch as counts, at a cost that does not grow with its size.

A batch has up to three stretches:

1. Pulls go in order of index, until a flat index or that of a closed arm is the least. The
   arms that can be drawn as `first` are then the same for the rest of the batch.
2. If `first` is closed, pulls go in order of ratio, until a closed arm that does not lead
   has the least.
3. The rest go to the leader.

Each stretch is a merge of rising sequences, and has a closed form. Only a batch with ties, or one
that ends within the first two stretches, needs more.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbandits._numerics import streams
from jbandits._numerics.apportion import capped_total, ordinal
from jbandits._numerics.reductions import least_by, positions, ranks, total, totals
from jbandits._xla import control, lanes
from jbandits.agents.bimed import lots, ties
from jbandits.agents.bimed.ladders import Batch
from jbandits.core.rules.base import WALKED


class _Outline(NamedTuple):
    """What the closed forms leave to be done."""

    left: Array  # the pulls still to choose
    first: Array  # the arms that can be drawn as `first`
    cut_short: Array  # whether the batch ends within its next stretch
    by_index: Array  # whether that is the first stretch
    reach: Array  # the counts at that stretch's own end


@lanes.runs_last
def share(rule: Batch, key: Array, size: Array, *, most: int | None) -> Array:
    taken, outline = _closed_forms(rule, size)
    return _finish(taken, outline, rule, key, size, most)


def _closed_forms(rule: Batch, size: Array) -> tuple[Array, _Outline]:
    arms, flat = positions(rule.start), rule.kinf == 0

    closes = ~flat & (rule.room < size)
    closing_index, closer = least_by(jnp.where(closes, rule.indexes.rung(rule.room), jnp.inf), arms)
    blocked = closing_index < 0
    limit = jnp.where(flat, 0, jnp.minimum(rule.room, size))
    sure = jnp.where(blocked & (arms == closer), limit, 0)  # its last rungs may round to one
    after_index = rule.indexes.ladders.below(ordinal(jnp.minimum(closing_index, 0)), sure, limit)
    first = jnp.where(blocked, arms == closer, flat & (rule.offset == 0))
    heirs = jnp.where(blocked, rule.leaders, first)
    leader_count, heir_count = totals([rule.leaders, heirs])

    index_pulls = capped_total(after_index)
    by_index = index_pulls > size.astype(index_pulls.dtype)
    left = jnp.where(by_index, size, size - index_pulls.astype(size.dtype))
    led = jnp.where(blocked & (leader_count == 1) & ~by_index, left, 0)
    by_index, left, led = lanes.jointly((by_index, left, led))
    stop = after_index + led
    halts = jnp.where(rule.leaders, stop, rule.room)
    after_ratio = lanes.computed_once(rule.reach(after_index, halts, stop))

    reached = capped_total(after_ratio)
    cut_short = reached > size.astype(reached.dtype)
    left = jnp.where(cut_short, left, size - reached.astype(size.dtype))
    cut_short, left = lanes.jointly((cut_short, left))
    certain = (heir_count == 1) & ((rule.start == 0) | (rule.leaders & (leader_count == 1)))
    rest = jnp.where(heirs & certain & ~cut_short, left, 0)

    # The second stretch opens with a pull of each arm that has had none, as their ratios tie.
    fresh = cut_short & ~by_index & (after_index == 0) & (after_ratio > 0)
    more = rest + (fresh & (ranks(fresh) <= left)).astype(int)
    taken = jnp.where(cut_short, jnp.where(by_index, 0, after_index), after_ratio)
    taken = lanes.computed_once(taken + more)
    return taken, _Outline(size - total(taken), first, cut_short, by_index, after_ratio)


def _finish(
    taken: Array, outline: _Outline, rule: Batch, key: Array, size: Array, most: int | None
) -> Array:
    arms, first, per_leap = positions(taken), outline.first, ties.pulls_per_leap(len(taken))
    small = most is not None  # then no batch has more than WALKED pulls
    # A batch that ends within its first stretch has no other use for the key.
    ladders, priority = lanes.jointly(
        jax.tree.map(
            functools.partial(jnp.where, outline.by_index),
            (rule.indexes, streams.stir(key, arms)),
            (rule.ratios, arms.astype(np.uint32)),
        )
    )

    def climb(taken: Array, stop: Array, goal: Array) -> Array:
        searched = jnp.where(size > WALKED, stop, taken)
        near = taken if small else ladders.ladders.approach(taken, searched, goal, priority)
        return ladders.ladders.step(near, taken, stop, goal, priority, most or WALKED)

    def walk(
        taken: Array, rule: Batch, key: Array, turn: Array, first: Array, count: Array
    ) -> Array:
        own_key = streams.derive(key, turn, 1)
        return lots.single_pulls(taken, rule, own_key, first, count, most or per_leap)

    def advance(progress: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        turn, taken, left = progress
        in_order = jnp.where(outline.cut_short, left, 0)
        leap = plain = ties.Leap(in_order, jnp.zeros_like(taken), in_order, outline.reach)
        leaping = ~outline.cut_short & (left > per_leap)

        def tied() -> ties.Leap:
            own_key = streams.derive(key, turn)
            leap = ties.leap(rule, own_key, first, taken, jnp.where(leaping, left, 0))
            return lanes.jointly(jax.tree.map(functools.partial(jnp.where, leaping), leap, plain))

        if not small:
            leap = control.cond(control.highest(leaping), tied, lambda: plain)
        stop = jnp.where(leap.in_order > 0, leap.reach, taken)
        count = jnp.minimum(left - leap.length, per_leap)
        goal, count, left = lanes.jointly(
            (size - left + leap.in_order, count, left - leap.length - count)
        )
        taken = climb(taken, stop, goal) + leap.drawn
        return turn + 1, control.if_any(count > 0, walk, taken, rule, key, turn, first, count), left

    start = jnp.array(0), taken, outline.left
    if small:
        return advance(start)[1]
    return control.repeat_while(lambda progress: progress[2] > 0, advance, start)[1]
