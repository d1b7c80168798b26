"""BIMED pull by pull, once the arms that can be drawn as `first` no longer change."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbandits._base.pytree import Module
from jbandits._numerics import streams
from jbandits._numerics.lots import Pool
from jbandits._numerics.reductions import least_by, positions
from jbandits._xla import control, lanes
from jbandits.agents.bimed.ladders import Batch, pick
from jbandits.core import walk

_SHORTLISTED = 64  # pulls at a time
MANY_ARMS = 256


class _Lots(Module):
    runs_last: ClassVar[bool] = True
    rule: Batch
    first: Pool
    leaders: Pool

    def choose(self, key: Array, taken: Array) -> Array:
        for_first, for_leader = streams.unwrap(key)
        tickets = self.rule.tickets(taken)
        first, leader = self.first.pick(for_first, tickets), self.leaders.pick(for_leader, tickets)
        return self.rule.pull(taken, [first], [leader])


def _on_a_shortlist(
    rule: Batch, firsts: Array, leaders: Array, taken: Array, count: Array
) -> Array:
    """So many pulls can only go to the arms drawn for them, or to as many of least ratio."""
    ratios = jnp.moveaxis(rule.ratio(taken), 0, -1)
    laggards = jnp.moveaxis(lax.top_k(-ratios, _SHORTLISTED)[1], -1, 0).astype(int)
    arms = jnp.concatenate([firsts, leaders, laggards])
    lines, room, own = lanes.computed_once(
        jax.tree.map(lambda x: lanes.take_along(x, arms), (rule.ratios, rule.room, taken))
    )

    def pull(number: Array, own: Array) -> Array:
        tickets = 2 * arms + (own < room).astype(int)
        first, leader = (lanes.row(tickets, number + skip) for skip in (0, _SHORTLISTED))
        laggard = least_by(*(x[-_SHORTLISTED:] for x in (lines.rung(own), tickets)))[1]
        arm = control.kept_apart(jnp.where(number < count, pick(first, leader, laggard), -1))
        return own + (arms == arm).astype(int)

    own = control.fori_loop(0, _SHORTLISTED, pull, own)
    return lanes.put_along(taken, arms, own)


def single_pulls(
    taken: Array, rule: Batch, key: Array, first: Array, count: Array, most: int
) -> Array:
    """Follow the rule for `count` pulls, and at `most` so many."""
    if len(taken) < MANY_ARMS:
        lots = _Lots(rule, *lanes.jointly([Pool.of(first), Pool.of(rule.leaders)]))
        return walk.pulls(lots, key, taken, count, most)[1]

    draw_firsts, draw_leaders = Pool.drawer(first), Pool.drawer(rule.leaders)

    def block(number: Array, taken: Array) -> Array:
        pulls = positions(jnp.zeros((_SHORTLISTED, *key.shape)))
        words = streams.words(streams.derive(key, number), pulls)
        drawn = draw_firsts(words[0]), draw_leaders(words[1])
        return _on_a_shortlist(rule, *drawn, taken, count - number * _SHORTLISTED)

    return control.fori_loop(0, -(-control.highest(count) // _SHORTLISTED), block, taken)
