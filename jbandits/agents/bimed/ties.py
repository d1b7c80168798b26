"""BIMED's pulls while several arms can be drawn as `first` or `leader`.

The batch advances by multinomial leaps over which the law of a pull stays the same, and by
single pulls across the points where it changes.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jbandits._numerics import binomials
from jbandits._numerics.apportion import capped_total, ordinal
from jbandits._numerics.reductions import least_by, leasts, most, positions, totals
from jbandits._xla import control, lanes
from jbandits.agents.bimed.ladders import Batch
from jbandits.agents.bimed.lots import MANY_ARMS
from jbandits.core.rules.base import WALKED


class Leap(NamedTuple):
    """`length` pulls: those `drawn` at random, and `in_order` more that go towards `reach`."""

    length: Array
    drawn: Array
    in_order: Array
    reach: Array


def pulls_per_leap(num_arms: int) -> int:
    """How many single pulls cost about as much as a leap."""
    return WALKED + num_arms // (4 if num_arms < MANY_ARMS else 2)


def leap(rule: Batch, key: Array, first: Array, taken: Array, left: Array) -> Leap:
    """As many pulls as are sure to have the law of the next one, unless they are few."""
    is_open, stop, arms = taken < rule.room, taken + left, positions(taken)
    ready, spent = first & is_open, first & ~is_open
    ratios = ordinal(rule.ratio(taken))
    laggard = arms == least_by(ratios, arms)[1]
    least_open, until_closing = leasts(
        [
            jnp.where(is_open, ratios, ordinal(jnp.array(jnp.inf, float))),
            jnp.where(ready, rule.room - taken, left),
        ]
    )

    # Odds are counted in pairs (first, leader); `passed` pairs fall through to the laggard.
    counted = totals([rule.leaders, spent, spent & rule.leaders, laggard & is_open])
    leaders, closed_firsts, own_leaders, open_laggards = (count.astype(float) for count in counted)
    passed = closed_firsts * leaders - own_leaders
    filling = (passed > 0) & (open_laggards > 0)
    led = jnp.where(filling, spent.astype(float), closed_firsts)
    odds = jnp.where(ready, leaders, 0) + jnp.where(rule.leaders, led, 0)

    # An open laggard stays so until the ratios reach a closed arm, or one that `first` moves.
    reach = rule.reach(taken, jnp.where(first, taken, jnp.maximum(taken, rule.room)), stop)
    while_filling = capped_total(lanes.computed_once(reach - taken))
    # A closed one stays so while any closed arm is under every open one; only leaders rise.
    under = jnp.where(is_open, 0, rule.ratios.ladders.below(least_open, taken, stop) - taken)
    stays = ~is_open & ~rule.leaders & (laggard | (under > 0))
    while_closed = jnp.where(
        passed > 0, most(lanes.computed_once(jnp.where(stays, left, under))), left
    )

    length = jnp.minimum(while_filling, left.astype(while_filling.dtype)).astype(left.dtype)
    length = jnp.minimum(jnp.where(filling, length, while_closed), jnp.minimum(until_closing, left))
    length = jnp.where(length > pulls_per_leap(len(taken)), length, 0)
    weights = jnp.concatenate([odds, jnp.where(filling, passed, 0)[None]])
    drawn = control.cond(
        control.highest(length > 0),
        lambda: binomials.multinomial(key, length, weights),
        lambda: jnp.zeros(weights.shape, int),
    )
    return Leap(length, drawn[:-1], drawn[-1], reach)
